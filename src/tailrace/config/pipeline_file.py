"""Reads a pipeline file: YAML, variables, and errors that name their line."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tailrace.config.bounded_yaml import MOST_BYTES, MOST_DEPTH
from tailrace.config.pasted_yaml import compose
from tailrace.config.pipeline import Alerts, Autoscale, Console, Copy, Deploy, Endpoint, Pipeline, Target, Topics
from tailrace.config.rules import Rule, TargetRule
from tailrace.config.source_section import Source
from tailrace.errors import TailraceError
from tailrace.sections import Section

Location = tuple[str | int, ...]

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_URL = re.compile(r"([a-z][\w+]*://)(.*@)?([^/?]*)(.*)", re.DOTALL)
_SECTIONS: dict[str | int, type[Section]] = {
    "source": Source,
    "targets": Target,
    "copy": Copy,
    "topics": Topics,
    "rules": Rule,
    "schema_registry": Endpoint,
    "console": Console,
    "alerts": Alerts,
}
_NAMED_BY_YAML = re.compile(r"(alias|anchor|handle) ['\"].*", re.DOTALL)  # a password that begins with * & or !
_RUN_ON = re.compile(r"(?<=[:=]).+", re.DOTALL)  # with no space after its colon, a key holds its value


def read_pipeline(
    path: Path,
    *,
    source: bool = True,
    targets: Collection[str] | None = None,
    console: bool = False,
    environ: Mapping[str, str] = os.environ,
) -> Pipeline:
    """Read and validate the file.

    `source`, `targets` (None: all) and `console` name the parts in use. The rest may have unset variables.
    """
    document = _Document(path, environ)
    content = document.read()
    for location, variable in document.unset:
        match location:
            case ("source", "url" | "kafka" | "copy_from", *_) | ("schema_registry", *_) if not source:
                continue
            case ("console" | "alerts", *_) if not console:
                continue
            case ("mask_secret",) if not source and targets is not None and not targets:
                continue
            case ("targets", name, "url" | "options", *_) if targets is not None and name not in targets:
                continue
            case ("targets", name, "deploy", *_):
                content["targets"][name].pop("deploy", None)
                continue
        raise document.error(location, f"the variable {variable} is not set", f"export {variable}=...")
    try:
        return Pipeline.model_validate(content)
    except ValidationError as invalid:
        raise document.refusal(invalid.errors()) from None


def read_unexpanded(path: Path) -> dict[str, Any]:
    """Return the file's content with its variables left in, checked as far as it can be without them."""
    document = _Document(path, None)
    content: dict[str, Any] = document.read()

    def is_certain(error: ErrorDetails) -> bool:
        return error["type"] == "extra_forbidden" or all(error["loc"][: len(at)] != at for at, _ in document.unset)

    try:
        Pipeline.model_validate(content)
    except ValidationError as invalid:
        if errors := list(filter(is_certain, invalid.errors())):
            raise document.refusal(errors) from None
    return content


class _Document:
    def __init__(self, path: Path, environ: Mapping[str, str] | None) -> None:
        self._path = path
        self._environ = environ
        self._lines: dict[Location, int] = {}
        self._scalars = yaml.constructor.SafeConstructor()
        self.unset: list[tuple[Location, str]] = []

    def read(self) -> Any:
        try:
            with self._path.open("rb") as file:
                text = file.read(MOST_BYTES + 1)
            if len(text) > MOST_BYTES:
                cause = f"{self._path} is larger than {MOST_BYTES:,} bytes"
                raise TailraceError("pipeline file", cause, "use patterns in place of long lists")
            root = compose(text.decode(json.detect_encoding(text)))
            content = None if root is None else self._value(root, ())
        except OSError as error:
            remedy = "check its permissions" if isinstance(error, PermissionError) else "name an existing pipeline file"
            raise TailraceError("pipeline file", f"cannot read {self._path}: {error.strerror}", remedy) from None
        except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a password
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            remedy = error.note or "indent with spaces, and quote values that begin with * ! & or hold ': '"
            problem = _NAMED_BY_YAML.sub(r"\1", str(error.problem))
            raise TailraceError("pipeline file", f"{self._path}, line {line}: {problem}", remedy) from None
        except (UnicodeError, yaml.YAMLError):
            raise TailraceError("pipeline file", f"{self._path} is not text in UTF-8", "save it as UTF-8") from None
        if not isinstance(content, dict):
            raise self.error((), "this is not a pipeline", "give it a name, a source and targets")
        return content

    def error(self, location: Location, cause: str, remedy: str = "") -> TailraceError:
        while location and location not in self._lines:
            location = location[:-1]
        return TailraceError("pipeline file", f"{self._path}, line {self._lines.get(location, 1)}: {cause}", remedy)

    def refusal(self, errors: list[ErrorDetails]) -> TailraceError:
        """Return the error to show. An unknown key comes first, since a misspelt key also shows as a missing one."""
        first = min(errors, key=lambda error: error["type"] != "extra_forbidden")
        return self.error(first["loc"], *_explain(first))

    def _value(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(location) > MOST_DEPTH:  # by way of aliases
            raise self.error(location, f"values are nested more than {MOST_DEPTH} deep", "use fewer aliases")
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if not node.tag.startswith("tag:yaml.org"):
            raise self.error(location, "YAML reads a value that begins with ! as a tag", "put it in quotes")
        secret = not node.tag.endswith(":null") and any(str(key).endswith("password") for key in location[-1:])
        if (
            secret
            or node.tag.endswith((":str", ":timestamp"))
            or location in (("name",), ("mask_secret",), ("console", "token"))
        ):
            return self._expanded(node.value, location)
        try:
            return self._scalars.construct_object(node)
        except (ValueError, KeyError):  # which would quote it
            raise self.error(location, "YAML cannot read this value", "put it in quotes") from None

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(
                    location, "a list or a map stands where a key should", "quote a key that begins with [ or {"
                )
            self._lines[*location, str(key.value)] = key.start_mark.line + 1
            if value.tag.endswith(":null") and not value.value and _RUN_ON.search(str(key.value)):
                cause = f"{_RUN_ON.sub('...', str(key.value))} is read as a key with no value"
                raise self.error((*location, str(key.value)), cause, "write key: value, with a space")
            if str(key.value) in seen:
                raise self.error((*location, str(key.value)), f"{key.value} is given twice", "keep one of them")
            seen.add(str(key.value))
        self._scalars.flatten_mapping(node)
        return {str(key.value): self._value(value, (*location, str(key.value))) for key, value in node.value}

    def _expanded(self, text: str, location: Location) -> str:
        if (environ := self._environ) is None:
            self.unset += [(location, name) for escaped, name in VARIABLE.findall(text) if not escaped]
            return text

        def expand(part: str, *, encode: bool = False) -> str:
            def value(found: re.Match[str]) -> str:
                if found[1]:
                    return found[0][1:]
                if found[2] not in environ:
                    self.unset.append((location, found[2]))
                    return found[0]
                return quote(environ[found[2]], safe="") if encode else environ[found[2]]

            return VARIABLE.sub(value, part)

        # Inside a URL a variable's @ or / is a character like any other, except in the host and port.
        if url := _URL.fullmatch(text):
            return url[1] + expand(url[2] or "", encode=True) + expand(url[3]) + expand(url[4], encode=True)
        return expand(text)


def _explain(error: ErrorDetails) -> tuple[str, str]:
    location = error["loc"]
    key = ".".join(str(part) for part in location if isinstance(part, str) and part != "[key]")
    if error["type"] == "extra_forbidden":
        section = _SECTIONS[location[0]] if len(location) > 1 else Pipeline
        if section is Target and len(location) > 3:
            section = TargetRule if location[2] == "rules" else Deploy if len(location) == 4 else Autoscale
        if section is TargetRule and location[-1] in Rule.model_fields:
            return f"{location[-1]} cannot be set for one target", "move it to the rules at the top level"
        known = [field.alias or name for name, field in section.model_fields.items()]
        close = get_close_matches(str(location[-1]).lower(), known, 1)
        return f"unknown key {key}", f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(known)}"
    if error["type"] == "missing":
        return f"{key} is missing", "add it"
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} must be a map of keys and values", ""
    return f"{key}: {error['msg'].removeprefix('Value error, ')}", ""


class LatestFile:
    """The pipeline as `read` last returned it. A file that is half edited, or has another name, changes nothing."""

    def __init__(self, read: Callable[[], Pipeline]) -> None:
        self.pipeline = read()
        self._read = read

    def read_again(self) -> Pipeline:
        with suppress(TailraceError):
            if (pipeline := self._read()).name == self.pipeline.name:
                self.pipeline = pipeline
        return self.pipeline

"""`init`: drafts a first pipeline file from the source's list of tables."""

import glob
import json
import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import quote, unquote_plus, urlsplit

from tailrace.errors import TailraceError
from tailrace.net.urls import Address
from tailrace_capture.source import source_type

_VARIABLE = re.compile(r":\$\{(\w+)\}@")  # in place of a password, which is then not in the process list
_PARAMETER = re.compile(r"([?&][\w.-]*(?:password|pwd)=)(?!\$\{\w+\}(?:&|$))([^&]+)", re.IGNORECASE)


@dataclass
class Draft:
    text: str = ""
    passwords: dict[str, str] = field(default_factory=dict, repr=False)  # by the variables that stand for them

    def hide(self, url: str, variable: str) -> str:
        """Return the URL as YAML, with a variable for each password."""
        if "@" in url and not _VARIABLE.search(url) and (password := Address.parse(url).password):
            parts = urlsplit(url)
            self.passwords[variable] = password
            login = f"{quote(Address.parse(url).user, safe='')}:${{{variable}}}"
            url = url.replace(parts.netloc, f"{login}@{parts.netloc.rpartition('@')[2]}", 1)

        def hidden(found: re.Match[str]) -> str:
            name = variable
            while name in self.passwords or f"${{{name}}}" in url:
                name += "_"
            self.passwords[name] = unquote_plus(found[2])
            return f"{found[1]}${{{name}}}"

        return json.dumps(_PARAMETER.sub(hidden, url), ensure_ascii=False)


def draft(source_url: str, target_urls: list[str], name: str | None) -> Draft:
    schemas, server = _survey(source_url)
    made = Draft()
    lines = [
        f"name: {json.dumps(name or name_for(schemas, server))}",
        "source:",
        f"  url: {made.hide(source_url, 'SOURCE_PASSWORD')}",
    ]
    lines.append('  tables:  # schema.table globs; one that begins with ! excludes, as in "!shop.tmp_*"')
    lines += [f"    - {_pattern(schema)}  # {count:,} tables" for schema, count in sorted(schemas.items())]
    lines.append("targets:")
    taken: Counter[str] = Counter()
    for url in target_urls:
        taken[kind := re.split(r"\W", url)[0].lower() or "target"] += 1
        target = f"{kind}{taken[kind]}" if taken[kind] > 1 else kind
        variable = f"{target.upper()}_PASSWORD" if len(target_urls) > 1 else "TARGET_PASSWORD"
        lines += [f"  {target}:", f"    url: {made.hide(url, variable)}"]
    lines += [
        "# Without these two, tailrace run starts private ones, for this machine alone.",
        "# kafka: broker-1:9092",
        "# redis: redis://redis.internal:6379/0",
    ]
    made.text = "\n".join(lines) + "\n"
    return made


def name_for(schemas: Collection[str], server: str) -> str:
    """Return a pipeline's name: that of its only schema, if it is valid.

    Any other name ends in a digest, so that two sources get two names.
    """
    first = min(schemas)
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", first).strip("-_")
    if len(schemas) == 1 and stem == first and len(stem) <= 48:
        return stem
    digest = sha256("\0".join([server, *sorted(schemas)]).encode()).hexdigest()[:6]
    return f"{stem[:41] or 'pipeline'}-{digest}"


def _survey(url: str) -> tuple[Counter[str], str]:
    """Return the number of tables in the URL's database, or else in each schema, and the server's fingerprint."""
    if found := _VARIABLE.search(url):
        if found[1] not in os.environ:
            raise TailraceError("pipeline file", f"the variable {found[1]} is not set", f"export {found[1]}=...")
        url = url.replace(found[0], f":{quote(os.environ[found[1]], safe='')}@")
    address = Address.parse(url)
    names, server = source_type(address.scheme).survey(address)
    return Counter(name.schema for name in names), server


def _pattern(schema: str) -> str:
    escaped = re.sub(r"^!|\.", "?", glob.escape(schema)).replace("${", "$${")
    return json.dumps(f"{escaped}.*", ensure_ascii=False)

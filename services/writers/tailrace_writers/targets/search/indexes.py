"""Manages indexes.

A table is an alias of one index, whose own name means nothing, so a rename or a swap is one request.
"""

import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from tailrace_writers.api import Addition, Missing, Refused, TableName, Unavailable
from tailrace_writers.sql.tables import OURS, cut, digest
from tailrace_writers.targets.search.additions import Additions, paths_of
from tailrace_writers.targets.search.client import Client

_PLAIN = re.compile(r"[^\W_][\w-]*\.[\w-]+")
REWRITE_SECONDS = 6 * 3600
_LONGEST = 190  # bytes, which leaves room for the prefix and a digest
_NOT_IN_SERVERLESS = {"index.gc_deletes": "1h", "index.translog.durability": "request"}
_DEFAULTS = _NOT_IN_SERVERLESS | {"index.mapping.total_fields.limit": 10_000}


def alias_of(name: TableName, prefix: str) -> str:
    """Return the table's alias. Those of shadows and trash do not match `schema.*`."""
    text = str(name)
    if not (_PLAIN.fullmatch(text) and text == text.lower() and len(text.encode()) <= _LONGEST):
        plain = ".".join(re.sub(r"[^\w-]", "_", part.lower()) for part in name).lstrip("_-.")
        text = f"{cut(plain, _LONGEST)}~{digest(*name)}"
    return prefix + "tailrace-" * name.table.startswith(OURS) + text


class Indexes:
    def __init__(self, client: Client, prefix: str) -> None:
        self._client = client
        self._ours = f"{prefix}tailrace-"

    def behind(self, alias: str) -> dict[str, dict[str, Any]]:
        """Return the indexes that the name stands for, each with all of its aliases."""
        try:
            return {index: about["aliases"] for index, about in self._call("GET", alias, "_alias").items()}
        except Missing:
            return {}

    def create(self, alias: str, properties: dict[str, Any], *settings: dict[str, Any]) -> None:
        """Create an index behind the alias. A setting whose value is None is left to the cluster."""
        given = {f"index.{key.removeprefix('index.')}": value for s in settings for key, value in _flat(s).items()}
        try:
            self._create(alias, properties, _DEFAULTS | given)
        except Refused:
            if not self._is_serverless():
                raise
            self._create(alias, properties, _DEFAULTS | dict.fromkeys(_NOT_IN_SERVERLESS) | given)

    def _create(self, alias: str, properties: dict[str, Any], settings: dict[str, Any]) -> None:
        meta = {"tailrace": {"settings": settings, "fields": paths_of(properties)}}
        mappings = {"dynamic": "strict", "properties": properties, "_meta": meta}
        sent = {key: value for key, value in settings.items() if value is not None}
        self._call("PUT", self._new(), body={"settings": sent, "mappings": mappings, "aliases": {alias: {}}})

    def _is_serverless(self) -> bool:
        """Whether the cluster says that it is Elastic's serverless. It tells only a user who may monitor it."""
        try:
            return bool(self._client.call("GET", "").get("version", {}).get("build_flavor") == "serverless")
        except (Missing, Refused):
            return False

    def extend(self, alias: str, properties: dict[str, Any]) -> None:
        (about,) = self._call("GET", alias, "_mapping").values()
        meta = about["mappings"].get("_meta", {})
        if "fields" in (ours := meta.get("tailrace", {})):
            ours["fields"] = sorted({*ours["fields"], *paths_of(properties)})
        self._call("PUT", alias, "_mapping", {"properties": properties, "_meta": meta})

    def additions(self, alias: str, columns: Collection[str] | None) -> Additions:
        return Additions(self.about(alias)[1], alias, columns)

    def inherit(self, heir: str, donor: str, columns: Collection[str] | None, wanted: Collection[Addition]) -> None:
        """Give the heir the donor's additions.

        Aliases move, fields and settings are copied, and documents are indexed again for the new fields.
        """
        (old, about), (index, theirs) = self.about(donor), self.about(heir)
        added = Additions(about, donor, columns)
        if added.settings:
            self._call("PUT", index, "_settings", added.settings)
        if properties := added.properties_for(theirs["mappings"]["properties"]):
            self._call("PUT", index, "_mapping", {"properties": properties})
        self._call("POST", index, "_refresh")
        if any("." in path for path in added.fields):  # this raises each version by one, as an ALTER does
            outcome = self._client.call("POST", f"{index}/_update_by_query?refresh=true", {}, REWRITE_SECONDS)
            if outcome["failures"] or outcome["timed_out"]:
                cause = f"the new index of {donor} cannot index its documents for the fields that were added by hand"
                raise Refused(
                    "target", cause, "put those fields in the rule's `mappings`, then run: tailrace apply FILE"
                )
        moving = [name for name in added.aliases if Addition("alias", name) in wanted and name not in theirs["aliases"]]
        actions = [{"remove": {"index": old, "alias": name}} for name in moving]
        if actions := actions + [{"add": {**added.aliases[name], "index": index, "alias": name}} for name in moving]:
            self._act(actions)

    def about(self, alias: str) -> tuple[str, dict[str, Any]]:
        """Return the index behind the alias, and its aliases, mappings and settings."""
        found: dict[str, Any] = self._client.call("GET", f"{quote(alias, safe='')}?flat_settings=true")
        return max(found.items(), key=lambda each: each[0].startswith(self._ours))

    def empty(self, alias: str) -> None:
        (about,) = self._call("GET", alias, "_mapping").values()
        spare, mappings = f"{self._ours}empty.{digest(alias)}", about["mappings"]
        self.drop(spare)
        self.create(spare, mappings["properties"], mappings.get("_meta", {}).get("tailrace", {}).get("settings", {}))
        self._call("PUT", spare, "_mapping", {"_meta": mappings.get("_meta", {})})
        if settings := self.additions(alias, None).settings:
            self._call("PUT", spare, "_settings", settings)
        self.swap(spare, alias)

    def rename(self, old: str, new: str) -> None:
        indexes = self._found(old)
        if old in indexes:  # somebody else's index, given up by `on_existing: replace`
            self._call("PUT", old, "_block/write")
            self._call("POST", old, f"_clone/{(clone := self._new())}", {"settings": {"index.blocks.write": None}})
            self._call("GET", "_cluster", f"health/{clone}?wait_for_status=yellow&timeout=100s")
            self._act([{"add": {"index": clone, "alias": new}}, {"remove_index": {"index": old}}])
        else:
            self._act([step for index in indexes for step in _moving(index, old, new)])

    def swap(self, shadow: str, alias: str) -> None:
        """Point the alias at the shadow's index. The aliases that users gave the old index go to the new one."""
        (index,), old = self._found(shadow), self.behind(alias)
        self._call("POST", index, "_refresh")
        theirs = {name: about for aliases in old.values() for name, about in aliases.items() if name != alias}
        carried = [{"add": {**about, "index": index, "alias": name}} for name, about in theirs.items()]
        self._act([*self._removing(alias, old), *_moving(index, shadow, alias), *carried])

    def drop(self, alias: str) -> None:
        if indexes := self.behind(alias):
            self._act(self._removing(alias, indexes))

    def refresh(self) -> None:
        with suppress(Missing):
            self._client.call("POST", f"{self._ours}*/_refresh?ignore_unavailable=true")

    def _removing(self, alias: str, indexes: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the actions that drop the alias. An index that somebody else put behind it is kept."""
        to_delete = re.compile(f"{re.escape(self._ours)}[0-9a-f]{{16}}|{re.escape(alias)}")
        return [
            {"remove_index": {"index": index}}
            if to_delete.fullmatch(index)
            else {"remove": {"index": index, "alias": alias}}
            for index in indexes
        ]

    def _new(self) -> str:
        return self._ours + secrets.token_hex(8)

    def _found(self, alias: str) -> dict[str, dict[str, Any]]:
        if indexes := self.behind(alias):
            return indexes
        raise Missing("target", f"{alias} is no longer in the target")

    def _act(self, actions: list[dict[str, Any]]) -> None:
        if self._call("POST", "_aliases", body={"actions": actions}).get("errors"):
            raise Refused(
                "target", "the cluster refused a change of aliases", "run: tailrace recopy FILE TABLE --target TARGET"
            )

    def _call(self, method: str, name: str, what: str = "", body: Any = None) -> Any:
        answer = self._client.call(method, f"{quote(name, safe='')}/{what}".rstrip("/"), body)
        if answer.get("acknowledged") is False:
            raise Unavailable("target", "the cluster has not confirmed a change of an index in time")
        return answer


def _moving(index: str, old: str, new: str) -> list[dict[str, Any]]:
    return [{"remove": {"index": index, "alias": old}}, {"add": {"index": index, "alias": new}}]


def _flat(settings: dict[str, Any], path: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{path}{key}.") if isinstance(value, dict) else {path + key: value}
    return flat

"""Writes a document for each row."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from tailrace.model.table import DATES
from tailrace.model.table_diff import Changes as Difference
from tailrace_writers.api import (
    Addition,
    Blocked,
    Changes,
    Column,
    Handover,
    Missing,
    Refused,
    Table,
    TableName,
    TailraceError,
    Unavailable,
    Verifiable,
    Writer,
    as_json,
    fill_of,
    irregular_for,
)
from tailrace_writers.targets.search import bulk, documents
from tailrace_writers.targets.search.bulk import Action
from tailrace_writers.targets.search.client import Client
from tailrace_writers.targets.search.documents import document_id, field
from tailrace_writers.targets.search.indexes import REWRITE_SECONDS, Indexes, alias_of
from tailrace_writers.targets.search.options import IndexOptions, SearchOptions
from tailrace_writers.targets.search.scroll import every_hit
from tailrace_writers.targets.search.verify import SearchReader

log = logging.getLogger(__name__)

_IDS_A_REQUEST = 1000
_HITS_A_REQUEST = 256
_REWRITE = """
Map moved = new HashMap();
for (name in params.renamed.keySet()) { moved.put(params.renamed.get(name), ctx._source.remove(name)); }
for (name in params.dropped) { ctx._source.remove(name); }
ctx._source.putAll(moved);
ctx._source.putAll(params.filled);
"""


class SearchWriter(Writer, Verifiable):
    Options = SearchOptions
    TableOptions = IndexOptions
    harmless_seconds = 60  # versions stop a late write for as long as the cluster remembers deletes

    def __init__(self, url: str, options: SearchOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._client = Client(url, options)
        self._indexes = Indexes(self._client, options.prefix)
        self._irregular = irregular_for(options.zero_dates)
        self._overtaken: dict[str, dict[str, Action]] = {}  # by alias and id

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> SearchReader:
        return SearchReader(url, options)

    def close(self) -> None:
        self._client.close()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        self.exists(tables[0].name if tables else TableName("tailrace", "check"))
        return list(filter(None, map(documents.obstacle, tables)))

    def _alias(self, name: TableName) -> str:
        return alias_of(name, self.options.prefix)

    # Rows

    def write(self, changes: Changes) -> None:
        fields, actions = [field(column.name) for column in changes.table.columns], list[Action]()
        rows = changes.upserts.tuples(nan=True, convert=as_json, irregular=self._irregular)
        sources = [msgspec.json.encode(dict(zip(fields, row, strict=True))) for row in rows]
        for some, bodies in ((changes.deletes, [None] * len(changes.deletes)), (changes.upserts, sources)):
            ids = map(document_id, some.keys(nan=True, convert=as_json, irregular=documents.in_key))
            actions += map(Action, ids, some.seqs, bodies)
        overtaken = self._overtaken.setdefault(alias := self._alias(changes.name), {})
        found = bulk.send(self._client, alias, actions)
        for action in actions if overtaken else ():
            overtaken.pop(action.id, None)
        overtaken.update((action.id, action) for action in found)
        self.ahead = max((each.version for some in self._overtaken.values() for each in some.values()), default=0)

    def flush(self) -> None:
        """Write the overtaken rows after all.

        The higher seqs that blocked them have not come again, so those no longer count.
        """
        for alias, overtaken in self._overtaken.items():
            if overtaken:
                log.warning("%s: seqs have gone back, so %d higher versions are overwritten", alias, len(overtaken))
            try:
                if bulk.send(self._client, alias, list(overtaken.values())):
                    raise Unavailable("target", f"something else is writing to {alias}")
            except (Blocked, Missing, Refused) as error:  # the next `write` gets the same error
                raise Unavailable("target", error.cause, error.remedy) from None
        self.discard()

    def discard(self) -> None:
        self._overtaken, self.ahead = {}, 0

    def reveal(self) -> None:
        try:
            self._indexes.refresh()
        except (Blocked, Refused) as error:
            log.warning("searches may not see the latest rows yet: %s", error.cause)

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        alias, ids = self._alias(name), [documents.id_of(table, key) for key in keys]
        overtaken = self._overtaken.get(alias, {})
        found = [msgspec.json.decode(body) for id in ids if id in overtaken and (body := overtaken[id].document)]
        ids = [id for id in ids if id not in overtaken]
        found += [item["_source"] for item in self._client.documents(alias, ids, _IDS_A_REQUEST)]
        return [documents.row_of(table, document) for document in found]

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        hits = every_hit(self._client, self._alias(name), _HITS_A_REQUEST)
        return (documents.row_of(table, hit["_source"]) for hit in hits)

    # Schema

    def exists(self, name: TableName) -> bool:
        return bool(self._indexes.behind(self._alias(name)))

    def create(self, name: TableName, table: Table, options: IndexOptions) -> None:
        if obstacle := documents.obstacle(table):
            raise obstacle
        properties = documents.properties(table, options)
        self._indexes.create(self._alias(name), properties, self.options.settings, options.settings)

    def alter(self, name: TableName, old: Table, new: Table, options: IndexOptions) -> bool:
        """Alter the index if possible.

        A field keeps its type for ever, so the cluster refuses a mapping that would change one.
        """
        alias, difference = self._alias(name), Difference.between(old, new)
        alike = (documents.spelled_alike(was, now, in_key=now.id in new.key) for was, now in difference.kept)
        if difference.key_changed or not all(alike) or documents.obstacle(new):
            return False
        try:
            changes = {
                "renamed": {field(was.name): field(now.name) for was, now in difference.renamed},
                "dropped": [field(column.name) for column in difference.dropped],
                "filled": {field(c.name): fill for c in difference.added if (fill := self._fill(c)) is not None},
            }
            if (properties := documents.properties(new, options)) != documents.properties(old, options):
                self._indexes.extend(alias, properties)
        except Refused:
            return False
        return not any(changes.values()) or self._rewrite(alias, changes)

    def _fill(self, column: Column) -> Any:
        value, convert = fill_of(column), as_json(column)
        if column.type.kind in DATES and isinstance(value, str):
            return self._irregular(column, value)
        return convert(value) if convert and value is not None else value

    def _rewrite(self, alias: str, changes: dict[str, Any]) -> bool:
        """Rewrite every document.

        This raises each version by one, which the schema change's own seq has left room for.
        """
        path, script = quote(alias, safe=""), {"source": _REWRITE, "params": changes}
        try:
            if self._client.call("POST", f"{path}/_refresh")["_shards"]["failed"]:
                return False
            outcome = self._client.call("POST", f"{path}/_update_by_query", {"script": script}, REWRITE_SECONDS)
        except (Blocked, Refused):
            return False
        return not (outcome["failures"] or outcome["timed_out"]) and outcome["updated"] == outcome["total"]

    def rename(self, old: TableName, new: TableName) -> None:
        self._indexes.rename(self._alias(old), self._alias(new))

    def swap(self, shadow: TableName, name: TableName) -> None:
        self._indexes.swap(self._alias(shadow), self._alias(name))

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        return list(self._indexes.additions(self._alias(name), _fields(table)))

    def inherit(self, handover: Handover) -> None:
        heir, donor = self._alias(handover.heir), self._alias(handover.donor)
        self._indexes.inherit(heir, donor, _fields(handover.old), handover.additions)

    def truncate(self, name: TableName) -> None:
        self._indexes.empty(self._alias(name))

    def drop(self, name: TableName) -> None:
        self._indexes.drop(self._alias(name))


def _fields(table: Table | None) -> list[str] | None:
    return [field(column.name) for column in table.columns] if table else None

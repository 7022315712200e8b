"""Writes a batch of changes as one insert: new versions of rows, and tombstones."""

from contextlib import suppress
from secrets import token_hex
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from tailrace_writers.api import Changes, Column, Intents, Missing, RawText, irregular_for
from tailrace_writers.targets.clickhouse.catalog import FENCE, Catalog, Found
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.errors import NothingToKill, ViolatedConstraint
from tailrace_writers.targets.clickhouse.layout import DELETED, SEQ, VERSION
from tailrace_writers.targets.clickhouse.lookup import Lookup
from tailrace_writers.targets.clickhouse.names import literal, qualified
from tailrace_writers.targets.clickhouse.types import Years, as_sent, check_values, storable_keys
from tailrace_writers.targets.clickhouse.versions import HIGHEST, Versions


class Inserts:
    def __init__(self, client: Client, catalog: Catalog, versions: Versions, intents: Intents, years: Years) -> None:
        self._client, self._catalog, self._years = client, catalog, years
        self._versions, self._intents = versions, intents

    def write(self, changes: Changes) -> None:
        found = self._catalog.find(changes.name, changes.table)
        layout, rows = found.layout, self._upserts(found, changes)
        gone = changes.deletes.arrow_keys(_unless_unwritten)
        gone = pa.table([*map(as_sent, gone.columns), changes.deletes.arrow_seqs()], [*layout.key, SEQ])
        gone = storable_keys(gone, self._years)
        if not layout.moving:
            self._insert(found, gone, rows, self.version_above(found))
            return
        with self._versions.turns[layout.data]:
            self._fence(found, version := self.version_above(found))
            keys = pa.concat_tables(each.select(layout.key) for each in (gone, rows))
            gone = Lookup(self._client, found, changes.table).places(keys)
            self._insert(found, _as_in(gone, rows), rows, version)
            self._versions.fenced.add(layout.data)

    def _upserts(self, found: Found, changes: Changes) -> Any:
        rows, arrays = changes.upserts.arrow(irregular_for(self._client.options.zero_dates)), {}
        for column, values in zip(changes.table.columns, rows.columns, strict=True):
            check_values(column, values, found.types[name := found.layout.columns[column.name]], self._years)
            arrays[name] = as_sent(values)
        return pa.table(arrays | {SEQ: changes.upserts.arrow_seqs()})

    def version_above(self, found: Found) -> int:
        """Return a version that replaces any row in the table, even one that somebody else has put there."""
        sql = f"SELECT max({VERSION}) FROM {qualified(found.layout.data)} WHERE {VERSION} >= {self._versions.next}"
        if (highest := self._client.rows(sql, f"a read of {found.name}")[0][0]) > HIGHEST:
            raise Missing("target", f"{found.name} has a row with a version that Tailrace did not give it")
        return self._versions.take(self._intents, max(highest, found.layout.floor))

    def _insert(self, found: Found, gone: Any, rows: Any, version: int) -> None:
        """Insert tombstones and rows together, so that a reader sees both or neither in each partition.

        The rows have the higher version, so one that has not moved replaces its own tombstone.
        """
        parts = [_stamped(rows, version + 1, deleted=False), _stamped(gone, version, deleted=True)]
        if not len(block := pa.concat_tables(parts, promote_options="default")):
            return
        data = found.layout.data
        self._versions.fenced.discard(data)  # an insert that seems to fail may yet arrive
        try:
            query_id = f"{data.table}-{version:020}-{token_hex(4)}"
            self._client.insert(qualified(data), block, f"an insert into {found.name}", query_id)
        except ViolatedConstraint:
            self._versions.renew(self._intents)
            raise

    def _fence(self, found: Found, version: int) -> None:
        """Stop all earlier inserts that have yet to arrive or end.

        A lower version is not enough here: a late row could be at a place in the sort order that has no tombstone.
        """
        if (data := found.layout.data) in self._versions.fenced:
            return
        clauses = [f"ADD CONSTRAINT IF NOT EXISTS {FENCE}{version} CHECK {VERSION} >= {version}"]
        clauses += [f"DROP CONSTRAINT IF EXISTS {FENCE}{old}" for old in self._catalog.fences(data) if old < version]
        cluster, subject = self._client.on_cluster, f"the fencing of {found.name}"
        self._client.run(f"ALTER TABLE {qualified(data)}{cluster} {', '.join(clauses)}", subject)
        earlier = f"query_id > {literal(f'{data.table}-')} AND query_id < {literal(f'{data.table}-{version:020}')}"
        with suppress(NothingToKill):
            self._client.run(f"KILL QUERY{cluster} WHERE {earlier} SYNC", subject)


def _stamped(rows: Any, version: int, *, deleted: bool) -> Any:
    rows = rows.append_column(VERSION, pa.repeat(pa.scalar(version, pa.uint64()), len(rows)))
    return rows.append_column(DELETED, pa.repeat(pa.scalar(int(deleted), pa.uint8()), len(rows)))


def _as_in(places: Any, rows: Any) -> Any:
    """Give what the server returned the types of the rows that are sent."""
    return pa.table({name: places[name].cast(rows[name].type) for name in places.column_names})


def _unless_unwritten(column: Column, value: RawText | str) -> str | None:
    """Convert an irregular value of a deleted key, giving None for one that no row here can have."""
    return value.text if isinstance(value, RawText) else None

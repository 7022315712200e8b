"""Writes a block as one insert: new versions of rows, and tombstones."""

from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace_writers.api import Intents, Missing
from tailrace_writers.targets.clickhouse.blocks import Block, joined, tombstones, with_constant
from tailrace_writers.targets.clickhouse.catalog import FENCE, Catalog, Found
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.errors import ViolatedConstraint
from tailrace_writers.targets.clickhouse.layout import DELETED, SEQ, VERSION
from tailrace_writers.targets.clickhouse.lookup import Lookup
from tailrace_writers.targets.clickhouse.names import literal, qualified
from tailrace_writers.targets.clickhouse.versions import HIGHEST, Versions


class Inserts:
    def __init__(self, client: Client, catalog: Catalog, versions: Versions, intents: Intents) -> None:
        self._client, self._catalog, self._versions, self._intents = client, catalog, versions, intents

    def write(self, block: Block) -> None:
        found, data = block.found, block.found.layout.data
        if not len(block.rows):
            return
        if found.layout.moving:
            with self._alone(found) as version:
                self._insert(found, self._with_old_places(block), version)
        else:
            self._insert(found, block.rows, self.version_above(found))
        self._versions.reached[data] = 0

    def append(self, block: Block) -> None:
        """Write a block whose tombstones have their whole sort key."""
        with self._alone(block.found) as version:
            self._insert(block.found, block.rows, version)

    def last_seq(self, found: Found) -> int:
        """Return the table's highest seq, once no earlier insert can reach it."""
        with self._alone(found):
            return self._highest_seq(found)

    @contextmanager
    def _alone(self, found: Found) -> Iterator[int]:
        """Keep all other inserts out of the table, and yield the next version."""
        with self._versions.turns[data := found.layout.data]:
            self._fence(found, version := self.version_above(found))
            self._versions.fenced.discard(data)  # an insert that seems to fail may yet arrive
            yield version
            self._versions.fenced.add(data)

    def _highest_seq(self, found: Found) -> int:
        sql = f"SELECT max({SEQ}) FROM {qualified(found.layout.data)}"
        return int(self._client.rows(sql, f"a read of {found.name}")[0][0])

    def _with_old_places(self, block: Block) -> Any:
        """Return the upserts, and a tombstone wherever in the sort order the table has a row of the block's keys."""
        rows = block.rows
        places = Lookup(self._client, block.found, block.table).places(rows.select(block.found.layout.key))
        places = pa.table({name: places[name].cast(rows[name].type) for name in places.column_names})
        gone = tombstones(with_constant(places, SEQ, pa.scalar(block.seq, pa.int64())))
        return joined(rows.filter(pc.equal(rows[DELETED], 0)), gone)

    def reached(self, found: Found) -> int:
        """Return the highest seq that a predecessor has written, or 0 once this writer has written the table."""
        if (data := found.layout.data) not in self._versions.reached:
            self._versions.reached[data] = self._highest_seq(found)
        return self._versions.reached[data]

    def version_above(self, found: Found) -> int:
        """Return a version that replaces any row in the table, even one that somebody else has put there."""
        sql = f"SELECT max({VERSION}) FROM {qualified(found.layout.data)} WHERE {VERSION} >= {self._versions.next}"
        if (highest := self._client.rows(sql, f"a read of {found.name}")[0][0]) > HIGHEST:
            raise Missing("target", f"{found.name} has a row with a version that Tailrace did not give it")
        return self._versions.take(self._intents, max(highest, found.layout.floor))

    def _insert(self, found: Found, rows: Any, version: int) -> None:
        """Insert tombstones and rows together, so that a reader sees both or neither in each partition.

        The rows have the higher version, so one that has not moved replaces its own tombstone.
        """
        if not len(rows):
            return
        versions = pc.subtract(pa.scalar(version + 1, pa.uint64()), rows[DELETED].cast(pa.uint64()))
        data, subject = found.layout.data, f"an insert into {found.name}"
        try:
            query_id = f"{data.table}-{version:020}-{token_hex(4)}"
            self._client.insert(qualified(data), rows.append_column(VERSION, versions), subject, query_id)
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
        self._client.run(f"KILL QUERY{cluster} WHERE {earlier} SYNC", subject)

"""Writes a table with no key. Each row is stored under the version that inserted it, and its place in that insert."""

from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace_writers.api import Changes, Drift
from tailrace_writers.targets.clickhouse.blocks import Block, checked_rows, joined, tombstones, with_constant
from tailrace_writers.targets.clickhouse.catalog import Found
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.inserts import Inserts
from tailrace_writers.targets.clickhouse.layout import DELETED, ROW_ID, SEQ
from tailrace_writers.targets.clickhouse.lookup import Lookup
from tailrace_writers.targets.clickhouse.types import Years


def write_keyless(client: Client, inserts: Inserts, found: Found, changes: Changes, years: Years) -> Drift:
    """Insert the new rows, and a tombstone for one stored copy of each deleted row."""
    new, old = (
        checked_rows(found, rows, client.options.zero_dates, years) for rows in (changes.upserts, changes.deletes)
    )
    insert, place = ROW_ID
    rows = with_constant(new, insert, pa.scalar(inserts.version_above(found), pa.uint64()))
    rows = with_constant(rows, DELETED, pa.scalar(0, pa.uint8())).append_column(place, _places(len(rows)))
    if len(old):
        gone = Lookup(client, found, changes.table).copies(old.drop_columns(SEQ))
        gone = pa.table({name: gone[name].cast(rows[name].type) for name in gone.column_names})
        rows = joined(rows, tombstones(with_constant(gone, SEQ, pc.max(old[SEQ]))))
    inserts.append(Block(found, changes.table, rows))
    return Drift.between(len(old), len(rows) - len(new))


def _places(count: int) -> Any:
    return pc.indices_nonzero(pa.repeat(True, count))

"""A batch of changes as rows of the data table."""

from typing import Any, NamedTuple

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace_writers.api import Changes, Rows, Table, ZeroDates, irregular_for
from tailrace_writers.api.spelling import text_or_none
from tailrace_writers.targets.clickhouse.catalog import Found
from tailrace_writers.targets.clickhouse.layout import DELETED, SEQ
from tailrace_writers.targets.clickhouse.types import Years, as_sent, check_values, storable_keys


class Block(NamedTuple):
    found: Found
    table: Table
    rows: Any  # one for each key, with every column but the version; a tombstone has NULL outside the key

    @property
    def seq(self) -> int:
        return int(pc.max(self.rows[SEQ]).as_py() or 0)

    def followed_by(self, later: "Block") -> "Block":
        """Return the net change of both."""
        rows, key = joined(self.rows, later.rows), list(self.found.layout.key)
        numbered = rows.select(key).append_column(SEQ, pc.cumulative_sum(pa.repeat(1, len(rows)), start=-1))
        last = numbered.group_by(key, use_threads=False).aggregate([(SEQ, "max")])
        return later._replace(rows=rows.take(last[f"{SEQ}_max"]))


def block_rows(found: Found, changes: Changes, zero_dates: ZeroDates, years: Years) -> Any:
    """Return a `Block`'s rows, or raise RefusedRow for a value that the server would not keep."""
    rows = with_constant(checked_rows(found, changes.upserts, zero_dates, years), DELETED, pa.scalar(0, pa.uint8()))
    keys = map(as_sent, changes.deletes.arrow_keys(text_or_none).columns)
    gone = storable_keys(pa.table([*keys, changes.deletes.arrow_seqs()], [*found.layout.key, SEQ]), years)
    return joined(rows, tombstones(gone))


def checked_rows(found: Found, rows: Rows, zero_dates: ZeroDates, years: Years) -> Any:
    """Return whole rows with their seqs, under the data table's names."""
    arrays, columns = {}, rows.batch.layout.table.columns
    for column, values in zip(columns, rows.arrow(irregular_for(zero_dates)).columns, strict=True):
        check_values(column, values, found.types[name := found.layout.columns[column.name]], years)
        arrays[name] = as_sent(values)
    return pa.table(arrays | {SEQ: rows.arrow_seqs()})


def tombstones(rows: Any) -> Any:
    return with_constant(rows, DELETED, pa.scalar(1, pa.uint8()))


def with_constant(rows: Any, name: str, value: Any) -> Any:
    return rows.append_column(name, pa.repeat(value, len(rows)))


def joined(rows: Any, more: Any) -> Any:
    """Return both, with NULL in the columns that `more` lacks."""
    return pa.concat_tables([rows, more], promote_options="default") if len(more) else rows

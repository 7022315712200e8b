"""A table is a view with the user's name, over a data table that has every version of its rows.

The view's comment names the data table, so one statement on the view creates, renames or swaps the whole.
"""

from collections.abc import Iterable, Mapping

import msgspec

from tailrace.model.table import DATES
from tailrace_writers.api import Column, Kind, Refused, Table, TableName
from tailrace_writers.targets.clickhouse.names import data_table_name, literal, qualified, quoted, stored_name
from tailrace_writers.targets.clickhouse.options import ClickHouseOptions, LayoutOptions
from tailrace_writers.targets.clickhouse.types import MOST_DIGITS, column_type, is_nullable

VERSION, SEQ, DELETED = "_tailrace_version", "_tailrace_seq", "_tailrace_deleted"
ROW_ID = ("_tailrace_insert", "_tailrace_place")  # the key in the data table, for a table that has none
FORMAT = 1

_MARK = "tailrace:"
_PERIODS = {"day": "toYYYYMMDD", "month": "toYYYYMM", "year": "toYear", "value": ""}
_DURABLE = {"fsync_after_insert": 1, "fsync_part_directory": 1}  # the position moves once an insert has returned
_SHARED_PATH = "/clickhouse/tables/{uuid}/all"  # without {shard}, whose value may differ among the servers
_APPLY = "then run: tailrace apply FILE"


class Layout(msgspec.Struct, frozen=True):
    """What a view's comment records."""

    data: TableName
    columns: dict[str, str]  # each of the view's columns, and its name in the data table, which never changes
    key: tuple[str, ...]  # this and `order` have the data table's names
    order: tuple[str, ...]  # the sort key, which includes the key and any partition column
    floor: int  # rows of a lower version are from before the table's creation or its last TRUNCATE
    retired: tuple[str, ...] = ()  # columns that an ALTER is adding or dropping, which a crash may leave behind

    @classmethod
    def parse(cls, name: TableName, comment: str) -> "Layout | None":
        format, _, body = comment.removeprefix(_MARK).partition(" ")
        if not (comment.startswith(_MARK) and format.isdecimal()):
            return None
        if int(format) > FORMAT:
            raise Refused("target", f"{name} was written by a newer Tailrace", "upgrade Tailrace")
        try:
            return msgspec.json.decode(body, type=cls)
        except msgspec.DecodeError:
            return None

    @classmethod
    def of(cls, name: TableName, table: Table, options: LayoutOptions, floor: int) -> "Layout":
        """Return the layout for a new table, or raise Refused."""
        check_types(table)
        columns = with_columns({}, table.columns, ())
        first = [_sorting(table, each, "order_by") for each in options.order_by]
        last = [_sorting(table, options.partition.column, "partition")] if options.partition else []
        if options.partition and options.partition.by != "value" and last[0].type.kind not in DATES:
            cause = (
                f"{table.name} is to be partitioned by the {options.partition.by} of {last[0].name}, which is no date"
            )
            raise Refused("pipeline file", cause, f"choose a date, or `by: value`, {_APPLY}")
        key = stored_key(table, columns)
        order = dict.fromkeys([*(columns[c.name] for c in first), *key, *(columns[c.name] for c in last)])
        return cls(data_table_name(name.schema, table.name.table), columns, key, tuple(order), floor)

    @property
    def moving(self) -> list[str]:
        """Return the sort key's columns that can change. The engine takes a row with other values for another row."""
        return [column for column in self.order if column not in self.key]

    @property
    def live_rows(self) -> str:
        """Return the FROM and WHERE of the rows that readers see."""
        return f"FROM {qualified(self.data)} FINAL WHERE {DELETED} = 0 AND {VERSION} >= {self.floor}"

    def view(self) -> str:
        """Return what follows the name in CREATE VIEW. Readers need no grant on the data table."""
        select = f"SELECT {', '.join(map(quoted, self.columns.values()))} {self.live_rows}"
        if list(self.columns) != list(self.columns.values()):  # in two steps, since an alias hides a column
            hidden = [f"_tailrace_column_{place}" for place in range(len(self.columns))]
            inner = ", ".join(map("{} AS {}".format, map(quoted, self.columns.values()), hidden))
            outer = ", ".join(map("{} AS {}".format, hidden, map(quoted, self.columns)))
            select = f"SELECT {outer} FROM (SELECT {inner} {self.live_rows})"
        comment = f"{_MARK}{FORMAT} {msgspec.json.encode(self).decode()}"
        return f"DEFINER = CURRENT_USER SQL SECURITY DEFINER AS ({select}) COMMENT {literal(comment)}"

    def data_table(self, table: Table, shared: ClickHouseOptions, own: LayoutOptions) -> str:
        """Return what follows the name in CREATE TABLE.

        The engine is not told which rows are tombstones, so nothing ever removes them, and a late insert always loses.
        """
        types = {self.columns[each.name]: column_type(table, each, shared.zero_dates) for each in table.columns}
        parts = [f"{quoted(name)} {type}" for name, type in types.items()]
        parts += [f"{name} UInt64" for name in ROW_ID if name in self.key]
        parts += [f"{VERSION} UInt64", f"{SEQ} Int64", f"{DELETED} UInt8"]
        parts.append(f"INDEX _tailrace_versions {VERSION} TYPE minmax GRANULARITY 1")
        if not self.sorted_by_key:
            parts.append(f"INDEX _tailrace_keys ({', '.join(map(quoted, self.key))}) TYPE minmax GRANULARITY 1")
        path = shared.replica_path or (_SHARED_PATH if shared.cluster else None)
        replica = f"{literal(path)}, '{{replica}}', " if path and shared.replicates else ""
        engine = f"{'Replicated' * shared.replicates}ReplacingMergeTree({replica}{VERSION})"
        sql = f"({', '.join(parts)}) ENGINE = {engine}"
        if own.partition:
            column = self.columns[_sorting(table, own.partition.column, "partition").name]
            sql += f" PARTITION BY {_PERIODS[own.partition.by]}({quoted(column)})"
        nullable = {"allow_nullable_key": 1} if any(is_nullable(types.get(column, "")) for column in self.order) else {}
        settings = _DURABLE | shared.settings | own.settings | nullable
        pairs = ", ".join(f"{name} = {_setting(value)}" for name, value in settings.items())
        return f"{sql} ORDER BY ({', '.join(map(quoted, self.order))}) SETTINGS {pairs}"

    @property
    def sorted_by_key(self) -> bool:
        return self.order[: len(self.key)] == self.key


def stored_key(table: Table, columns: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(columns[column.name] for column in table.key_columns) or ROW_ID


def with_columns(kept: Mapping[str, str], columns: Iterable[Column], taken: Iterable[str]) -> dict[str, str]:
    """Return each column's name in the data table. Those not in `kept` get one that is not `taken`."""
    used, names = {*taken, *kept.values()}, {}
    for column in columns:
        names[column.name] = kept.get(column.name) or stored_name(column.name, used)
        used.add(names[column.name])
    return names


def check_types(table: Table) -> None:
    for column in table.columns:
        if column.type.kind is Kind.DECIMAL and column.type.size > MOST_DIGITS:
            cause = f"{table.name}.{column.name} has more than ClickHouse's {MOST_DIGITS} digits"
            raise Refused("target", cause, f"make it text by a `types` rule, {_APPLY}")


def _sorting(table: Table, name: str, option: str) -> Column:
    if (column := table.find(name)) is None:
        cause = f"the option {option} names the column {name}, which {table.name} lacks"
        raise Refused("pipeline file", cause, f"correct the option, {_APPLY}")
    if column.type.kind in (Kind.FLOAT, Kind.DOUBLE):
        cause = (
            f"the option {option} names {table.name}.{name}, a float, whose NaN and -0 have no one place in an order"
        )
        raise Refused("pipeline file", cause, f"choose another column, {_APPLY}")
    return column


def _setting(value: bool | float | str) -> str:
    return literal(value) if isinstance(value, str) else str(value).lower()

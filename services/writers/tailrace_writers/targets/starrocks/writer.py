"""Upserts and deletes by Stream Load, into Primary Key tables."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from tailrace.model.table import DATES
from tailrace.net.urls import Address
from tailrace_writers.api import (
    Addition,
    Changes,
    Column,
    Missing,
    Refused,
    Table,
    TableName,
    TailraceError,
    Unavailable,
    Verifiable,
    Writer,
    fill_of,
    irregular_for,
    refuse_irregular,
)
from tailrace_writers.api.additions import GRANT
from tailrace_writers.api.row_forms import RowForms
from tailrace_writers.api.spelling import text_or_none
from tailrace_writers.sql.tables import OURS, digest
from tailrace_writers.targets.starrocks.alter import clauses
from tailrace_writers.targets.starrocks.definition import difference
from tailrace_writers.targets.starrocks.frontend import Frontend
from tailrace_writers.targets.starrocks.lookup import among, page
from tailrace_writers.targets.starrocks.model import SURROGATE, Model, surrogate_of
from tailrace_writers.targets.starrocks.names import placed, qualified, quoted
from tailrace_writers.targets.starrocks.options import LayoutOptions, StarRocksOptions
from tailrace_writers.targets.starrocks.stream_load import Loader
from tailrace_writers.targets.starrocks.verify import StarRocksReader

log = logging.getLogger(__name__)

LOAD_BYTES = 64 << 20
_UPSERT, _DELETE = 0, 1


class StarRocksWriter(Writer, Verifiable):
    Options = StarRocksOptions
    TableOptions = LayoutOptions
    ignores_column_case = True
    harmless_seconds = float("inf")  # a successor rolls back a zombie's load
    flush_seconds = 5  # each load is a version that the server has to compact

    def __init__(self, url: str, options: StarRocksOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        address = Address.parse(url)
        if address.query or address.database or not address.host:
            remedy = "write it as starrocks://user:password@host:9030; a `rename` rule chooses the database"
            raise TailraceError("pipeline file", f"{address} has a database or parameters, or no host", remedy)
        self._frontend = Frontend(address, options)
        self._loader = Loader(self._frontend, options)
        self._irregular = irregular_for(options.zero_dates)

    def start(self) -> None:
        self._loader.end_all(self.intents)

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> StarRocksReader:
        return StarRocksReader(url, options)

    def close(self) -> None:
        self._loader.close()
        self._frontend.close()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        self._loader.check(tables[0].name if tables else TableName("information_schema", ""))
        return list(filter(None, (self._model(table).obstacle() for table in tables)))

    def _model(self, table: Table) -> Model:
        return Model(table, self._frontend.version)

    # Rows

    def write(self, changes: Changes) -> None:
        model = self._model(changes.table)
        names, key = list(model.names.values()), [model.names[id] for id in model.table.key]
        how = {"convert": model.convert, "irregular": refuse_irregular}
        rows = changes.upserts.tuples(convert=model.convert, irregular=self._irregular)
        to_delete = changes.deletes.keys(convert=model.convert, irregular=text_or_none)
        to_delete = [each for each in to_delete if None not in each]
        records = [dict(zip(key, values, strict=True), __op=_DELETE) for values in to_delete]
        records += [dict(zip(names, row, strict=True), __op=_UPSERT) for row in rows]
        keys = [
            *to_delete,
            *changes.upserts.keys(**how),
        ]  # this refuses a zero date in a key, whatever `zero_dates` says
        for record, values in zip(records, keys, strict=True) if model.surrogate else ():
            record[SURROGATE] = surrogate_of(values)
        seq = max(changes.deletes.seqs + changes.upserts.seqs)
        for body, count in _bodies(records):
            self._loader.load(changes.name, [SURROGATE] * model.surrogate + names, body, count, seq, self.intents)

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        model, found = self._model(table), []
        select = f"SELECT {', '.join(map(quoted, model.names.values()))} FROM {qualified(name)} WHERE "
        try:
            for condition in among(model, keys):
                found += self._frontend.rows(select + condition, quotable=False)
        except Refused:
            if self.exists(name):
                raise
            raise Missing("target", f"{name} is no longer in the target") from None
        return list(map(model.parsed, found))

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        if missing := difference(self._frontend, name, model := self._model(table)):
            raise missing
        place, count = None, len(table.columns)
        while True:
            found, place = page(self._frontend, name, model, place, RowForms(table, "hold").most_rows)
            yield from (model.parsed(row[:count]) for row in found)
            if place is None:
                return

    # Schema

    def exists(self, name: TableName) -> bool:
        return self._frontend.exists(name)

    def create(self, name: TableName, table: Table, options: LayoutOptions) -> None:
        if obstacle := (model := self._model(table)).obstacle():
            raise obstacle
        sql = model.create(name, self.options, options)
        self._frontend.create_database(name)
        self._frontend.rows(sql)

    def alter(self, name: TableName, old: Table, new: Table, options: LayoutOptions) -> bool:
        model = self._model(new)

        def fill(column: Column) -> Any:
            value = fill_of(column)
            irregular = column.type.kind in DATES and isinstance(value, str)
            return self._irregular(column, value) if irregular else model.spelled(column, value)

        try:
            steps = clauses(self._model(old), model, self._frontend.version, fill, self._frontend.defaults(name))
            return steps is not None and all(self._altered(name, step) for step in steps)
        except Refused as refusal:
            log.info("%s cannot be altered in place: %s", name, refusal.cause)
            return False

    def _altered(self, name: TableName, clause: str) -> bool:
        """Run one ALTER, and return whether it succeeded. Some take effect at once, and have no job."""
        before = self._frontend.settled(name)
        self._frontend.rows(f"ALTER TABLE {qualified(name)} {clause}", quotable=" DEFAULT " not in clause)
        after = self._frontend.settled(name)
        return after.get("JobId") == before.get("JobId") or after.get("State") == "FINISHED"

    def rename(self, old: TableName, new: TableName) -> None:
        self._frontend.settled(old)
        if placed(old).schema == placed(new).schema:
            self._frontend.rows(f"ALTER TABLE {qualified(old)} RENAME {quoted(placed(new).table)}")
            return
        spare = TableName(new.schema, f"{OURS}_moving_{digest(*new)}")  # no table can change its database
        self._frontend.create_database(new)
        self.drop(spare)
        self._frontend.rows(f"CREATE TABLE {qualified(spare)} LIKE {qualified(old)}")
        self._frontend.rows(f"INSERT INTO {qualified(spare)} SELECT * FROM {qualified(old)}", quotable=False)
        self.rename(spare, new)
        self._drop_replaced(old)

    def swap(self, shadow: TableName, name: TableName) -> None:
        if placed(shadow).schema != placed(name).schema:
            super().swap(shadow, name)
            return
        self._frontend.settled(name)
        self._frontend.rows(f"ALTER TABLE {qualified(name)} SWAP WITH {quoted(placed(shadow).table)}")
        self._drop_replaced(shadow)

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        """Return the table's additions. Views refer to it by name, so they are left out."""
        ids = {column.lower(): id for id, column in self._model(table).names.items()} if table else {}
        columns = [each for each in self._frontend.columns(name) if table and each.lower() not in {*ids, SURROGATE}]
        return [
            *(Addition("column", column) for column in columns),
            *(
                Addition("index", index, frozenset(filter(None, [ids.get(column.lower())])))
                for index, column in self._frontend.indexes(name).items()
            ),
            *(Addition(GRANT, f"{privilege} to {grantee}") for privilege, grantee in self._frontend.grants(name)),
        ]

    def refill(self, name: TableName, shadow: TableName, old: Table, new: Table, options: LayoutOptions) -> bool:
        """Give the table the shadow's rows. INSERT OVERWRITE shows them all at once, as SWAP WITH does."""
        was, now = self._model(old), self._model(new)
        if (was.names, was.types, old.key) != (now.names, now.types, new.key) or difference(self._frontend, name, now):
            return False
        columns = ", ".join(map(quoted, [SURROGATE] * now.surrogate + list(now.names.values())))
        self._frontend.settled(name)
        sql = f"INSERT OVERWRITE {qualified(name)} ({columns}) SELECT {columns} FROM {qualified(shadow)}"
        self._frontend.rows(sql, quotable=False)
        return True

    def _drop_replaced(self, name: TableName) -> None:
        """Drop a replaced table. A refusal becomes Unavailable, since Refused would mean that nothing has changed."""
        try:
            self.drop(name)
        except Refused as refusal:
            raise Unavailable("target", refusal.cause, refusal.remedy) from None

    def truncate(self, name: TableName) -> None:
        self._frontend.settled(name)
        self._frontend.rows(f"TRUNCATE TABLE {qualified(name)}")

    def drop(self, name: TableName) -> None:
        self._frontend.rows(f"DROP TABLE IF EXISTS {qualified(name)}")


def _bodies(records: list[dict[str, Any]]) -> Iterator[tuple[bytes, int]]:
    body = msgspec.json.encode(records)
    if len(body) > LOAD_BYTES and len(records) > 1:
        yield from _bodies(records[: len(records) // 2])
        yield from _bodies(records[len(records) // 2 :])
    elif records:
        yield body, len(records)

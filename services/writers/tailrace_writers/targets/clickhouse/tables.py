"""Creates, alters, swaps and drops tables. In each, one statement on the view is all that readers notice."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from tailrace.model.table_diff import Changes
from tailrace_writers.api import Blocked, Column, Intents, Missing, Refused, Table, TableName, Unavailable
from tailrace_writers.targets.clickhouse.catalog import Catalog, Found
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.layout import Layout, check_types, with_columns
from tailrace_writers.targets.clickhouse.names import placed, qualified, quoted
from tailrace_writers.targets.clickhouse.options import LayoutOptions
from tailrace_writers.targets.clickhouse.types import column_type, is_nullable, unwrapped, widens

log = logging.getLogger(__name__)

_LOOSE = "clickhouse/1/loose/"  # the intents for data tables that may have no view


class Tables:
    def __init__(self, client: Client, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog

    def _run(self, verb: str, name: TableName, rest: str = "") -> None:
        self._client.run(f"{verb} {qualified(name)}{self._client.on_cluster} {rest}", f"{verb} {name}")

    def _show(self, name: TableName, layout: Layout) -> None:
        self._run("CREATE OR REPLACE VIEW", name, layout.view())

    def _create_database(self, name: TableName) -> None:
        """Create the database, without needing the grant for that if it exists."""
        schema = placed(name).schema
        if not self._catalog.has_database(name.schema):
            sql = f"CREATE DATABASE IF NOT EXISTS {quoted(schema)}{self._client.on_cluster}"
            self._client.run(sql, f"CREATE DATABASE {schema}")

    def create(self, name: TableName, table: Table, options: LayoutOptions, floor: int, intents: Intents) -> None:
        layout = Layout.of(name, table, options, floor)
        self._catalog.check_cluster()
        self._create_database(name)
        intents.record(_LOOSE + layout.data.table, msgspec.json.encode(layout.data).decode())
        try:
            self._run("CREATE TABLE", layout.data, layout.data_table(table, self._client.options, options))
            if self._client.on_cluster and self._catalog.comment(layout.data) is None:
                self._run("DROP TABLE IF EXISTS", layout.data)
                cause = f"the URL's server is not in the cluster {self._client.options.cluster}"
                raise Refused("pipeline file", cause, "name one of the cluster's servers in the URL")
            self._run("CREATE VIEW", name, layout.view())
        except (Blocked, Refused):
            self._discard(layout.data, intents)
            raise
        intents.record(_LOOSE + layout.data.table, None)

    def drop(self, name: TableName, intents: Intents) -> None:
        if layout := self._catalog.layout(name):
            intents.record(_LOOSE + layout.data.table, msgspec.json.encode(layout.data).decode())
        self._run("DROP TABLE IF EXISTS", name)
        if layout:
            self._discard(layout.data, intents)

    def discard_loose(self, intents: Intents) -> None:
        """Drop the data tables that a crash has left without a view."""
        for key, body in intents.all().items():
            if key.startswith(_LOOSE):
                self._discard(msgspec.json.decode(body, type=TableName), intents)

    def _discard(self, data: TableName, intents: Intents) -> None:
        try:
            if self._catalog.comment(data) is not None and not self._catalog.is_used(data):
                self._run("DROP TABLE IF EXISTS", data, "SETTINGS max_table_size_to_drop = 0")
        except (Blocked, Refused) as error:
            log.warning("%s is no longer used, and will be dropped when the writer next starts: %s", data, error.cause)
        else:
            intents.record(_LOOSE + data.table, None)

    def rename(self, old: TableName, new: TableName) -> None:
        self._create_database(new)
        self._client.run(f"RENAME TABLE {qualified(old)} TO {qualified(new)}{self._client.on_cluster}", f"RENAME {old}")

    def swap(self, shadow: TableName, name: TableName, intents: Intents) -> None:
        sql = f"EXCHANGE TABLES {qualified(shadow)} AND {qualified(name)}{self._client.on_cluster}"
        self._client.run(sql, f"EXCHANGE TABLES for {name}")
        with _begun():
            self.drop(shadow, intents)

    def truncate(self, found: Found, floor: int) -> None:
        """Hide all rows, with any that a zombie has yet to write, and then free their space."""
        self._show(found.name, replace(found.layout, floor=floor))
        with _begun():
            self._run("TRUNCATE TABLE", found.layout.data, "SETTINGS max_table_size_to_drop = 0")

    def alter(self, found: Found, old: Table, new: Table, fill: Callable[[Column], str | None]) -> bool:
        """Add and widen columns, replace the view, and then drop columns. Return False if only a new copy will do."""
        check_types(new)
        changes, was = Changes.between(old, new), found.layout
        if changes.key_changed or any(was.columns[column.name] in was.order for column in changes.dropped):
            return False
        kept = {now.name: was.columns[then.name] for then, now in changes.kept}
        columns, zero_dates = with_columns(kept, new.columns, found.types), self._client.options.zero_dates
        clauses = []
        for then, now in changes.kept:
            present = found.types[stored := columns[now.name]]
            type = column_type(new, now, zero_dates, nullable=is_nullable(present))
            if then.type != now.type and not widens(then.type, now.type):
                return False
            if (unwrapped(type), is_nullable(type)) != (unwrapped(present), is_nullable(present)):
                if stored in was.order:  # the server cannot convert a column of the sort key
                    return False
                clauses.append(f"MODIFY COLUMN {quoted(stored)} {type}")
        for column in changes.added:
            type = column_type(new, column, zero_dates)
            if (value := fill(column)) is None and not is_nullable(type) and self._has_rows(was):
                return False
            clauses.append(f"ADD COLUMN {quoted(columns[column.name])} {type}" + (f" DEFAULT {value}" if value else ""))
        added, dropped = [columns[c.name] for c in changes.added], [was.columns[c.name] for c in changes.dropped]
        if added:
            self._show(found.name, replace(was, retired=tuple(added)))
        if clauses:
            self._run("ALTER TABLE", was.data, ", ".join(clauses))
        if clauses or list(columns.items()) != list(was.columns.items()):
            with _begun():
                self._show(found.name, replace(was, columns=columns, retired=tuple(dropped)))
                if dropped:
                    self._run("ALTER TABLE", was.data, ", ".join(f"DROP COLUMN {quoted(each)}" for each in dropped))
                    self._show(found.name, replace(was, columns=columns, retired=()))
        return True

    def _has_rows(self, layout: Layout) -> bool:
        return bool(self._client.rows(f"SELECT 1 FROM {qualified(layout.data)} LIMIT 1", f"a read of {layout.data}"))


@contextmanager
def _begun() -> Iterator[None]:
    """Make a refusal of a later step Missing, so the table is copied again. Refused would say that nothing changed."""
    try:
        yield
    except Blocked as error:
        raise Unavailable("target", error.cause, error.remedy) from None
    except Refused as error:
        raise Missing("target", error.cause, error.remedy) from None

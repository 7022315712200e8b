"""Reads what the server has: tables, their columns, and what users have added to them."""

import re
from contextlib import suppress
from typing import NamedTuple

from tailrace_writers.api import Addition, Missing, Refused, Table, TableName
from tailrace_writers.api.additions import GRANT
from tailrace_writers.api.row_forms import no_column, no_table, unfit_column
from tailrace_writers.sql.tables import OURS
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.layout import DELETED, SEQ, VERSION, Layout, stored_key
from tailrace_writers.targets.clickhouse.names import literal, placed
from tailrace_writers.targets.clickhouse.types import bare_type, column_type, is_nullable, unwrapped

FENCE = f"{OURS}_fence_"  # followed by a version, it names a constraint that refuses lower ones

_TEXTS = re.compile(r"'(?:[^'\\]|\\.)*'")
_DECLARED = re.compile(r"[(,] ?(INDEX|PROJECTION|CONSTRAINT) (`(?:[^`\\]|\\.)*`|\w+)")


class Found(NamedTuple):
    """One of our tables, as the server has it now."""

    name: TableName
    layout: Layout
    types: dict[str, str]  # of the data table's columns


class Catalog:
    def __init__(self, client: Client) -> None:
        self._client = client

    def comment(self, name: TableName) -> str | None:
        """Return the comment of a table or view, or None if there is none of that name."""
        found = self._client.rows(f"SELECT comment FROM system.tables WHERE {_is(name, 'name')}")
        return found[0][0] if found else None

    def layout(self, name: TableName) -> Layout | None:
        """Return the layout, if the name is one of our views. It is never cached, since another connection may swap."""
        return Layout.parse(name, self.comment(name) or "")

    def find(self, name: TableName, table: Table | None = None) -> Found:
        """Return the table. Raise Missing if it is gone, or if it cannot hold the rows of `table` exactly."""
        layout = self.layout(name)
        if layout is None or not (types := self.types(layout.data)):
            raise no_table(name)
        for column in table.columns if table else ():
            assert table is not None
            if (type := types.get(layout.columns.get(column.name, ""))) is None:
                raise no_column(name, column.name)
            wanted = column_type(table, column, self._client.options.zero_dates)
            if unwrapped(type) != bare_type(column.type) or is_nullable(wanted) > is_nullable(type):
                raise unfit_column(name, column.name, type, wanted)
        if table and layout.key != stored_key(table, layout.columns):
            raise Missing("target", f"{name} has another key")
        if lacking := {VERSION, SEQ, DELETED} - types.keys():
            raise no_column(layout.data, min(lacking))
        return Found(name, layout, types)

    def types(self, name: TableName) -> dict[str, str]:
        return dict(self._client.rows(f"SELECT name, type FROM system.columns WHERE {_is(name, 'table')}"))

    def is_used(self, data: TableName) -> bool:
        """Whether any view is over this data table."""
        return bool(self._client.rows(f"SELECT 1 FROM system.tables WHERE position(comment, {literal(data.table)})"))

    def fences(self, data: TableName) -> list[int]:
        found = self._client.rows(f"SELECT create_table_query FROM system.tables WHERE {_is(data, 'name')}")
        return [int(number) for (sql,) in found for number in re.findall(rf"CONSTRAINT {FENCE}(\d+) ", sql)]

    def additions(self, layout: Layout) -> list[Addition]:
        """Return what would go with the data table. What refers to the view does so by name, and stays."""
        listing = "SELECT create_table_query, engine_full, dependencies_database, dependencies_table FROM system.tables"
        found = []
        for sql, engine, schemas, views in self._client.rows(f"{listing} WHERE {_is(layout.data, 'name')}"):
            found += [Addition("materialized view", f"{s}.{v}") for s, v in zip(schemas, views, strict=True)]
            declared = ((kind.lower(), name.strip("`")) for kind, name in _DECLARED.findall(_TEXTS.sub("''", sql)))
            found += [Addition(kind, name) for kind, name in declared if not name.startswith(OURS)]
            found += [Addition("TTL")] * (" TTL " in _TEXTS.sub("''", engine))
        ours = {*layout.columns.values(), *layout.key, VERSION, SEQ, DELETED}
        others = (name for name in self.types(layout.data) if name not in ours and name not in layout.retired)
        return found + [Addition("column", name) for name in others] + self._access(layout.data)

    def _access(self, data: TableName) -> list[Addition]:
        """Return the grants and row policies that name the data table, if the user may see them."""
        found = []
        for kind, source, shown in (
            (GRANT, "grants", "concat(toString(access_type), ' to ', coalesce(user_name, role_name))"),
            ("row policy", "row_policies", "short_name"),
        ):
            with suppress(Refused):
                sql = f"SELECT DISTINCT {shown} FROM system.{source} WHERE {_is(data, 'table')}"
                found += [Addition(kind, name) for (name,) in self._client.rows(sql)]
        return found

    def has_database(self, schema: str) -> bool:
        """Whether the database exists. Raise Refused if tables cannot be kept right in it, or in a new one."""
        options, name = self._client.options, placed(TableName(schema, "")).schema
        found = self._client.rows(f"SELECT engine FROM system.databases WHERE name = {literal(name)}")
        engine, apply = found[0][0] if found else "Atomic", "then run: tailrace apply FILE"
        if engine not in ("Atomic", "Replicated", "Shared"):
            cause = f"the database {name} has the engine {engine}, which cannot exchange tables"
            raise Refused("target", cause, f"choose an Atomic one by a `rename` rule, {apply}")
        if engine != "Atomic" and (options.cluster or options.replica_path or not options.replicated):
            cause = f"the database {name} has the engine {engine}, which replicates definitions by itself, but not rows"
            raise Refused("pipeline file", cause, f"set `replicated: true`, and no cluster or replica_path, {apply}")
        if engine == "Atomic" and options.replicated and not (options.cluster or options.replica_path):
            cause = f"the database {name} is not Replicated, so its tables would have no other replicas"
            raise Refused("pipeline file", cause, f"set the option cluster, {apply}")
        return bool(found)

    def check_cluster(self) -> None:
        """Raise Refused unless every server that the tables are created on will have all their rows."""
        if not (cluster := self._client.options.cluster):
            return
        sql = f"SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = {literal(cluster)}"
        if not (shards := self._client.rows(sql)[0][0]):
            raise Refused("pipeline file", f"the server has no cluster {cluster}", "name one from system.clusters")
        if shards > 1:
            cause = f"the cluster {cluster} has {shards} shards, and only one of them would get the rows"
            raise Refused("pipeline file", cause, "define a cluster of one shard's replicas, and name that one")


def _is(name: TableName, column: str) -> str:
    schema, table = map(literal, placed(name))
    return f"database = {schema} AND {column} = {table}"

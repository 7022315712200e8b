"""Gives a table its indexes, under the source's names.

The writer's own indexes are renamed, and its unique ones become constraints. Any other is built concurrently before the
pause, under a name of ours, which the writer neither counts as a user's addition nor keeps across a schema change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tailrace.model.table import BINARY, TEXTUAL, Index, TableName
from tailrace_writers.api.standby import Statements
from tailrace_writers.sql.tables import OURS, cut, digest, parts_of, with_digest
from tailrace_writers.standby.catalog import Catalog, StoredIndex
from tailrace_writers.standby.keys import WantedIndex, wanted_indexes
from tailrace_writers.standby.tables import PairedTable, Unmakeable
from tailrace_writers.targets.postgresql.names import MAX_BYTES, literal, qualified, quoted, table_name
from tailrace_writers.targets.postgresql.schema.indexes import btrees, digested
from tailrace_writers.targets.postgresql.standby.catalog import RELATION
from tailrace_writers.targets.postgresql.standby.from_mysql.collations import Collations, ignores_case, pads

SECOND = f"{OURS}_unique_"  # begins the name of an index that is stricter than the unique constraint beside it
_EARLY = f"{OURS}_promote_"

# A migration that drops a unique constraint knows nothing of its second index, which would go on refusing rows.
_DROP_SECOND_INDEXES = f"""
DECLARE name text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_event_trigger_dropped_objects()
        WHERE schema_name = {{schema}} AND object_type IN ('table constraint', 'index')) THEN RETURN; END IF;
    FOREACH name IN ARRAY ARRAY(
        WITH found AS (
            SELECT indexrelid, indrelid, relowner, starts_with(relname, '{SECOND}') AS is_second, ARRAY(
                SELECT number FROM unnest(indkey::int2[]) number WHERE number > 0
                UNION SELECT refobjsubid FROM pg_depend
                WHERE (classid, objid, refobjid) = ('pg_class'::regclass, indexrelid, indrelid) AND refobjsubid > 0
                ORDER BY 1) AS numbers
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_namespace n ON n.oid = relnamespace
            WHERE indisunique AND nspname = {{schema}})
        SELECT indexrelid::regclass::text FROM found one WHERE is_second AND pg_has_role(relowner, 'USAGE')
        AND NOT EXISTS (SELECT FROM found WHERE NOT is_second AND (indrelid, numbers) = (one.indrelid, one.numbers)))
    LOOP
        EXECUTE 'DROP INDEX IF EXISTS ' || name;
    END LOOP;
END"""


def cleanup_trigger(schema: str) -> tuple[TableName, list[str]]:
    """Return the name and the SQL of an event trigger that drops a second index along with its constraint."""
    name = TableName(schema, f"{OURS}_drop_second_indexes_{digest(schema)}")
    body = literal(_DROP_SECOND_INDEXES.replace("{schema}", literal(schema)))
    return name, [
        f"CREATE OR REPLACE FUNCTION {qualified(name)}() RETURNS event_trigger LANGUAGE plpgsql"
        f" SET search_path = pg_catalog, pg_temp AS {body}",
        f"CREATE EVENT TRIGGER {name.table} ON sql_drop EXECUTE FUNCTION {qualified(name)}()",
    ]


class Indexes:
    """Plans the indexes of one promotion. Each stored index serves one of the source's at most."""

    def __init__(self, tables: Iterable[PairedTable], catalog: Catalog) -> None:
        self._catalog = catalog
        self._uses = Counter(
            TableName(table.stored_name.schema, own_name(table, index))
            for table in tables
            if not table.stored.adopted
            for index in wanted_indexes(table)
        )
        self._taken: set[tuple[TableName, str]] = set()

    def name(self, table: PairedTable, index: WantedIndex) -> str:
        """Return the source's name if it is free. In MySQL it belongs to a table, and here to a schema."""
        schema, own = table.stored_name.schema, own_name(table, index)
        spare = table_name(f"{table.name.table}_{index.name}_{'key' if index.unique else 'idx'}")
        names = (own, spare, with_digest(f"{spare}_{index.name}", MAX_BYTES))
        stored = {name for name, each in table.stored.indexes.items() if each.valid and each.unique >= index.unique}
        if present := next((name for name in names if name in stored), None):
            return present
        free = (name for name in names if (RELATION, TableName(schema, name)) not in self._catalog.objects)
        return next((name for name in free if self._uses[TableName(schema, name)] <= (name == own)), names[-1])

    def on_columns(self, table: PairedTable, index: WantedIndex, parts: Index) -> Statements:
        if parts.kind in ("fulltext", "spatial"):
            raise Unmakeable(f"PostgreSQL has no {parts.kind.upper()} index that MySQL's queries could use")
        name = self.name(table, index)
        if name in table.stored.indexes:
            return Statements()
        columns = tuple(table.need(table.source.column(id), masked=True).name for id in parts.columns)
        descending = tuple(part.descending and not index.constraint for part in parts.parts)
        is_key = parts is table.wanted.target.key_index
        ours = [each for each in self._writers(table) if each.reads == set(columns) and each.primary <= is_key]
        exact = [each for each in ours if (each.columns, each.descending) == (columns, descending)]
        shortened = [each for each in ours if not all(each.columns)]
        # A constraint takes whole values, and those of an index on their first characters may be of any length.
        as_it_is = not index.unique or any(part.prefix for part in parts.parts)
        for stored in (*exact, *(shortened if as_it_is else ())):
            if stored.unique == index.unique:
                self._taken.add((table.name, stored.name))
                return Statements(
                    during=[
                        _named(table, replace(index, constraint=index.constraint and all(stored.columns)), stored, name)
                    ]
                )
        listed = ", ".join(quoted(column) + " DESC" * down for column, down in zip(columns, descending, strict=True))
        statements = self.built(table, index, name, f"({listed})", primary=parts.kind == "primary" and is_key)
        replaced = next((each for each in ours if each.columns == columns or each in shortened), None)
        if not replaced or replaced.constraint or replaced.unique > index.unique:
            return statements
        self._taken.add((table.name, replaced.name))
        return replace(statements, during=[*statements.during, f"DROP INDEX {_beside(table, replaced.name)}"])

    def _writers(self, table: PairedTable) -> list[StoredIndex]:
        return [
            index
            for name, index in table.stored.indexes.items()
            if name.startswith(OURS) and not name.startswith((_EARLY, SECOND)) and (table.name, name) not in self._taken
        ]

    def built(
        self, table: PairedTable, index: WantedIndex, name: str, definition: str, *, primary: bool = False
    ) -> Statements:
        """Build an index before the pause, unless an earlier run has, and name it during the pause."""
        early = StoredIndex(f"{_EARLY}{digest(*table.name)}_{digest(name, index.unique, definition)}", ())
        self._taken.add((table.name, early.name))
        drop = f"DROP INDEX CONCURRENTLY IF EXISTS {_beside(table, early.name)}"
        create = (
            f"CREATE {'UNIQUE ' * index.unique}INDEX CONCURRENTLY {early.name} ON {qualified(table.name)} {definition}"
        )
        found = table.stored.indexes.get(early.name)
        before = [] if found and found.valid else [drop, create] if found else [create]
        primary = primary and not any(each.primary for each in table.stored.indexes.values())
        return Statements(before, [_named(table, index, early, name, primary=primary)], undo=[drop])

    def second(self, table: PairedTable, index: WantedIndex, parts: Index, collations: Collations) -> Statements:
        """Refuse what the source's unique index does, and the constraint does not: another case, or the same prefix."""
        name = table_name(SECOND + self.name(table, index))
        if name in table.stored.indexes:
            return Statements()
        target, keys = table.wanted.target, []
        btree = next((each for each in btrees(target) if each.label == parts.name), None)
        long = {part.column.id for part in btree.parts if part.shortened} if btree else set()
        for id, part in parts_of(parts):
            column = table.source.column(id)
            key = quoted(table.need(column, masked=True).name)
            if _is_loose(table, id, part.prefix):
                key = f"substr({key}, 1, {part.prefix})" if part.prefix else key
                if column.type.kind in TEXTUAL:
                    key = collations.key(key, column.type.collation, bytewise=id in long and not part.prefix)
            keys.append(f"({digested(column).replace('{}', key) if id in long and not part.prefix else key})")
        return self.built(table, WantedIndex(name, unique=True), name, f"({', '.join(keys)})")

    def leftovers(self, table: PairedTable) -> Iterator[tuple[str, Statements]]:
        """Yield the indexes that an earlier run built for something that the source no longer has."""
        for name in table.stored.indexes:
            if name.startswith(_EARLY) and (table.name, name) not in self._taken:
                yield name, Statements(before=[f"DROP INDEX CONCURRENTLY {_beside(table, name)}"])


def needs_second(table: PairedTable, parts: Index) -> bool:
    return (
        table.dialect == "mysql" and parts.unique and any(_is_loose(table, id, p.prefix) for id, p in parts_of(parts))
    )


def _is_loose(table: PairedTable, id: int, prefix: int) -> bool:
    """Whether the source finds values of the column equal that the target tells apart."""
    column = table.source.column(id)
    stored = table.place(column)
    if not stored or id in table.wanted.hidden or stored.type not in ("text", "varchar", "bytea") or column.type.labels:
        return False
    if column.type.kind not in TEXTUAL:
        return column.type.kind in BINARY and bool(prefix)
    collation = column.type.collation
    return bool(prefix) or (not stored.ignores_case if ignores_case(collation) else pads(collation))


def own_name(table: PairedTable, index: WantedIndex) -> str:
    """Return the source's name, cut as the server cuts it in a later migration's statement."""
    is_unnamed = (table.dialect, index.name) == ("mysql", "PRIMARY")
    return table_name(f"{table.name.table}_pkey") if is_unnamed else cut(index.name, MAX_BYTES)


def _beside(table: PairedTable, name: str) -> str:
    return qualified(TableName(table.name.schema, name))


def _named(table: PairedTable, index: WantedIndex, stored: StoredIndex, name: str, *, primary: bool = False) -> str:
    if stored.constraint or not (index.constraint or primary):
        return f"ALTER INDEX {_beside(table, stored.name)} RENAME TO {quoted(name)}"
    constraint = f"{quoted(name)} {'PRIMARY KEY' if primary else 'UNIQUE'} USING INDEX {quoted(stored.name)}"
    return f"ALTER TABLE {qualified(table.name)} ADD CONSTRAINT {constraint} {index.deferral}".rstrip()

"""Builds CREATE TABLE and ALTER TABLE, for tables that `types.promoted` has mapped to the server's types."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from tailrace.errors import Refused
from tailrace.model.table import BINARY, TEXTUAL, Column, Index, Kind, Table, TableName, Type
from tailrace.model.table_diff import Changes
from tailrace_writers.sql.tables import OURS, digest, parts_of
from tailrace_writers.targets.mysql.dialect import Dialect
from tailrace_writers.targets.mysql.names import literal, qualified, quoted
from tailrace_writers.targets.mysql.schema.types import LOB_SIZES, LOBS

INTEGERS = {1: "tinyint", 2: "smallint", 3: "mediumint", 4: "int", 8: "bigint"}
_INDEX_WORDS = {"unique": "UNIQUE KEY", "plain": "KEY", "fulltext": "FULLTEXT KEY", "spatial": "SPATIAL KEY"}


def has_primary_key(table: Table) -> bool:
    return any(index.kind == "primary" for index in table.indexes)


def create_statement(name: TableName, table: Table, stamp: str, dialect: Dialect) -> str:
    parts = [column_sql(column, dialect) for column in table.columns]
    parts += [index_sql(index, table, dialect) for index in table.indexes]
    return (
        f"CREATE TABLE {qualified(name)} ({', '.join(parts)}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC"
        f" COLLATE={table.collation or 'utf8mb4_bin'} COMMENT={literal(stamp)}"
    )


def alter_statements(
    name: TableName, old: Table, new: Table, stamp: str, dialect: Dialect, present: Collection[str]
) -> list[str]:
    """Return the ALTERs.

    The first changes the rows and carries the stamp, and a second sets defaults that differ from the fill.

    `present` are the names of the table's indexes, in lower case: users add their own, and may drop ours.
    """
    changes = Changes.between(old, new)
    before = {now.id: was for was, now in changes.kept}
    clauses = [f"DROP COLUMN {quoted(column.name)}" for column in changes.dropped]
    defaults, reordered = [], changes.reordered and not dialect.tidb  # TiDB cannot name a column twice
    for place, column in enumerate(new.columns):
        where = f" AFTER {quoted(new.columns[place - 1].name)}" if place else " FIRST"
        sql = column_sql(column, dialect)
        if was := before.get(column.id):
            if reordered or sql != column_sql(was, dialect):
                clauses.append(f"CHANGE COLUMN {quoted(was.name)} {sql}{where if reordered else ''}")
        else:
            filling = column_sql(_filling(column, dialect), dialect)
            clauses.append(f"ADD COLUMN {filling}{'' if dialect.tidb else where}")
            if filling != sql:
                defaults.append(f"MODIFY COLUMN {sql}")
    clauses += index_clauses(old, new, dialect, set(present))
    if new.collation and new.collation != old.collation:
        clauses.append(f"DEFAULT COLLATE={new.collation}")
    clauses.append(f"COMMENT={literal(stamp)}")
    return [f"ALTER TABLE {qualified(name)} {', '.join(part)}" for part in (clauses, defaults) if part]


def adopted_alter_statements(
    name: TableName,
    old: Table,
    new: Table,
    stamp: str,
    dialect: Dialect,
    present: Collection[str],
    fitting: Mapping[int, str],
) -> list[str]:
    """Return the ALTERs for an adopted table, in which no column moves.

    `fitting` has the SQL, without names, of the columns that can stay as they are.
    """
    changes = Changes.between(old, new)
    clauses = [f"DROP COLUMN {quoted(column.name)}" for column in changes.dropped]
    for was, now in changes.kept:
        if now.id not in fitting:
            clauses.append(f"CHANGE COLUMN {quoted(was.name)} {column_sql(now, dialect)}")
        elif was.name != now.name:
            clauses.append(f"CHANGE COLUMN {quoted(was.name)} {quoted(now.name)} {fitting[now.id]}")
    added = [(column_sql(_filling(column, dialect), dialect), column_sql(column, dialect)) for column in changes.added]
    clauses += [f"ADD COLUMN {filling}" for filling, _ in added]
    clauses += [*index_clauses(old, new, dialect, set(present)), f"COMMENT={literal(stamp)}"]
    defaults = [f"MODIFY COLUMN {sql}" for filling, sql in added if filling != sql]
    return [f"ALTER TABLE {qualified(name)} {', '.join(part)}" for part in (clauses, defaults) if part]


def spare_name(index: Index) -> str:
    """Return the name that our index gets if a user's has taken its own."""
    return f"{OURS}_{digest(index.name.lower())}"


def index_clauses(old: Table, new: Table, dialect: Dialect, present: set[str]) -> list[str]:
    clauses = []
    for index in old.indexes:
        if index not in new.indexes:
            name = spare_name(index) if spare_name(index) in present else _name(index)
            if name.lower() in present:
                present.remove(name.lower())
                clauses.append(f"DROP INDEX {quoted(name)}")
    for index in new.indexes:
        if index not in old.indexes:
            if _name(index).lower() in present:
                index = replace(index, name=spare_name(index), kind="unique" if index.unique else index.kind)
            clauses.append(f"ADD {index_sql(index, new, dialect)}")
    return clauses


def _name(index: Index) -> str:
    return "PRIMARY" if index.kind == "primary" else index.name


def _filling(column: Column, dialect: Dialect) -> Column:
    """Return the column with a default that gives existing rows what they got in the source."""
    kind = column.type.kind
    implicit = kind in LOBS and not column.nullable and column.fill == ("null" if kind is Kind.JSON else "")
    if kind in LOBS and column.fill is not None and not implicit and not _has_lob_defaults(dialect):
        raise Refused(
            "target",
            f"this server cannot give existing rows the default of column {column.name}",
            "run: tailrace recopy FILE TABLE --target TARGET",
        )
    return replace(column, default=None if implicit else column.fill, default_now=False)


def _has_lob_defaults(dialect: Dialect) -> bool:
    return dialect.since((8, 0, 13), (10, 2))


def index_sql(index: Index, table: Table, dialect: Dialect) -> str:
    parts = ", ".join(
        quoted(table.column(id).name) + (f"({part.prefix})" if part.prefix else "") + " DESC" * part.descending
        for id, part in parts_of(index)
    )
    if index.kind == "primary":
        return f"PRIMARY KEY ({parts})"
    hidden = index.invisible and dialect.since((8,))
    return f"{_INDEX_WORDS[index.kind]} {quoted(index.name)} ({parts})" + " INVISIBLE" * hidden


def column_sql(column: Column, dialect: Dialect) -> str:
    type = column.type
    now = f"CURRENT_TIMESTAMP({type.scale})"
    words = [quoted(column.name), type_sql(type), "NULL" if column.nullable else "NOT NULL"]
    if column.default_now:
        words.append(f"DEFAULT {now}")
    elif column.default is not None and (type.kind not in LOBS or _has_lob_defaults(dialect)):
        words.append(f"DEFAULT {constant_sql(column.default, type)}")
    elif type.kind is Kind.TIMESTAMP and not column.nullable and not dialect.since((5, 7), (10, 10)):
        words.append("DEFAULT 0")  # otherwise the server adds ON UPDATE
    if column.on_update_now:
        words.append(f"ON UPDATE {now}")
    if column.auto_increment:
        words.append("AUTO_INCREMENT")
    if column.invisible and dialect.since((8, 0, 23), (10, 3)):
        needs_default = dialect.mariadb and not column.nullable and not column.auto_increment
        if not needs_default or column.default is not None:
            words.append("INVISIBLE")
    if column.comment:
        words.append("COMMENT " + literal(re.sub("[\U00010000-\U0010ffff]", "?", column.comment)))  # kept as utf8mb3
    return " ".join(words)


def constant_sql(text: str, type: Type) -> str:
    if type.kind is Kind.BIT or type.kind is Kind.YEAR:
        return str(int(text or "0", 16 if type.kind is Kind.BIT else 10))
    if type.kind in BINARY:
        constant = f"x'{bytes.fromhex(text).hex()}'"
        return f"({constant})" if type.kind in LOBS or type.kind is Kind.VECTOR else constant
    if type.kind in LOBS:  # an expression is stored as text, and only hex survives that on every server
        return f"(CONVERT(x'{text.encode().hex()}' USING utf8mb4))"
    return literal(text)


def type_sql(type: Type) -> str:
    kind, signs = type.kind, " unsigned" * type.unsigned + " zerofill" * type.zerofill
    collation = f" COLLATE {type.collation}" if kind in TEXTUAL else ""
    match kind:
        case Kind.INTEGER:
            return INTEGERS[type.size] + (f"({type.width})" if type.width else "") + signs
        case Kind.DECIMAL | Kind.FLOAT | Kind.DOUBLE:
            return kind + (f"({type.size},{type.scale})" if type.size else "") + signs
        case Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            return f"{kind}({type.scale})"
        case Kind.TEXT | Kind.BLOB:
            return next((word for word, size in LOB_SIZES.items() if type.size <= size), "long") + kind + collation
        case Kind.ENUM | Kind.SET:
            return f"{kind}({', '.join(map(literal, type.labels))}){collation}"
        case Kind.GEOMETRY:
            shape = "geometrycollection" if type.subtype == "geomcollection" else type.subtype or "geometry"
            return shape + ("" if type.srid is None else f" SRID {type.srid}")
        case Kind.YEAR | Kind.DATE | Kind.JSON:
            return kind
    return type.subtype if type.subtype and kind is Kind.BINARY else f"{kind}({type.size}){collation}"

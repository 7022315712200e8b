"""Reads the definitions of tables from a server's catalog."""

import re
from dataclasses import replace
from typing import NamedTuple

from tailrace.model.table import BINARY, POSTGRESQL_ENGINE, TEXTUAL, Column, Kind, Table, TableName, Type
from tailrace.model.table_diff import Changes
from tailrace_writers.sql.tables import described
from tailrace_writers.sql.type_fit import holds
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.dialect import Dialect, charset_of, pads, width_of
from tailrace_writers.targets.mysql.names import fitted, qualified, quoted
from tailrace_writers.targets.mysql.schema.definitions import INTEGERS, type_sql

_INTEGER_SIZES = {word: size for size, word in INTEGERS.items()}
_NAME = r"`((?:[^`]|``)*)`"
_LABEL = r"'((?:[^'\\]|''|\\.)*)'"

_TIDB_ESCAPES = str.maketrans({"\0": r"\0", "'": "''", "\n": r"\n", "\r": r"\r"})


def index_names(connection: Connection, name: TableName) -> set[str]:
    return {row[2].lower() for row in connection.rows(f"SHOW INDEX FROM {qualified(name)}")}


def create_statement(connection: Connection, name: TableName) -> str:
    return connection.rows(f"SHOW CREATE TABLE {qualified(name)}")[0][1]


def definitions(connection: Connection, name: TableName) -> tuple[dict[str, str], dict[str, str]]:
    """Return the SQL of each column and of each secondary index, by its name in lower case."""
    return parts_in(create_statement(connection, name))


def parts_in(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return what `definitions` does, from a CREATE TABLE that the server has printed."""

    def lines(lead: str) -> dict[str, str]:
        found = re.findall(rf"^  ({lead}{_NAME} .*?),?$", text, re.MULTILINE)
        return {part.replace("``", "`").lower(): line for line, part in found}

    return lines(""), lines(r"(?:[A-Z]+ )?KEY ")


class StoredColumn(NamedTuple):
    name: str
    type: str
    collation: str
    nullable: bool
    extra: str

    @property
    def generated(self) -> bool:
        return bool(re.search("(VIRTUAL|STORED) GENERATED", self.extra))


def stored_columns(connection: Connection, name: TableName) -> dict[str, StoredColumn]:
    """Return the table's columns, by their names in lower case."""
    rows = connection.rows(f"SHOW FULL COLUMNS FROM {qualified(name)}")
    return {row[0].lower(): StoredColumn(row[0], row[1], row[2], row[3] == "YES", row[6]) for row in rows}


def describe(connection: Connection, name: TableName) -> Table:
    columns, unique = [], dict[str, list[str]]()
    for row in connection.raw_rows(f"SHOW FULL COLUMNS FROM {qualified(name)}"):
        column, type_text, collation, nullable, _, default, extra = ((each or b"").decode() for each in row[:7])
        type = parsed_type(type_text, collation, Type(Kind.TEXT, charset=charset_of(collation)))
        filled = extra.replace("INVISIBLE", "").strip() or default.lower().startswith("current_timestamp")
        constant = None if filled or row[5] is None or type.kind in BINARY | {Kind.BIT} else default
        generated, comment = "by the target" * bool(filled), (row[8] or b"").decode()
        columns.append(Column(0, column, type, nullable == "YES", constant, generated=generated, comment=comment))
    for _, repeats, index, _, column, *_ in connection.rows(f"SHOW INDEX FROM {qualified(name)}"):
        if repeats == "0":
            unique.setdefault(index, []).append(column)
    return described(name, columns, [(index, index == "PRIMARY", parts) for index, parts in unique.items()])


def fitting(connection: Connection, name: TableName, old: Table, new: Table) -> dict[int, str]:
    """Return the SQL, without names, of the columns that can hold their new values unchanged.

    Both tables are promoted.
    """
    columns, (sql, _) = stored_columns(connection, name), definitions(connection, name)
    found = {}
    for was, now in Changes.between(old, new).kept:
        have = columns.get(fitted(was.name).lower())
        if have and (have.nullable or not now.nullable):
            needs = (was.type, was.id in old.key) != (now.type, now.id in new.key)
            if not needs or holds_values(parsed_type(have.type, have.collation, now.type), now, now.id in new.key):
                found[now.id] = sql[have.name.lower()].removeprefix(f"{quoted(have.name)} ")
    return found


def with_own_traits(connection: Connection, name: TableName, old: Table, new: Table) -> Table:
    """Return `new` with what an adopted table's columns keep when they are widened: collation, default and comment."""
    own, columns = describe(connection, name), {column.id: column for column in new.columns}
    for was, now in Changes.between(old, new).retyped:
        if (have := own.find(fitted(was.name))) is None:
            continue
        type, is_text = now.type, {have.type.kind, now.type.kind} <= TEXTUAL
        if is_text and new.engine == POSTGRESQL_ENGINE and have.type.charset == type.charset and now.id not in new.key:
            type = replace(type, collation=have.type.collation)
        default = have.default if now.default is None and have.type.kind is type.kind else now.default
        columns[now.id] = replace(now, type=type, default=default, comment=now.comment or have.comment)
    return replace(new, columns=tuple(columns.values()))


def fits(have: StoredColumn, column: Column, in_key: bool, dialect: Dialect) -> bool:
    """Whether the stored column has the type that we would give it, or another that holds every value."""
    need = column.type
    if need.kind is Kind.JSON and dialect.mariadb:  # there, JSON is another name for this
        return (have.type, charset_of(have.collation)) == ("longtext", "utf8mb4")
    if dialect.tidb and need.labels and (have.type, have.collation) == (_as_tidb_shows(need), need.collation):
        return True
    found = parsed_type(have.type.replace("geomcollection", "geometrycollection"), have.collation, need)
    if holds_values(found, column, in_key):
        return True
    ours = type_sql(replace(need, srid=None)).removesuffix(f" COLLATE {need.collation}")
    return found == parsed_type(ours, need.collation * (need.kind in TEXTUAL), need)


def _as_tidb_shows(type: Type) -> str:
    """Spell an ENUM or a SET. TiDB does not escape a backslash, so its spelling cannot be parsed back."""
    labels = (f"'{label.translate(_TIDB_ESCAPES)}'" for label in type.labels)
    return f"{type.kind}({','.join(labels)})"


def holds_values(have: Type, column: Column, in_key: bool) -> bool:
    need = column.type
    if need.kind in TEXTUAL:
        exact = have.collation.endswith("_bin") and (pads(need.collation) or not pads(have.collation))
        if have.charset not in (need.charset, "utf8mb4") or (in_key and have.collation != need.collation and not exact):
            return False
    if have.kind in (Kind.ENUM, Kind.SET):  # the catalog shows what utf8mb3 lacks as `?`
        shown = [re.sub("[\U00010000-\U0010ffff]", "?", label) for label in need.labels]
        return have.kind is need.kind and [label for label in have.labels if label in shown] == shown
    if have.kind is Kind.GEOMETRY or have.subtype:
        return have.kind is need.kind and have.subtype in ("geometry", need.subtype)
    return holds(have, need)


def parsed_type(type_text: str, collation: str, need: Type) -> Type:
    """Parse a catalog's type, with a TEXT's size counted in the characters of `need`."""
    word = re.split(r"\W", type_text)[0]
    size, scale, *_ = [*map(int, re.findall(r"\d+", type_text.partition("(")[2])), 0, 0]
    type = Type(Kind.GEOMETRY, unsigned="unsigned" in type_text, charset=charset_of(collation), collation=collation)
    if word in _INTEGER_SIZES:
        return replace(type, kind=Kind.INTEGER, size=_INTEGER_SIZES[word])
    if word in ("enum", "set"):
        labels = (re.sub(r"''|\\(.)", _unescaped, label) for label in re.findall(_LABEL, type_text))
        return replace(type, kind=Kind(word), labels=tuple(labels))
    if word.endswith(("text", "blob")):
        size = 2 ** {"tiny": 8, "": 16, "medium": 24, "long": 32}[word[:-4]] - 1
        if (
            word.endswith("text")
            and word != "longtext"
            and (need.kind is not Kind.TEXT or need.charset != type.charset)
        ):
            size //= width_of(type.charset)
        return replace(type, kind=Kind(word[-4:]), size=size)
    if word in ("datetime", "timestamp", "time"):
        return replace(type, kind=Kind(word), scale=size)
    if word in ("uuid", "inet4", "inet6"):
        return replace(type, kind=Kind.BINARY, subtype=word)
    if word != "geometry" and word in set(Kind):
        return replace(type, kind=Kind(word), size=size, scale=scale)
    return replace(type, subtype=word)


def _unescaped(found: re.Match[str]) -> str:
    return {"0": "\0", "n": "\n", "r": "\r"}.get(found[1], found[1]) if found[1] else "'"

"""The database-neutral model of a table. It is stored in the schema history, so a new field needs a default."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple


class TableName(NamedTuple):
    schema: str
    table: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}"


UNREADABLE = TableName("_tailrace", "unreadable")  # stands for the table of a feed's message that names none
FEED_ENGINE = "feed"  # of a table whose changes may be sparse or unreadable
POSTGRESQL_ENGINE = "postgresql"  # of a table that is read from PostgreSQL itself


class Kind(StrEnum):
    """What `Type.size` and `Type.scale` mean is noted beside each kind."""

    INTEGER = "integer"  # size: bytes (1, 2, 3, 4 or 8)
    BOOLEAN = "boolean"  # never from MySQL, whose BOOLEAN is a TINYINT
    DECIMAL = "decimal"  # size: digits; scale: digits after the point
    NUMBER = "number"  # a decimal of any precision and scale; never from MySQL
    FLOAT = "float"  # size and scale: the M and D of FLOAT(M,D), or 0
    DOUBLE = "double"  # likewise
    BIT = "bit"  # size: bits
    YEAR = "year"
    DATE = "date"
    DATETIME = "datetime"  # scale: digits of a second
    TIMESTAMP = "timestamp"  # likewise; an instant
    TIME = "time"  # likewise; a signed span
    CHAR = "char"  # size: characters
    VARCHAR = "varchar"  # size: characters
    TEXT = "text"  # size: most bytes
    BINARY = "binary"  # size: bytes
    VARBINARY = "varbinary"  # size: bytes
    BLOB = "blob"  # size: most bytes
    ENUM = "enum"
    SET = "set"
    JSON = "json"
    GEOMETRY = "geometry"  # MySQL's bytes: a little-endian SRID, then WKB
    VECTOR = "vector"  # size: dimensions; little-endian floats


UUID_TEXT = "uuid text"  # the subtype of a target's text that spells a UUID, in letters of either case
ANY_YEAR = "any year"  # the subtype of a TIMESTAMP that is not bound to MySQL's years, 1970 to 2038

TEXTUAL = frozenset({Kind.CHAR, Kind.VARCHAR, Kind.TEXT, Kind.ENUM, Kind.SET})
BINARY = frozenset({Kind.BINARY, Kind.VARBINARY, Kind.BLOB, Kind.GEOMETRY, Kind.VECTOR})
DATES = frozenset({Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP})


@dataclass(frozen=True)
class Type:
    kind: Kind
    size: int = 0
    scale: int = 0
    unsigned: bool = False
    charset: str = ""  # MySQL's names, set for every textual kind; "utf8" is spelled "utf8mb3"
    collation: str = ""
    labels: tuple[str, ...] = ()
    subtype: str = ""  # "point" and the like; MariaDB's "uuid", "inet4" and "inet6", which are BINARY
    srid: int | None = None
    width: int = 0  # an integer's display width, where the source keeps one
    zerofill: bool = False
    native: str = ""  # from a PostgreSQL source: the built-in type that holds the values, as that server prints it


@dataclass(frozen=True)
class Column:
    """`default` and `fill` are constants: hex for BIT and binary kinds, UTC for TIMESTAMP, else MySQL's text."""

    id: int  # survives renames, moves and retypes; never used again within a table
    name: str
    type: Type
    nullable: bool = True
    default: str | None = None
    default_now: bool = False
    on_update_now: bool = False
    auto_increment: bool = False
    invisible: bool = False
    generated: str = ""  # the source's expression; targets store the values in a plain column
    comment: str = ""
    fill: str | None = None  # what the rows that existed got when this column was added
    default_reads: tuple[str, ...] = ()  # the columns that its default expression names, in lower case


@dataclass(frozen=True)
class IndexPart:
    column: int | None  # None: an expression
    prefix: int = 0
    descending: bool = False


@dataclass(frozen=True)
class Index:
    name: str
    parts: tuple[IndexPart, ...]
    kind: Literal["primary", "unique", "plain", "fulltext", "spatial"] = "plain"
    invisible: bool = False
    implicit: bool = field(default=False, compare=False)  # made for a foreign key; it goes when another can serve

    @property
    def unique(self) -> bool:
        return self.kind in ("primary", "unique")

    @property
    def columns(self) -> tuple[int, ...]:
        """Return the column ids, or none if any part is an expression: targets do not get such an index."""
        ids = tuple(part.column for part in self.parts if part.column is not None)
        return ids if len(ids) == len(self.parts) else ()


Action = Literal["restrict", "cascade", "set null"]


@dataclass(frozen=True)
class ForeignKey:
    name: str
    columns: tuple[int, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    on_delete: Action = "restrict"
    on_update: Action = "restrict"

    @property
    def cascades(self) -> bool:
        return self.on_delete != "restrict" or self.on_update != "restrict"


@dataclass(frozen=True)
class Table:
    name: TableName
    columns: tuple[Column, ...]
    key: tuple[int, ...] = ()  # column ids: the primary key, else the narrowest NOT NULL unique index, else none
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    charset: str = ""
    collation: str = ""
    engine: str = "innodb"
    last_column_id: int = 0
    upstream: tuple[str, ...] = ()  # if a pipeline writes it: the hops that its rows came by, from its comment
    database: str = ""  # if the source has databases above its schemas

    @cached_property
    def positions(self) -> dict[int, int]:
        """Return each column's place in a row, by its id."""
        return {column.id: position for position, column in enumerate(self.columns)}

    def column(self, column_id: int) -> Column:
        return self.columns[self.positions[column_id]]

    def find(self, name: str) -> Column | None:
        """Return the column of that name, or else one whose name differs only in case."""
        alike = [column for column in self.columns if column.name.lower() == name.lower()]
        return min(alike, key=lambda column: column.name != name, default=None)

    @cached_property
    def may_be_sparse(self) -> bool:
        """Whether a published update may leave out unchanged columns, which a writer takes from the stored row."""
        if self.engine == POSTGRESQL_ENGINE:  # which leaves out values that are stored out of line
            return any(column.type.kind in {*TEXTUAL, *BINARY, Kind.NUMBER} for column in self.columns)
        return self.engine == FEED_ENGINE

    @property
    def deferrable_indexes(self) -> tuple[Index, ...]:
        """Return the indexes that a target can do without during a copy.

        Rows are found by any index if there is no key, or if changes cascade into the table. A counter needs its index.
        """
        if not self.key or any(key.cascades for key in self.foreign_keys):
            return ()
        plain = (index for index in self.indexes if index.kind == "plain" and index.columns)
        return tuple(index for index in plain if not self.column(index.columns[0]).auto_increment)

    @property
    def key_columns(self) -> tuple[Column, ...]:
        return tuple(self.column(column_id) for column_id in self.key)

    @property
    def key_index(self) -> Index | None:
        return next((index for index in self.indexes if index.unique and self.key and index.columns == self.key), None)


ROWS = -1  # in place of a column's id


@dataclass(frozen=True)
class Descent:
    """A column may hold the values of the column `name` of `table`. For ROWS, its table may hold that one's rows."""

    column: int
    table: TableName
    name: str = ""


@dataclass(frozen=True)
class Definition:
    """One version of a table, as its events are encoded."""

    table_id: int  # survives renames
    version: int
    table: Table
    key_schema_id: int = 0
    value_schema_id: int = 0
    source: Table | None = None  # as the source has it, where rules make that different
    lineage: tuple[Descent, ...] = ()  # only from what some rule hides


def backticked(*names: str) -> str:
    """Quote a name as MySQL does. Several names make a qualified one."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def double_quoted(*names: str) -> str:
    """Quote a name as PostgreSQL does. Several names make a qualified one."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)

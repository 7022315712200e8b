"""Maps a source's table to the types that one server has, within its limits. The result is called promoted.

The result depends only on the table and the server, so two versions can be compared to find an ALTER.
"""

from dataclasses import replace

from tailrace.model.table import TEXTUAL, Column, Index, IndexPart, Kind, Table, Type
from tailrace_writers.sql.tables import carried_indexes, parts_of
from tailrace_writers.sql.type_fit import longest
from tailrace_writers.targets.mysql.dialect import Dialect, charset_of, width_of

LOB_SIZES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": 2**32 - 1}
LOBS = frozenset({Kind.TEXT, Kind.BLOB, Kind.JSON, Kind.GEOMETRY})
_STRINGS = frozenset({Kind.CHAR, Kind.VARCHAR, Kind.BINARY, Kind.VARBINARY})
_SPECIAL = ("fulltext", "spatial")
_ROW_BYTES = 65_535
_PAGE_BYTES = 8_126 - 24  # less InnoDB's own fields
_INDEX_BYTES = 3_072
_POINTER_BYTES = 41  # the most that a value which can leave the page keeps in it
_FIXED_BYTES = {Kind.FLOAT: 4, Kind.DOUBLE: 8, Kind.YEAR: 1, Kind.DATE: 3, Kind.ENUM: 2, Kind.SET: 8}
_TEMPORAL_BYTES = {Kind.DATETIME: 5, Kind.TIMESTAMP: 4, Kind.TIME: 3}


def promoted(table: Table, dialect: Dialect) -> Table:
    indexes = [index for index in carried_indexes(table) if not dialect.tidb or index.kind not in _SPECIAL]
    unique = {column for index in indexes if index.unique for column in index.columns}
    types = {column.id: _available(column.type, dialect, column.id in unique) for column in table.columns}
    _narrow_row(types, unique)
    indexes = [_fitted(index, types) for index in indexes]
    # A table has one counter at most, and it would put a number in place of a NULL.
    leading = (table.column(index.columns[0]) for index in indexes)
    counter = next((c.id for c in leading if c.auto_increment and not (c.nullable and c.type.native)), None)
    return replace(
        table,
        columns=tuple(_retyped(column, types[column.id], column.id == counter) for column in table.columns),
        indexes=tuple(indexes),
        collation=dialect.spelling(table.collation) or "",
    )


def _retyped(column: Column, type: Type, counts: bool) -> Column:
    if (type, counts) == (column.type, column.auto_increment):
        return column
    default, fill = column.default, column.fill
    if column.type.kind in TEXTUAL and type.kind not in TEXTUAL:
        default, fill = (text and text.encode().hex() for text in (default, fill))
    return replace(column, type=type, default=default, fill=fill, auto_increment=counts)


def _available(type: Type, dialect: Dialect, unique: bool) -> Type:
    if type.kind in TEXTUAL:
        return _text(type, dialect, unique)
    match type.kind:
        case Kind.BOOLEAN:
            return Type(Kind.INTEGER, 1, width=1)
        case Kind.FLOAT | Kind.DOUBLE:  # with (M,D), the server would round each value a second time
            return replace(type, size=0, scale=0)
        case Kind.TIMESTAMP if type.subtype:  # a feed's instants of any year, which it holds in UTC
            return Type(Kind.DATETIME, scale=type.scale)
        case Kind.NUMBER if type.native and not unique:
            return Type(Kind.TEXT, LOB_SIZES["medium"], charset="ascii", collation="ascii_bin")
        case Kind.NUMBER:  # any DECIMAL would round some values
            return Type(Kind.VARCHAR, 255, charset="ascii", collation="ascii_bin")
        case Kind.DECIMAL if type.size > 65 or type.scale > (38 if dialect.mariadb else 30):
            return Type(Kind.VARCHAR, type.size + 3, charset="ascii", collation="ascii_bin")
        case Kind.JSON if dialect.tidb or not dialect.since((5, 7)):  # TiDB's JSON would round long numbers
            return Type(Kind.TEXT, LOB_SIZES["long"], charset="utf8mb4", collation="utf8mb4_bin")
        case Kind.VECTOR if not dialect.since((9,), (11, 7)):
            return Type(Kind.BLOB, longest(type))
        case Kind.GEOMETRY if dialect.tidb:
            return Type(Kind.BLOB, LOB_SIZES["long"])
        case Kind.GEOMETRY if not dialect.since((8,)):
            return replace(type, srid=None)
        case Kind.BINARY if not dialect.since(None, (10, 10)):
            return replace(type, subtype="")
    return type


def _text(type: Type, dialect: Dialect, unique: bool) -> Type:
    labelled = type.kind in (Kind.ENUM, Kind.SET)
    if labelled and type.collation.endswith("_ci") and len({*map(str.lower, type.labels)}) < len(type.labels):
        type = replace(type, collation=f"{type.charset}_bin")  # strict mode rejects labels that compare equal
    collation = dialect.collation_for(type, unique=unique or labelled)
    if collation is None and (labelled or type.kind is Kind.CHAR):  # their values never end in a space
        collation = "utf8mb4_bin"
    if collation is None:
        return Type(Kind.BLOB, type.size) if type.kind is Kind.TEXT else Type(Kind.VARBINARY, 4 * type.size)
    charset = charset_of(collation)
    size = type.size * 3 if type.kind is Kind.TEXT and not same_charset(charset, type.charset) else type.size
    return replace(type, size=size, charset=charset, collation=collation)


def same_charset(here: str, source: str) -> bool:
    return here == source or (here, source) == ("utf8", "utf8mb3")


def _narrow_row(types: dict[int, Type], unique: set[int]) -> None:
    """Move the widest strings out of the row until it fits."""
    for cost, limit in ((_row_bytes, _ROW_BYTES), (_page_bytes, _PAGE_BYTES)):
        excess = sum(map(cost, types.values())) + len(types) // 8 - limit
        if excess <= 0:
            continue
        strings = [id for id, type in types.items() if type.kind in _STRINGS and not type.subtype]
        for id in sorted(strings, key=lambda id: (id in unique, -cost(types[id]))):
            kind = Kind.TEXT if types[id].kind in TEXTUAL else Kind.BLOB
            lob = replace(types[id], kind=kind, size=_bytes(types[id]))
            if excess > 0 and cost(lob) < cost(types[id]):
                excess -= cost(types[id]) - cost(lob)
                types[id] = lob


def _bytes(type: Type) -> int:
    if type.kind in _TEMPORAL_BYTES:
        return _TEMPORAL_BYTES[type.kind] + (type.scale + 1) // 2
    match type.kind:
        case Kind.DECIMAL:
            return sum((digits * 4 + 8) // 9 for digits in (type.size - type.scale, type.scale))
        case Kind.BIT:
            return (type.size + 7) // 8
        case Kind.ENUM:
            return 1 + (len(type.labels) > 255)
    return _FIXED_BYTES.get(type.kind) or type.size * width_of(type.charset)


def _row_bytes(type: Type) -> int:
    if type.kind in LOBS or type.kind is Kind.VECTOR:
        return 10 + 2 * (type.size == 0 or type.size > LOB_SIZES[""])
    return _bytes(type) + (type.kind in (Kind.VARCHAR, Kind.VARBINARY)) * (1 + (_bytes(type) > 255))


def _page_bytes(type: Type) -> int:
    varies = type.kind in (Kind.VARCHAR, Kind.VARBINARY) or (type.kind is Kind.CHAR and width_of(type.charset) > 1)
    if type.kind in LOBS or type.kind is Kind.VECTOR or (varies and _bytes(type) > 255):
        return _POINTER_BYTES
    return _bytes(type) + varies


def _fitted(index: Index, types: dict[int, Type]) -> Index:
    """Return the index, with prefixes where it is too long.

    Only a primary key stays unique then: a clash is refused, never merged.
    """
    # The writer's own statements need the unique indexes.
    index = replace(index, invisible=index.invisible and not index.unique)
    if index.kind in _SPECIAL:
        searchable = index.kind == "spatial" or all(types[id].kind in TEXTUAL for id in index.columns)
        if searchable:
            return replace(index, parts=tuple(IndexPart(id) for id in index.columns))
        index = replace(index, kind="plain")
    sizes = {
        id: part.prefix * width_of(types[id].charset)
        or (_INDEX_BYTES + 1 if types[id].kind in LOBS else _bytes(types[id]))
        for id, part in parts_of(index)
    }
    if sum(sizes.values()) <= _INDEX_BYTES:
        return index
    long = [id for id, size in sizes.items() if size > _INDEX_BYTES // len(sizes)]
    share = (_INDEX_BYTES - sum(size for id, size in sizes.items() if id not in long)) // len(long)
    parts = tuple(
        replace(part, prefix=min(share, sizes[id], _bytes(types[id]) or share) // width_of(types[id].charset))
        if id in long
        else part
        for id, part in parts_of(index)
    )
    return replace(index, parts=parts, kind="primary" if index.kind == "primary" else "plain")

"""Keys as one comparable Arrow array, and sets of row positions. Keys are kept whole, so no two can collide."""

from array import array
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyroaring import BitMap

_NOTHING, _COLON = pa.scalar(b"", pa.large_binary()), pa.scalar(b":", pa.large_binary())


def encoded(keys: Any) -> Any:
    """Return one value for each row of a table of key columns."""
    if keys.num_columns == 1 and not keys.field(0).nullable and (number := _number(keys.column(0))) is not None:
        return number.combine_chunks()
    parts = [
        _marked(_bytes(values)) if field.nullable else _bytes(values)
        for field, values in zip(keys.schema, keys.columns, strict=True)
    ]
    pieces = [piece for part in parts[:-1] for piece in (_bytes(pc.binary_length(part)), _COLON, part)]
    return (pc.binary_join_element_wise(*pieces, parts[-1], _NOTHING) if pieces else parts[0]).combine_chunks()


def distinguished(keys: Any) -> Any:
    """Return the encoded keys of a table with no key, each with how many equal ones come before it."""
    earlier = pc.subtract(pc.rank(keys, tiebreaker="first"), pc.rank(keys, tiebreaker="min"))
    return pc.binary_join_element_wise(_bytes(earlier), keys, _COLON)


def _marked(values: Any) -> Any:
    """Give NULL a value of its own, which is the only empty one."""
    return pc.binary_join_element_wise(values, _COLON, _NOTHING).fill_null(_NOTHING)


def _number(values: Any) -> Any:
    if pa.types.is_date(values.type):
        values = values.cast(pa.int32())
    return values.cast(pa.int64()) if pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type) else None


def _bytes(values: Any) -> Any:
    if (number := _number(values)) is not None:
        values = number
    return (values if values.type == pa.binary() else values.cast(pa.large_string())).cast(pa.large_binary())


def last_of_each(keys: Any) -> BitMap:
    """Return the position of each key's last occurrence."""
    if len(keys) < 2 or pc.all(pc.less(keys[:-1], keys[1:])).as_py():
        return BitMap(range(len(keys)))
    order = pc.sort_indices(keys)  # it is stable
    ordered = keys.take(order)
    return bitmap(order.filter(pa.concat_arrays([pc.not_equal(ordered[:-1], ordered[1:]), pa.array([True])])))


def search(ordered: Any, wanted: Any) -> Any:
    """Return the places in a sorted array that hold any of the wanted keys."""
    if not len(ordered):
        return pa.array([], pa.int64())
    wanted = wanted.filter(pc.and_(pc.greater_equal(wanted, ordered[0]), pc.less_equal(wanted, ordered[-1])))
    if len(wanted) * 16 > len(ordered):
        return pc.indices_nonzero(pc.is_in(ordered, wanted))
    places, size = pa.repeat(0, len(wanted)), len(ordered)
    while size > 1 and len(wanted):  # a binary search for all keys at once; `size` places are left for each
        half = pa.scalar(size // 2, pa.int64())
        middle = pc.add(places, half)
        places = pc.if_else(pc.less_equal(ordered.take(middle), wanted), middle, places)
        size -= size // 2
    found = []
    while len(wanted):  # it has found the last of equal keys
        equal = pc.equal(ordered.take(places), wanted)
        found.append(places.filter(equal))
        further = pc.and_(equal, pc.greater(places, 0))
        places, wanted = pc.subtract(places.filter(further), 1), wanted.filter(further)
    return pa.concat_arrays(found) if found else places


def bitmap(positions: Any) -> BitMap:
    numbers = array("I")
    for chunk in pa.chunked_array(positions.cast(pa.uint32())).chunks:
        if len(chunk):
            numbers.frombytes(memoryview(chunk.buffers()[1])[4 * chunk.offset : 4 * (chunk.offset + len(chunk))])
    return BitMap(numbers)


def positions_in(positions: BitMap) -> Any:
    return pa.Array.from_buffers(pa.uint32(), len(positions), [None, pa.py_buffer(positions.to_array())])


def take(rows: Any, first: int, positions: BitMap) -> Any:
    """Return those of the rows, which are numbered from `first`, that are at these positions."""
    here = positions & BitMap(range(first, first + len(rows)))
    return rows if len(here) == len(rows) else rows.take(positions_in(here.shift(-first)))

"""The counts and bounds that a manifest records of each file's columns."""

from decimal import Decimal
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyiceberg.manifest import DataFile
from pyiceberg.utils.decimal import decimal_to_bytes
from pyiceberg.utils.truncate import truncate_upper_bound_binary_string, truncate_upper_bound_text_string

from tailrace_writers.targets.iceberg.types import FIELD_ID

TEXT_LENGTH, KEY_LENGTH = 16, 64  # of a bound; only a key's fields are required


def metrics(footer: Any, schema: Any) -> dict[str, Any]:
    """Return a data file's fields from its Parquet footer.

    Floats get no bounds, since Parquet's leave out NaN. Nor does a column whose values were too long for Parquet's.
    """
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    sizes, values, nulls, lower, upper = {}, {}, {}, {}, {}
    for place, field in enumerate(schema):
        id, chunks = int(field.metadata[FIELD_ID]), [group.column(place) for group in groups]
        sizes[id], values[id] = sum(chunk.total_compressed_size for chunk in chunks), footer.num_rows
        found = [chunk.statistics for chunk in chunks]
        if not all(each is not None and each.has_null_count for each in found):
            continue
        nulls[id] = sum(each.null_count for each in found)
        found = [each for each in found if each.num_values]
        if found and all(each.has_min_max for each in found) and not pa.types.is_floating(field.type):
            low, high = _range(field, found)
            if high is not None:
                lower[id], upper[id] = low, high
    return {
        "record_count": footer.num_rows,
        "column_sizes": sizes,
        "value_counts": values,
        "null_value_counts": nulls,
        "lower_bounds": lower,
        "upper_bounds": upper,
        "split_offsets": [g.column(0).dictionary_page_offset or g.column(0).data_page_offset for g in groups],
    }


def _range(field: Any, found: list[Any]) -> tuple[bytes, bytes | None]:
    lows, highs = [each.min_raw for each in found], [each.max_raw for each in found]
    length = TEXT_LENGTH if field.nullable else KEY_LENGTH
    if field.type == pa.binary():
        return min(lows)[:length], truncate_upper_bound_binary_string(max(highs), length)
    if field.type == pa.string():
        try:
            high = truncate_upper_bound_text_string(max(highs).decode(), length)
            return min(lows).decode()[:length].encode(), None if high is None else high.encode()
        except UnicodeError:  # the next character is a surrogate
            return b"", None
    if pa.types.is_decimal(field.type):
        low, high = min(map(_unscaled, lows)), max(map(_unscaled, highs))
        return decimal_to_bytes(Decimal(low)), decimal_to_bytes(Decimal(high))
    width = max(1, field.type.bit_width // 8)
    return int(min(lows)).to_bytes(width, "little", signed=True), int(max(highs)).to_bytes(width, "little", signed=True)


def _unscaled(raw: Any) -> Any:
    return int.from_bytes(raw, "big", signed=True) if isinstance(raw, bytes) else raw


class KeyRange:
    """Tells from a file's bounds that it has none of some keys. This is what spares copies and new keys a search."""

    def __init__(self, keys: Any) -> None:
        self._ranges = []
        for field, values in zip(keys.schema, keys.columns, strict=True):
            if not (pa.types.is_floating(field.type) or values.null_count):
                low, high = (_comparable(each) for each in pc.min_max(values).values())
                self._ranges.append((int(field.metadata[FIELD_ID]), field.type, low, high))

    def overlaps(self, file: DataFile) -> bool:
        lower, upper = file.lower_bounds or {}, file.upper_bounds or {}
        return not any(
            (id in lower and high < _parsed(type, lower[id])) or (id in upper and low > _parsed(type, upper[id]))
            for id, type, low, high in self._ranges
        )


def _comparable(value: Any) -> Any:
    if pa.types.is_decimal(value.type):
        return int(f"{value.as_py():.{value.type.scale}f}".replace(".", ""))
    if pa.types.is_temporal(value.type):
        return value.value
    return value.as_py().encode() if value.type == pa.string() else value.as_py()


def _parsed(type: Any, bound: bytes) -> Any:
    if type in (pa.string(), pa.binary()):
        return bound
    return int.from_bytes(bound, "big" if pa.types.is_decimal(type) else "little", signed=True)

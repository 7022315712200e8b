from collections.abc import Mapping, Sequence

from tailrace.model.table import Table
from tailrace.shaping.converter import Converter
from tailrace.shaping.filters import Filter
from tailrace.shaping.treatments import Treatment

class Unfit(Exception):
    """A value does not fit its column's new type."""

    place: int  # of its column in the source
    event: bytes

class RowShaper:
    """Filters a table's events and rewrites their images. It keeps no state, so threads may share it."""

    def __init__(
        self,
        source: Table,
        filter: Filter | None,
        treatments: Sequence[Treatment],
        secret: bytes,
        converters: Mapping[int, Converter],
        constants: Sequence[bytes],
    ) -> None:
        """`converters` are by column id. `constants` are the Avro of the columns that end each shaped row."""

    def payload(self, payload: bytes, dropped: list[tuple[int, int]] | None = None) -> bytes:
        """With `dropped`, an unfit value outside the key is made absent, and its seq and place are added there."""

from collections.abc import Callable
from typing import Any, TypeVar, final

from tailrace.model.table import Column, Table
from tailrace_writers.kernel.fold import Batch

_Event = TypeVar("_Event", bound=tuple[Any, ...])

@final
class Decoder:
    """Decodes rows as tuples of the values that `tailrace.wire.values` describes, or as dicts if `named`.

    With `avro`, values stay as Avro has them: dates and times are numbers, decimals and bits are bytes. `convert` is
    asked once for each column for a function, if any, to put its ordinary values through. `irregular` gives what stands
    in place of a zero date or a `RawText`. With `key`, these two treat the key alone.

    A NaN in a DECIMAL column raises RefusedRow. With `nan`, it is an ordinary value, and always a `Decimal`.
    """

    def __init__(
        self,
        table: Table,
        *,
        named: bool = False,
        avro: bool = False,
        key: bool = False,
        nan: bool = False,
        convert: Callable[[Column], Callable[[Any], Any] | None] | None = None,
        irregular: Callable[[Column, Any], Any] | None = None,
    ) -> None: ...
    def rows(self, batch: Batch, *, removed: bool, present: bool) -> list[Any]:
        """Return the rows, each as often as its count says."""

    def events(self, batch: Batch, make: type[_Event]) -> list[_Event]:
        """Return all events that were added to the batch, unfolded. `make` has the fields of `api.Event`."""

from collections.abc import Collection, Sequence

from tailrace_capture.kernel.codec import TableCodec

class Binding:
    """How one relation's rows become those of a table.

    `places` has the place in the table's rows of each column of the stream. `identity` has the places that an old row
    fills, and `required` those that cannot be NULL. A column that the stream lacks is absent.
    """

    def __init__(
        self, codec: TableCodec, places: Sequence[int], identity: Collection[int], required: Collection[int]
    ) -> None: ...

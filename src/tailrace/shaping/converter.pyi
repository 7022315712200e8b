from typing import final

from tailrace.model.table import Type
from tailrace.shaping.conversions import Plan

@final
class Converter:
    def __init__(self, old: Type, new: Type, plan: Plan) -> None: ...
    def cell(self, cell: bytes) -> bytes | None:
        """Convert one column's Avro, or return None if its value does not fit."""

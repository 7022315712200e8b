"""Places in the source's log."""

from typing import NamedTuple


class LogPosition(NamedTuple):
    """A binlog file and a 64-bit offset. Compare with `reached`: file numbers outgrow their padding."""

    file: str
    offset: int

    def reached(self, other: "LogPosition") -> bool:
        return (len(self.file), self.file, self.offset) >= (len(other.file), other.file, other.offset)

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"

"""Places in the source's log."""

import re
from typing import NamedTuple

WAL = "wal"  # in place of a file: the offset is one of PostgreSQL's log sequence numbers


class LogPosition(NamedTuple):
    """A binlog file and a 64-bit offset, or an LSN. Compare with `reached`: file numbers outgrow their padding."""

    file: str
    offset: int

    @classmethod
    def parse(cls, text: str) -> "LogPosition | None":
        if lsn := re.fullmatch(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})", text):
            return cls(WAL, int(lsn[1], 16) << 32 | int(lsn[2], 16))
        found = re.fullmatch(r"(.+\.\d+):(\d+)", text)
        return cls(found[1], int(found[2])) if found else None

    def reached(self, other: "LogPosition") -> bool:
        return (len(self.file), self.file, self.offset) >= (len(other.file), other.file, other.offset)

    def __str__(self) -> str:
        if self.file == WAL:
            return f"{self.offset >> 32:X}/{self.offset & 0xFFFFFFFF:X}"
        return f"{self.file}:{self.offset}"

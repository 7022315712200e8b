"""A table's comment says whose it is and which schema change it has had.

MySQL's DDL is not transactional, and a repeated column swap undoes itself, so the stamp goes in the statement itself.
"""

import re
from dataclasses import dataclass

MERGED = 0  # in place of a table id: the table holds the rows of several shards
UNFINISHED = "unfinished"  # in place of a pipeline: the table could not follow a change, and awaits a copy

_STAMP = re.compile(r"tailrace:1 owner=(\S+) pipeline=(\w+) table=(\d+) copy=(\d+) seq=(\d+)( adopted)?")


@dataclass(frozen=True)
class Stamp:
    owner: str
    pipeline: str
    table_id: int
    copy: int  # the one that filled it
    seq: int
    adopted: bool = False  # somebody else made the table, so it is never replaced

    @classmethod
    def parse(cls, comment: str) -> "Stamp | None":
        found = _STAMP.search(comment)
        return cls(found[1], found[2], int(found[3]), int(found[4]), int(found[5]), bool(found[6])) if found else None

    def onto(self, comment: str | None) -> str:
        """A user's comment, ending in this stamp and no other."""
        return f"{_STAMP.sub('', comment or '').rstrip()} {self}".lstrip()

    def __str__(self) -> str:
        whose = f"owner={self.owner} pipeline={self.pipeline}"
        return f"tailrace:1 {whose} table={self.table_id} copy={self.copy} seq={self.seq}" + " adopted" * self.adopted

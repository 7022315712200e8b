"""A table's comment says whose it is and which schema change it has had.

MySQL's DDL is not transactional, and a repeated column swap undoes itself, so the stamp goes in the statement itself.
"""

import re
from dataclasses import dataclass

_STAMP = re.compile(r"tailrace:1 owner=(\S+) pipeline=(\w+) table=(\d+) copy=(\d+) seq=(\d+)")


@dataclass(frozen=True)
class Stamp:
    owner: str
    pipeline: str
    table_id: int
    copy: int  # the one that filled it
    seq: int

    @classmethod
    def parse(cls, comment: str) -> "Stamp | None":
        found = _STAMP.search(comment)
        return cls(found[1], found[2], *map(int, found.groups()[2:])) if found else None

    def __str__(self) -> str:
        whose = f"owner={self.owner} pipeline={self.pipeline}"
        return f"tailrace:1 {whose} table={self.table_id} copy={self.copy} seq={self.seq}"

"""The names of a pipeline's objects in its source. None of them needs quotes."""

import re
from dataclasses import dataclass
from hashlib import sha256


@dataclass(frozen=True)
class Names:
    slot: str

    @classmethod
    def of(cls, pipeline: str) -> "Names":
        """A slot's name has only lower-case letters, digits and underscores. Any other name ends in a digest."""
        stem = re.sub(r"[^a-z0-9_]", "_", pipeline.lower())[:32]
        digest = "" if stem == pipeline else f"_{sha256(pipeline.encode()).hexdigest()[:8]}"
        return cls(f"tailrace_{stem}{digest}")

    @property
    def schema(self) -> str:
        return f"_{self.slot}"

    @property
    def inserts(self) -> str:
        """The publication of inserts and truncates, which has every selected table."""
        return f"{self.slot}_inserts"

    @property
    def changes(self) -> str:
        """The publication of updates and deletes. They would fail on a table in it that has no replica identity."""
        return f"{self.slot}_changes"

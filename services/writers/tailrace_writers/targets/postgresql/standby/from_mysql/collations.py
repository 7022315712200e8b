"""Makes PostgreSQL compare text as one of MySQL's collations does."""

import re

from tailrace.model.table import TableName
from tailrace_writers.sql.tables import OURS
from tailrace_writers.standby.tables import Unmakeable
from tailrace_writers.targets.postgresql.names import qualified
from tailrace_writers.targets.postgresql.standby.catalog import Server

# These follow Unicode's root order, as ICU does. At level 1 it ignores accents and case, and at level 2 only case.
_LEVELS = {1: re.compile(r".*_((0900|uca1400)(_nopad)?_ai|unicode(_520)?(_nopad)?)_ci"), 2: re.compile(r".*_as_ci")}
_ROOT = re.compile(r"[a-z0-9]+_(0900|uca1400|unicode)_.*")


def ignores_case(collation: str) -> bool:
    return collation.endswith("_ci")


def pads(collation: str) -> bool:
    """Whether the collation ignores trailing spaces."""
    return collation != "binary" and not {"0900", "nopad"} & set(collation.split("_"))


class Collations:
    """Spells comparisons for the objects of one schema. `used` has the ICU collations that they need there."""

    def __init__(self, schema: str, server: Server) -> None:
        self._schema, self._server = schema, server
        self.used: dict[TableName, str] = {}  # each with the statement that creates it

    def level(self, collation: str) -> int:
        """Return the level of the ICU collation that stands for this one, or 0 if there is none."""
        if not (self._server.icu and _ROOT.fullmatch(collation)):
            return 0
        return next((level for level, names in _LEVELS.items() if names.fullmatch(collation)), 0)

    def _collated(self, sql: str, level: int) -> str:
        name = TableName(self._schema, f"{OURS}_{'ai' if level == 1 else 'as'}_ci")
        self.used[name] = (
            f"CREATE COLLATION IF NOT EXISTS {qualified(name)}"
            f" (provider = icu, locale = 'und-u-ks-level{level}', deterministic = false)"
        )
        return f"({sql} COLLATE {qualified(name)})"

    def any_script(self, sql: str) -> str:
        """Return the text under a collation that knows the case of every letter, which the database's may not."""
        return f'({sql} COLLATE "und-x-icu")' if self._server.icu and not self._server.knows_case else sql

    def key(self, sql: str, collation: str, *, bytewise: bool = False) -> str:
        """Return a value that is equal for texts which the collation finds equal.

        With `bytewise`, such values also have the same bytes. For a collation that ignores case it is never a bare
        column, so that a schema tool does not take an index on it for the table's unique constraint.
        """
        sql = f"rtrim({sql})" if pads(collation) else sql
        if not ignores_case(collation):
            return sql
        level = 0 if bytewise else self.level(collation)
        return self._collated(f"lower({sql})", level) if level else f"lower({self.any_script(sql)})"

    def sort_key(self, sql: str, collation: str) -> str:
        """Return a value that sorts as the text does under the collation."""
        if self.level(collation):
            return self.key(sql, collation)
        if collation.endswith("_bin") and collation.startswith(("utf8", "ascii")):
            return f'({self.key(sql, collation)} COLLATE "C")'
        raise Unmakeable(f"it orders text by {collation or 'the collation of a session'}, which PostgreSQL lacks")

    def like(self, sql: str, pattern: str, collation: str) -> str:
        if not ignores_case(collation):
            return f"{sql} LIKE {pattern}"
        if not (level := self.level(collation)):
            return f"{self.any_script(sql)} ILIKE {pattern}"
        if self._server.version < 18:
            raise Unmakeable(f"its LIKE ignores case and accents by {collation}, which takes PostgreSQL 18")
        return f"{self._collated(sql, level)} LIKE {pattern}"

"""Globs over `schema.table`."""

import re
from collections.abc import Iterable
from fnmatch import translate

from tailrace.model.table import UNREADABLE, TableName

SYSTEM_SCHEMAS = frozenset({"mysql", "sys", "information_schema", "performance_schema"})


class Patterns:
    """The last glob that matches decides; one that begins with `!` excludes."""

    def __init__(self, globs: Iterable[str], *, ignore_case: bool = False) -> None:
        flags = re.IGNORECASE if ignore_case else 0
        self.globs, self.ignore_case = list(globs), ignore_case
        self._globs = [(glob, re.compile(translate(glob.removeprefix("!")), flags)) for glob in self.globs]

    def __contains__(self, name: TableName) -> bool:
        if name.schema in SYSTEM_SCHEMAS or any(part.startswith("_tailrace") for part in name):
            return name == UNREADABLE
        return self.match(name)

    def match(self, name: TableName) -> bool:
        """Whether the globs select the name, even if it is one that is never read."""
        text = str(name)
        return next((not glob.startswith("!") for glob, regex in reversed(self._globs) if regex.match(text)), False)

    def unused(self, names: Iterable[TableName]) -> list[str]:
        """Return the including globs that match none of these."""
        texts = [str(name) for name in names]
        return [glob for glob, regex in self._globs if not glob.startswith("!") and not any(map(regex.match, texts))]

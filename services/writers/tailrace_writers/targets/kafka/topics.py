"""Names each table's topic."""

import re
from collections.abc import Mapping

from tailrace.config.patterns import Patterns
from tailrace_writers.api import TableName

DEFAULT = "{prefix}.{schema}.{table}"
LONGEST = 249
_ILLEGAL = re.compile(r"[^A-Za-z0-9._-]")


def is_legal(topic: str) -> bool:
    return 0 < len(topic) <= LONGEST and topic not in (".", "..") and not _ILLEGAL.search(topic)


class TopicNames:
    """`rules` maps patterns of table names to templates, and the first that matches counts."""

    def __init__(self, prefix: str, rules: Mapping[str, str]) -> None:
        self.prefix = prefix
        self._rules = [(Patterns([glob]), template) for glob, template in rules.items()]

    def of(self, name: TableName) -> str:
        return self.filled(next((template for tables, template in self._rules if name in tables), DEFAULT), name)

    def filled(self, template: str, name: TableName) -> str:
        return _ILLEGAL.sub("_", template.format(prefix=self.prefix, schema=name.schema, table=name.table))

    def own(self, template: str) -> str:
        """Return the name of a topic that belongs to no table."""
        return _ILLEGAL.sub("_", template.format(prefix=self.prefix))

"""Finds and replaces names in SQL that stays in its own dialect, and leaves every other character as it is."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from tailrace.model.table import TableName, backticked, double_quoted

Dialect = Literal["mysql", "postgres"]  # as sqlglot names them

_REST = r"(?P<number>\d+(?:\.\d*)?(?:[eE][-+]?\d+)?\b)|(?P<word>[\w$]+)|(?P<symbol>::|[<>!]=|<>|.)"
_PATTERNS = {
    "mysql": re.compile(
        r"""(?P<space>\s+|/\*(?!M?!).*?\*/|(?:\#|--\s)[^\n]*)|(?P<string>'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*")"""
        rf"|(?P<quoted>`(?:[^`]|``)*`)|{_REST}",
        re.DOTALL,
    ),
    "postgres": re.compile(
        rf"""(?P<space>\s+)|(?P<string>'(?:[^']|'')*')|(?P<quoted>"(?:[^"]|"")*")|{_REST}""", re.DOTALL
    ),
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int = 0
    end: int = 0

    @property
    def name(self) -> str:
        """Return the name that the token spells, or "" if it is none."""
        if self.kind == "quoted":
            return self.text[1:-1].replace(self.text[0] * 2, self.text[0])
        return self.text if self.kind == "word" else ""


_NOTHING = Token("", "")


class SQLText:
    def __init__(self, sql: str, dialect: Dialect) -> None:
        self.sql = sql
        self._quote = backticked if dialect == "mysql" else double_quoted
        found = (Token(each.lastgroup or "", each[0], *each.span()) for each in _PATTERNS[dialect].finditer(sql))
        self.tokens = [token for token in found if token.kind != "space"]

    def _at(self, place: int) -> Token:
        return self.tokens[place] if 0 <= place < len(self.tokens) else _NOTHING

    def columns(self) -> Iterator[Token]:
        """Yield each name that may be a column's. Keywords are among them."""
        for place, token in enumerate(self.tokens):
            before, after = self._at(place - 1), self._at(place + 1)
            is_call = after.text == "(" and token.kind == "word"
            is_type = before.text == "::" or (before.text == "." and self._at(place - 3).text == "::")
            if token.name and after.text != "." and not is_call and not is_type:
                yield token

    def with_columns(self, spell: Callable[[str], str | None]) -> str:
        """Return the SQL with each name replaced by what `spell` gives for it, unless that is None."""
        return self._replaced({token: new for token in self.columns() if (new := spell(token.name)) is not None})

    def qualified_names(self) -> Iterator[tuple[int, TableName]]:
        """Yield the first two parts of each name that has several, and the place of its first token."""
        for place, token in enumerate(self.tokens):
            if token.name and self._at(place + 1).text == "." and self._at(place - 1).text != ".":
                yield place, TableName(token.name, self._at(place + 2).name)

    def with_tables(self, names: Mapping[TableName, TableName]) -> str:
        """Return the SQL with these tables renamed, also where a table's bare name qualifies a column."""
        new: dict[Token, str] = {}
        bare = {name.table: names[name].table for _, name in self.qualified_names() if name in names}
        for place, name in self.qualified_names():
            if name in names:
                new |= {self.tokens[place + 2 * n]: self._quote(part) for n, part in enumerate(names[name])}
            elif bare.get(name.schema, name.schema) != name.schema:
                new[self.tokens[place]] = self._quote(bare[name.schema])
        return self._replaced(new)

    def parts(self) -> list[str]:
        """Return the members of the first list in parentheses."""
        found, depth, start = [], 0, 0
        for token in self.tokens:
            depth += (token.text == "(") - (token.text == ")")
            if (token.text, depth) == ("(", 1):
                start = token.end
            elif (token.text, depth) in ((",", 1), (")", 0)):
                found.append(self.sql[start : token.start].strip())
                start = token.end
                if not depth:
                    break
        return found

    def _replaced(self, new: Mapping[Token, str]) -> str:
        pieces, done = [], 0
        for token in sorted(new, key=lambda token: token.start):
            pieces += [self.sql[done : token.start], new[token]]
            done = token.end
        return "".join([*pieces, self.sql[done:]])

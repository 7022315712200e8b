"""A position in a statement, and the small steps that the grammar is written in."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tailrace.model.table import TableName
from tailrace_capture.sources.mysql.ddl.grammar.lexer import END, Token
from tailrace_capture.sources.mysql.ddl.statements import NotUnderstood, Session

T = TypeVar("T")


class Cursor:
    """Takes tokens only as they are needed, so that a statement can be classified by its first words."""

    def __init__(self, tokens: Iterable[Token], session: Session) -> None:
        self.session = session
        self._tokens = iter(tokens)
        self._ahead: deque[Token] = deque()

    def peek(self, distance: int = 0) -> Token:
        while len(self._ahead) <= distance:
            self._ahead.append(next(self._tokens, END))
        return self._ahead[distance]

    def take(self) -> Token:
        if self.peek() is END:
            raise NotUnderstood("the statement ends too early")
        return self._ahead.popleft()

    def rest(self) -> Iterator[Token]:
        yield from (token for token in self._ahead if token is not END)
        yield from self._tokens

    @property
    def done(self) -> bool:
        return self.peek() is END or self.peek().key == ";"

    def at(self, *keys: str) -> bool:
        """Whether these come next, in this order."""
        if self.peek().key != keys[0]:  # by far the most common case
            return False
        return all(self.peek(distance).key == key for distance, key in enumerate(keys))

    def accept(self, *keys: str) -> bool:
        if not self.at(*keys):
            return False
        for _ in keys:
            self._ahead.popleft()
        return True

    def choose(self, *keys: str) -> str:
        """Take whichever of these comes next, or return ""."""
        return self.take().key if self.peek().key in keys else ""

    def expect(self, *keys: str) -> None:
        if not self.accept(*keys):
            raise NotUnderstood(f"an unknown clause where {' '.join(keys)} was expected")

    def name(self) -> str:
        if not self.peek().is_name:
            raise NotUnderstood("an unknown clause where a name was expected")
        return self.take().text

    def column_name(self) -> str:
        """Older servers let a column be qualified by its table."""
        self.accept(".")
        name = self.name()
        while self.accept("."):
            name = self.name()
        return name

    def schema_name(self) -> str:
        return self._folded(self.name())

    def table_name(self, schema: str | None = None) -> TableName:
        """An unqualified name is in `schema`, else in the session's."""
        self.accept(".")
        first = self._folded(self.name())
        if self.at(".") and self.peek(1).is_name:
            self.take()
            return TableName(first, self._folded(self.name()))
        return TableName(self._folded(self.session.schema if schema is None else schema), first)

    def _folded(self, name: str) -> str:
        return name.lower() if self.session.lower_case_names else name

    def setting(self) -> str:
        """Take an option's value, which may be a name or a string, and return it in lower case."""
        self.accept("=")
        return self.take().text.lower()

    def integer(self) -> int:
        token = self.take()
        whole = token.text.partition(".")[0]
        if token.kind != "number" or not whole.isdigit() or len(whole) > 20:
            raise NotUnderstood("an unknown clause where a number was expected")
        return int(whole)

    def group(self) -> list[Token]:
        """Take a parenthesis, and return what it holds."""
        self.expect("(")
        inside: list[Token] = []
        depth = 1
        while True:
            token = self.take()
            depth += (token.key == "(") - (token.key == ")")
            if not depth:
                return inside
            inside.append(token)

    def skip(self) -> None:
        """Pass a token, or a whole parenthesis."""
        if self.at("("):
            self.group()
        else:
            self.take()

    def skip_wait(self) -> None:
        """Skip MariaDB's limit on waiting for the table's lock."""
        if self.at("WAIT") and self.peek(1).kind == "number":
            self.take()
            self.take()
        self.accept("NOWAIT")

    def several(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def parenthesised(self, item: Callable[[], T]) -> tuple[T, ...]:
        self.expect("(")
        items = self.several(item)
        self.expect(")")
        return items

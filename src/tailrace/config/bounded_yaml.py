"""Parses YAML within limits. A few lines of nested aliases can stand for billions of values."""

from typing import Any

import yaml

MOST_BYTES = 2_000_000  # of the file, and of its text with every alias written out
MOST_VALUES = 200_000  # keys, values, lists and maps, with every alias written out
MOST_DEPTH = 20


class TooLarge(yaml.MarkedYAMLError):
    """The file passes a limit. The error's `note` is the remedy."""


class BoundedLoader(yaml.SafeLoader):
    """Counts values as it composes them, so that it stops at the line that passes a limit."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = self._values = self._characters = 0
        self._sizes: dict[str, tuple[int, int]] = {}  # the values and characters of each anchor that has ended

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event, before = self.peek_event(), (self._values, self._characters)  # type: ignore[no-untyped-call]
        if self._depth > MOST_DEPTH:
            raise _too_large(event, f"values are nested more than {MOST_DEPTH} deep", "check its brackets")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._count(event, 1, len(event.value) if isinstance(event, yaml.ScalarEvent) else 0)
            if event.anchor:
                self._sizes[event.anchor] = self._values - before[0], self._characters - before[1]
        elif event.anchor in self._sizes:
            self._count(event, *self._sizes[event.anchor])
        else:
            raise _too_large(event, "an alias is inside the value that it names", "remove it")
        return node

    def _count(self, event: yaml.Event, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_BYTES:
            size = f"{MOST_VALUES:,} values" if self._values > MOST_VALUES else f"{MOST_BYTES:,} characters"
            cause = f"with its aliases written out, the file has more than {size}"
            raise _too_large(event, cause, "use fewer aliases, and patterns in place of long lists")


def _too_large(event: Any, cause: str, remedy: str) -> TooLarge:
    return TooLarge(problem=cause, problem_mark=event.start_mark, note=remedy)

"""Each fuzzer is a module with three things.

- `check(data)` gives the product an input, and says whether it was accepted. It catches only the documented errors.
- `seeds()` yields inputs that are accepted.
- `WORDS` are byte strings worth inserting.

An input is a byte that chooses settings, then parts with a separator between them. Lengths and checksums are added
afterwards, so that a mutation gets past them.
"""

import sys
from collections.abc import Callable, Iterable

NAMES = ("binlog", "results", "pgoutput", "copy", "jsonb", "ddl", "router", "fold", "mysql", "postgresql")
SEPARATOR = b"\xf5|\xf5"


def join(choice: int, parts: Iterable[bytes]) -> bytes:
    return bytes([choice]) + SEPARATOR.join(parts)


def split(data: bytes) -> tuple[int, list[bytes]]:
    return int.from_bytes(data[:1]), data[1:].split(SEPARATOR)


def strictly(check: Callable[[bytes], bool], data: bytes) -> bool:
    """An exception in a kernel's `noexcept` function is otherwise only printed."""
    lost: list[BaseException] = []
    hook, sys.unraisablehook = sys.unraisablehook, lambda unraisable: lost.append(unraisable.exc_value)
    try:
        return check(data)
    finally:
        sys.unraisablehook = hook
        if lost:
            raise lost[0]

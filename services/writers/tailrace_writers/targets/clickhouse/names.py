"""Quotes names and text for ClickHouse, and chooses the names that readers do not see."""

import re
import secrets
from collections.abc import Collection

from tailrace_writers.api import TableName
from tailrace_writers.sql.tables import OURS, digest

_FILE_NAME_BYTES = 90  # the server names a dropped table's file after its database, itself and a UUID, in 255 bytes


def placed(name: TableName) -> TableName:
    """Return the table's name on the server."""
    return TableName(_fitted(name.schema), _fitted(name.table))


def _fitted(name: str) -> str:
    if _file_name_bytes(kept := name) <= _FILE_NAME_BYTES:
        return name
    while _file_name_bytes(kept := kept[:-1]) + 1 + len(digest(name)) > _FILE_NAME_BYTES:
        pass
    return f"{kept}_{digest(name)}"


def _file_name_bytes(name: str) -> int:
    """The server writes each byte that is not a letter, a digit or an underscore as three."""
    return len(data := name.encode()) + 2 * len(re.findall(rb"\W", data))


def data_table_name(schema: str, hint: str) -> TableName:
    """Return a name for a data table that no other has had."""
    return TableName(_fitted(schema), f"{OURS}_rows_{_plain(hint)}_{secrets.token_hex(6)}")


def stored_name(name: str, taken: Collection[str]) -> str:
    """Return a column's name in the data table. Dots and leading underscores have a meaning to the server."""
    stem = plain if (plain := _plain(name))[0].isalpha() else f"c{plain}"
    candidates = (f"{stem}_{number}" if number > 1 else stem for number in range(1, len(taken) + 2))
    return next(each for each in candidates if each not in taken)


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)[:64]


def quoted(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def qualified(name: TableName) -> str:
    return ".".join(map(quoted, placed(name)))


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\0", "\\0") + "'"

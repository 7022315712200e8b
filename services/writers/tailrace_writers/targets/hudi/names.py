"""Avro, Hive and Hadoop's paths agree on letters, digits and underscores, so all else is escaped."""

import re
from hashlib import sha256

from tailrace.shaping.soft_deletes import TIME_NAMES

LONGEST = 128  # Hive's limit, and well within a file name's

_ODD = re.compile(r"[^A-Za-z0-9_]|_(?=x[0-9A-F]{2})")
_ODD_START = re.compile(r"[0-9]|_(hoodie|tailrace)_", re.IGNORECASE)


def escaped(name: str) -> str:
    """Escape a name, so that `a b` becomes `a_x20_b`. No two names become one."""
    return _ODD.sub(lambda found: _code(found[0]), name)


def column_name(name: str) -> str:
    return _code(name[0]) + escaped(name[1:]) if _ODD_START.match(name) and name not in TIME_NAMES else escaped(name)


def folder_name(name: str) -> str:
    whole = escaped(name)
    return whole if len(whole) <= LONGEST else f"{whole[: LONGEST - 17]}_{sha256(name.encode()).hexdigest()[:16]}"


def _code(character: str) -> str:
    return f"_x{ord(character):02X}_"

"""Primary Key tables, and strict mode. Values are kept as the text that the server would print."""

import re
import struct
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

INTEGERS = {"BOOLEAN": 1, "TINYINT": 1, "SMALLINT": 2, "INT": 4, "BIGINT": 8, "LARGEINT": 16}
KEY_BYTES = 128


class Refusal(Exception):
    pass


def need(condition, message):
    if not condition:
        raise Refusal(message)


@dataclass
class Table:
    columns: dict  # each name's type
    key: list
    sql: str
    rows: dict = field(default_factory=dict)
    defaults: dict = field(default_factory=dict)  # of the columns that were added with one
    retired: set = field(default_factory=set)  # names that renamed columns had
    added: set = field(default_factory=set)  # columns that a user added, which loads leave out
    indexes: dict = field(default_factory=dict)  # each one's column
    grants: list = field(default_factory=list)  # a privilege and a user
    versions: int = 0  # that are not compacted
    altering: bool = False

    def key_of(self, row):
        need(None not in (key := tuple(row.get(name) for name in self.key)), "NULL value in non-nullable column")
        sizes = (INTEGERS.get(self.columns[name]) or len(row[name].encode()) for name in self.key)
        need(sum(sizes) <= KEY_BYTES, "primary key size exceed the limit")
        return key


def checked_column(name, type):
    need(re.fullmatch(r"[^\0=<>!*]{1,1024}", name) and name.lower() not in ("__op", "__row"), "Incorrect column name")
    word, *sizes = re.findall(r"\w+", type)
    limits = {"VARCHAR": 1 << 20, "DECIMAL": 38}
    known = word in (*INTEGERS, "FLOAT", "DOUBLE", "DATE", "DATETIME")
    need(not sizes if known else sizes and 0 < int(sizes[0]) <= limits.get(word, 0), f"Unsupported type {type}")
    return type


def can_become(was, now):
    (one, *old), (other, *new) = re.findall(r"\w+", was), re.findall(r"\w+", now)
    if one == other:
        return all(int(a) <= int(b) for a, b in zip(old, new, strict=True))
    return {one, other} <= {"TINYINT", "SMALLINT", "INT", "BIGINT"} and INTEGERS[one] < INTEGERS[other]


def stored(type, value, version):
    """Raises ValueError for what strict mode filters. Like the server, it drops digits without a word."""
    if value is None:
        return None
    word, *sizes = re.findall(r"\w+", type)
    if word in INTEGERS:
        number, bound = int({"true": 1, "false": 0}.get(value, value)), 1 << 8 * INTEGERS[word] - 1
        fits, text = -bound <= number < bound, str(number)
    elif word == "DECIMAL":
        text = f"{Decimal(value):.{sizes[1]}f}"
        fits = Decimal(text).copy_abs() < 10 ** (int(sizes[0]) - int(sizes[1]))
    elif word in ("FLOAT", "DOUBLE"):
        fits, text = (
            True,
            repr(struct.unpack("f", struct.pack("f", float(value)))[0] if word == "FLOAT" else float(value)),
        )
    elif word == "DATE":
        fits, text = True, date.fromisoformat(value).isoformat()
    elif word == "DATETIME":
        moment = datetime.fromisoformat(value)
        fits, text = not moment.tzinfo, str(moment if version >= (3, 3, 5) else moment.replace(microsecond=0))
    else:
        fits, text = len(str(value).encode()) <= int(sizes[0]), str(value)
    if not fits:
        raise ValueError(value)
    return text

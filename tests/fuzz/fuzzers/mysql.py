"""The MySQL writer's kernel. Each part is an Avro row. Whatever it holds, no value may get out of its literal."""

import re
from collections.abc import Iterator
from functools import cache

from fuzz.fuzzers import SEPARATOR, join, split
from fuzz.target_tables import images, rows_of
from tailrace.errors import Corrupt, Refused
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.mysql import Template

MATCHING, AS_TEXT = 128, 64
WORDS = [SEPARATOR, b"true", b"false", b"null", b"9" * 20, b"0" * 15, b"e-99", b"\xff" * 9 + b"\1"]
_TOKENS = re.compile(
    rb"(?:(?:_binary)?'(?:[^'\\]|\\.)*+'|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|NULL|null|true|false|@tailrace_\d++"
    rb"|CAST\(|JSON_(?:OBJECT|ARRAY|UNQUOTE)\(| AS JSON\)|[(),])*+",
    re.DOTALL,
)


def check(data: bytes) -> bool:
    choice, parts = split(data)
    rows = rows_of(choice % AS_TEXT, parts)
    template = _template(rows.layout, bool(choice & MATCHING), bool(choice & AS_TEXT))
    try:
        for statement in template.statements(rows, "", "", max_bytes=200, max_rows=3, large=100):
            assert _TOKENS.fullmatch(statement.sql)
            assert all(spill.variable.encode() in statement.sql for spill in statement.spills)
    except (Corrupt, Refused):
        return False
    return True


@cache
def _template(layout: Layout, matching: bool, as_text: bool) -> Template:
    ids = list(layout.table.positions)
    glue = ["(", *[","] * (len(ids) - 1), ")"]
    return Template(layout, ids, glue, ",", as_text=ids if as_text else (), matching=matching)


def seeds() -> Iterator[bytes]:
    for place, rows in images():
        yield join(place, rows)
        yield join(place | MATCHING | AS_TEXT, rows)

"""The rows that every benchmark moves: 10 columns, about 150 bytes."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from tailrace_control.local.mysql import MySQLServer

DEFINITION = """(
    id BIGINT PRIMARY KEY, customer INT NOT NULL, quantity SMALLINT NOT NULL, price DECIMAL(12, 2) NOT NULL,
    weight DOUBLE, placed DATETIME(3) NOT NULL, state VARCHAR(12) NOT NULL, reference CHAR(32) NOT NULL,
    email VARCHAR(60) NOT NULL, note VARCHAR(100)
)"""
_VALUES = """i, CRC32(i) MOD 1000000, i MOD 50, CRC32(-i) MOD 1000000 / 100, i MOD 9973 / 8,
    '2026-01-01' + INTERVAL i * 1234000 MICROSECOND, ELT(1 + i MOD 3, 'new', 'paid', 'shipped'), MD5(i),
    CONCAT('customer', CRC32(i) MOD 1000000, '@example.com'), SHA1(i)"""
_CHECKSUM = "CRC32(CONCAT_WS(',', id, customer, quantity, price, weight, placed, state, reference, email, note))"
ROWS_A_STATEMENT = 1000


def query(server: MySQLServer, *statements: str) -> list[tuple[Any, ...]]:
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return list(cursor.fetchall())


def fill(server: MySQLServer, table: str, rows: int) -> None:
    """One transaction for each thousand rows."""
    query(server, *(_thousand(table, first, rows) for first in range(1, rows + 1, ROWS_A_STATEMENT)))


def _thousand(table: str, first: int, rows: int) -> str:
    last = min(first + ROWS_A_STATEMENT - 1, rows)
    numbers = f"WITH RECURSIVE n (i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})"
    return f"INSERT INTO {table} {numbers} SELECT {_VALUES} FROM n"


def as_inserts(server: MySQLServer, table: str, into: str, rows: int) -> Iterator[bytes]:
    """The table's rows as ready-made statements."""
    texts = ", ".join(f"QUOTE({name})" for name in ("placed", "state", "reference", "email", "note"))
    row = f"CONCAT('(', CONCAT_WS(',', id, customer, quantity, price, weight, {texts}), ')')"
    with closing(server.connect()) as connection, connection.cursor() as cursor:
        cursor.execute("SET group_concat_max_len = 1 << 24")
        for low in range(0, rows, ROWS_A_STATEMENT):
            cursor.execute(
                f"SELECT GROUP_CONCAT({row}) FROM {table} WHERE id > {low} AND id <= {low + ROWS_A_STATEMENT}"
            )
            yield from (f"INSERT INTO {into} VALUES {values}".encode() for (values,) in cursor)


def checksum(server: MySQLServer, table: str) -> list[tuple[Any, ...]]:
    return query(server, f"SELECT COUNT(*), SUM({_CHECKSUM}) FROM {table}")

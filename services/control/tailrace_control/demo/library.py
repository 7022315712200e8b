"""The demo's sample PostgreSQL database, and the application that keeps it busy."""

import random
import threading
from contextlib import closing

from tailrace_control.local.postgresql import PostgreSQLServer

TABLES = ("library.books", "library.loans")
BOOKS = 5_000

# A book's text is stored out of line, so the log leaves it out of each update that does not change it.
_CREATE = f"""
CREATE SCHEMA library;
CREATE TABLE library.books (id int PRIMARY KEY, title text NOT NULL, lent int NOT NULL DEFAULT 0, body text);
ALTER TABLE library.books ALTER body SET STORAGE EXTERNAL;
CREATE TABLE library.loans (id bigserial PRIMARY KEY, book int REFERENCES library.books, due date)
    PARTITION BY HASH (id);
CREATE TABLE library.even PARTITION OF library.loans FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE library.odd PARTITION OF library.loans FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO library.books SELECT n, 'Volume ' || n, 0, repeat(md5(n::text), 100) FROM generate_series(1, {BOOKS}) n"""


def create(server: PostgreSQLServer) -> None:
    with closing(server.connect()) as connection:
        connection.execute(_CREATE)


def add_column(server: PostgreSQLServer) -> str:
    statement = "ALTER TABLE library.books ADD COLUMN shelf text NOT NULL DEFAULT 'A'"
    with closing(server.connect()) as connection:
        connection.execute(statement)
    return statement


def trade(server: PostgreSQLServer, stop: threading.Event) -> int:
    """Commit transactions until `stop` is set, and return their number."""
    chance, count = random.Random(1), 0
    with closing(server.connect(autocommit=False)) as connection:
        while not stop.wait(0.002):
            book = [chance.randint(1, BOOKS)]
            connection.execute("UPDATE library.books SET lent = lent + 1 WHERE id = %s", book)
            connection.execute("INSERT INTO library.loans (book, due) VALUES (%s, current_date + 14)", book)
            connection.commit()
            count += 1
    return count

"""Reads MySQL and PostgreSQL into one spelling, without any of the product's code, so that they can be compared."""

import json
import struct
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from pymysql import OperationalError
from pymysql.constants.ER import LOCK_DEADLOCK
from pymysql.constants.SERVER_STATUS import SERVER_STATUS_IN_TRANS

_TEXTS = {"char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set"}
_INTEGERS = {"tinyint", "smallint", "mediumint", "int", "bigint", "year", "bit"}
_MOMENTS = {"date", "datetime", "timestamp"}


class Database:
    def __init__(self, server):
        self.server = server
        self.url = server.url
        self.connection = self.connect()

    def connect(self, **options):
        return self.server.connect(**options)

    def run(self, *statements):
        """Returns the last one's rows."""
        with self.connection.cursor() as cursor:
            for statement in statements:
                self._execute(cursor, statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []

    def _execute(self, cursor, statement):
        cursor.execute(statement)

    def value(self, sql):
        return self.run(sql)[0][0]

    def tables(self, schema):
        """Each table's columns and their types, without Tailrace's own."""
        tables = {}
        for table, column, kind in self._columns(schema):
            if not table.startswith("_tailrace") and not column.startswith("_tailrace"):
                tables.setdefault(table, {})[column] = kind
        return tables

    def rows(self, schema, table, columns):
        """`columns` are the source's, with its types."""
        selected = ", ".join(self._select(self.quote(name), kind) for name, kind in columns.items())
        rows = self.run(f"SELECT {selected} FROM {self.quote(schema)}.{self.quote(table)}")
        return Counter(tuple(map(_plain, row, columns.values())) for row in rows)


class MySQL(Database):
    def connect(self, **options):
        return self.server.connect(init_command="SET time_zone = '+00:00'", max_allowed_packet=1 << 30, **options)

    def _execute(self, cursor, statement):
        """A statement on its own is tried again when it loses a deadlock with the test's load."""
        alone = not self.connection.server_status & SERVER_STATUS_IN_TRANS
        while True:
            try:
                return cursor.execute(statement)
            except OperationalError as error:
                if not alone or error.args[0] != LOCK_DEADLOCK:
                    raise

    def quote(self, name):
        return "`" + name.replace("`", "``") + "`"

    def _columns(self, schema):
        if not self.run(f"SELECT 1 FROM information_schema.schemata WHERE schema_name = '{schema}'"):
            return
        for table, _ in self.run(f"SHOW FULL TABLES FROM {self.quote(schema)} WHERE table_type = 'BASE TABLE'"):
            if not table.startswith("_tailrace"):
                for column, kind, *_ in self.run(f"SHOW COLUMNS FROM {self.quote(schema)}.{self.quote(table)}"):
                    yield table, column, kind.split("(")[0].split()[0]

    def _select(self, column, kind):
        if kind in _TEXTS or kind == "json":
            return f"CONVERT({column} USING utf8mb4)"
        if kind in _INTEGERS or kind == "decimal":
            return f"{column} + 0"
        if kind in ("float", "double"):
            return f"{column} + 0e0"
        return f"CAST({column} AS {'CHAR' if kind in {*_MOMENTS, 'time'} else 'BINARY'})"


class PostgreSQL(Database):
    def quote(self, name):
        return '"' + name.replace('"', '""') + '"'

    def _columns(self, schema):
        return self.run(
            "SELECT table_name, column_name, data_type FROM information_schema.columns"
            " JOIN information_schema.tables USING (table_schema, table_name)"
            f" WHERE table_schema = '{schema}' AND table_type = 'BASE TABLE'"
        )

    def _select(self, column, kind):
        return f"{column}::text" if kind == "json" else column


def _plain(value, kind):
    if value is None:
        return None
    if kind == "json":
        return _frozen(
            json.loads(value, parse_float=Decimal, parse_int=Decimal, strict=False)
        )  # 5.7 prints raw newlines
    if kind == "float":
        return struct.unpack("f", struct.pack("f", value))[0]
    if kind == "bit" and isinstance(value, str):
        return int(value, 2)
    if kind == "time" and isinstance(value, str):
        hours, minutes, seconds = (Decimal(part) for part in value.removeprefix("-").split(":"))
        span = timedelta(microseconds=int(((hours * 60 + minutes) * 60 + seconds) * 10**6))
        return -span if value.startswith("-") else span
    return _moment(value) if kind in _MOMENTS else value


def _moment(value):
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    try:
        return datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value)
    except ValueError:  # a zero or impossible date
        return value


def _frozen(document):
    if isinstance(document, dict):
        return frozenset((key, _frozen(value)) for key, value in document.items())
    return tuple(map(_frozen, document)) if isinstance(document, list) else (type(document).__name__, document)


def differences(source, target, schema):
    """One line for each table that differs."""
    wanted, found = source.tables(schema), target.tables(schema)
    lines = [f"{table} is only in the {'source' if table in wanted else 'target'}" for table in wanted.keys() ^ found]
    for table in sorted(wanted.keys() & found):
        if wanted[table].keys() != found[table].keys():
            lines.append(f"{table} has the columns {list(found[table])}, not {list(wanted[table])}")
            continue
        ours, theirs = (side.rows(schema, table, wanted[table]) for side in (source, target))
        if ours != theirs:
            missing, extra = (list((a - b).elements()) for a, b in ((ours, theirs), (theirs, ours)))
            lines.append(f"{table}: {len(missing)} missing {missing[:2]!s:.400}, {len(extra)} extra {extra[:2]!s:.400}")
    return lines

"""Seeded random histories of all that applications and their administrators do to one schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any, Literal

import pymysql

from support.random_columns import CHARSETS, FAMILIES, ZERO_FAMILIES, LiveColumn, RandomColumns

_CLIENT_ERRORS = range(2000, 3000)
_CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"
_RANGES = (
    "(PARTITION p0 VALUES LESS THAN (100), PARTITION p1 VALUES LESS THAN (250), PARTITION p2 VALUES LESS THAN MAXVALUE)"
)
_FIRST_TABLES = {
    "numbers": "(id INT PRIMARY KEY, code INT, note VARCHAR(40), doc JSON, body TEXT, UNIQUE KEY (code))",
    "words": "(word VARCHAR(40) PRIMARY KEY, amount DECIMAL(9,3), state ENUM('a','b','c') NOT NULL, at DATETIME(3))",
    "pairs": "(a INT, b VARCHAR(8), slot INT, f DOUBLE, raw VARBINARY(8), PRIMARY KEY (a, b), UNIQUE KEY (slot))",
    "heap": "(n TINYINT, tags SET('a','b'))",
    "ranged": f"(id INT PRIMARY KEY, v VARCHAR(8)) PARTITION BY RANGE (id) {_RANGES}",
    "parent": "(id INT PRIMARY KEY, name VARCHAR(8))",
    "child": f"(id INT PRIMARY KEY, up INT NOT NULL, v INT, FOREIGN KEY (up) REFERENCES parent (id) {_CASCADE})",
    "grandchild": f"(id INT PRIMARY KEY, up INT, aunt INT, FOREIGN KEY (up) REFERENCES child (id) {_CASCADE}, "
    "FOREIGN KEY (aunt) REFERENCES parent (id) ON DELETE SET NULL ON UPDATE SET NULL)",
}
# A server that lacks one refuses the SET, and the statements then run as usual.
_LOG_SETTINGS = (
    {"binlog_row_image": "'MINIMAL'"},
    {"binlog_row_image": "'NOBLOB'"},
    {"binlog_transaction_compression": "ON"},
    {"binlog_row_value_options": "'PARTIAL_JSON'"},
    {"binlog_row_value_options": "'PARTIAL_JSON'", "binlog_row_image": "'MINIMAL'"},
)
_STATEMENT_FORMAT = {"binlog_format": "'STATEMENT'"}


@dataclass(frozen=True)
class Step:
    """It leaves no transaction open and the session's settings as they were."""

    kind: Literal["dml", "ddl"]
    statements: tuple[str, ...]
    connection: Any

    def run(self) -> None:
        with self.connection.cursor() as cursor:
            for statement in self.statements:
                try:
                    cursor.execute(statement)
                except pymysql.DatabaseError as error:
                    if error.args[0] in _CLIENT_ERRORS:
                        raise


@dataclass(frozen=True)
class LiveTable:
    name: str
    columns: list[LiveColumn]
    indexes: dict[str, list[str]]
    unique: set[str]  # the columns that are in any unique index

    @property
    def writable(self) -> list[LiveColumn]:
        return [column for column in self.columns if not column.generated]


class History:
    """`connection` is in autocommit, and is the only one that writes to the schema. Run each step before the next.

    `portable` avoids what PostgreSQL cannot hold: zero dates, NUL in text and names of over 63 bytes.
    """

    def __init__(self, connection: Any, schema: str, seed: int, portable: bool = False) -> None:
        self._connection, self._schema, self._portable = connection, schema, portable
        self._random = Random(seed)
        self._columns = RandomColumns(self._random, portable)
        self._numbers = count(1)
        # It gets a schema copied again, which would hide other faults if every history had it.
        self._log_settings = _LOG_SETTINGS if seed % 5 else (*_LOG_SETTINGS, _STATEMENT_FORMAT)

    def setup(self) -> None:
        self._query(f"CREATE DATABASE `{self._schema}` CHARACTER SET utf8mb4")
        self._query(f"USE `{self._schema}`")
        for name, definition in _FIRST_TABLES.items():
            self._query(f"CREATE TABLE {name} {definition}")
            self._query(self._insert(self._look_at(name), 300))

    def step(self) -> Step:
        self._query(f"USE `{self._schema}`")
        if self._random.random() < 0.2:
            return Step("ddl", tuple(self._ddl()), self._connection)
        return Step("dml", tuple(self._dml()), self._connection)

    def ddl_step(self) -> Step:
        return Step("ddl", tuple(self._ddl()), self._connection)

    def _query(self, sql: str) -> list[tuple[Any, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def _table_names(self) -> list[str]:
        return sorted(name for name, kind in self._query("SHOW FULL TABLES") if kind == "BASE TABLE")

    def _any_table(self) -> LiveTable:
        return self._look_at(self._random.choice(self._table_names()))

    def _look_at(self, name: str) -> LiveTable:
        columns = [
            LiveColumn(row[0], row[1], row[2] or "", row[3] == "YES", bool(re.search("VIRTUAL|STORED", row[6])))
            for row in self._query(f"SHOW FULL COLUMNS FROM {name}")
        ]
        indexes: dict[str, list[str]] = {}
        rows = sorted(self._query(f"SHOW INDEX FROM {name}"), key=lambda row: row[2:4])
        for row in rows:
            indexes.setdefault(row[2], []).append(row[4])
        return LiveTable(name, columns, indexes, {row[4] for row in rows if not int(row[1])})

    def _name(self, stem: str) -> str:
        name = f"{stem}{next(self._numbers)}"
        return name.ljust(64, "x") if not self._portable and stem == "c" and self._random.random() < 0.05 else name

    def _dml(self) -> list[str]:
        random = self._random
        statements = self._writes()
        if (roll := random.random()) < 0.3:
            more = [*self._writes(), *self._writes()]
            statements = ["BEGIN", *statements, *more, "COMMIT" if random.random() < 0.85 else "ROLLBACK"]
        elif roll < 0.4:
            undone = ["SAVEPOINT s", *self._writes(), "ROLLBACK TO s"]
            statements = ["BEGIN", *statements, *undone, *self._writes(), "COMMIT"]
        elif roll < 0.5:
            xid = f"'{self._name(self._schema[-40:])}'"
            end = random.choice([["PREPARE {}", "COMMIT {}"], ["PREPARE {}", "ROLLBACK {}"], ["COMMIT {} ONE PHASE"]])
            return [f"XA START {xid}", *statements, f"XA END {xid}", *("XA " + line.format(xid) for line in end)]
        return _with(random.choice(self._log_settings) if random.random() < 0.25 else {}, statements)

    def _writes(self) -> list[str]:
        random, table = self._random, self._any_table()
        if not self._query(f"SELECT 1 FROM {table.name} LIMIT 30, 1"):
            return [self._insert(table, 80)]
        column = random.choice(table.writable)
        change = f"{column.name} = {self._columns.value(column)}"
        numbers = [c.name for c in table.writable if c.name in table.unique and c.family == "integer"]
        documents = [c.name for c in table.writable if c.family == "json"]
        match random.choice(["insert", "insert", "replace", "upsert", "update", "update", "delete", "move", "swap"]):
            case "insert":
                return [self._insert(table, random.randint(1, 40))]
            case "replace":
                return [self._insert(table, 1, "REPLACE")]
            case "upsert":
                return [f"{self._insert(table, 8)} ON DUPLICATE KEY UPDATE {change}"]
            case "delete":
                return [f"DELETE FROM {table.name} WHERE {self._some_rows(table)}"]
            case "move" if numbers:
                name = random.choice(numbers)
                change = f"{name} = {name} + {random.choice([1, 7, 500])}"
            case "swap" if numbers:
                return self._swap(table, random.choice(numbers))
            case "update" if documents and random.random() < 0.6:
                name = random.choice(documents)
                edit = random.choice(
                    [f"JSON_SET({name}, '$.n', {random.randint(0, 99)})", f"JSON_REMOVE({name}, '$.l[0]')"]
                )
                change = f"{name} = {edit}"
        return [f"UPDATE IGNORE {table.name} SET {change} WHERE {self._some_rows(table)}"]

    def _insert(self, table: LiveTable, rows: int, verb: str = "INSERT IGNORE") -> str:
        values = ("(" + ", ".join(map(self._columns.value, table.writable)) + ")" for _ in range(rows))
        return f"{verb} INTO {table.name} ({', '.join(c.name for c in table.writable)}) VALUES {', '.join(values)}"

    def _some_rows(self, table: LiveTable) -> str:
        modulus = self._random.choice([7, 20, 60])
        column = self._random.choice(table.columns).name
        return f"CRC32({column}) % {modulus} = {self._random.randrange(modulus)}"

    def _swap(self, table: LiveTable, name: str) -> list[str]:
        """Two rows trade their unique values, by way of one that no row has."""
        values = [value for (value,) in self._query(f"SELECT {name} FROM {table.name} WHERE {name} > 0 ORDER BY 1")]
        first, second = self._random.choices(values or [1], k=2)
        moves = ((first, 30_000), (second, first), (30_000, second))
        return [f"UPDATE {table.name} SET {name} = {new} WHERE {name} = {old}" for old, new in moves]

    def _ddl(self) -> list[str]:
        random, table = self._random, self._any_table()
        if (roll := random.random()) < 0.22:
            return self._whole_table(table)
        if roll < 0.3:
            return self._partitions(table)
        makers: list[Callable[[LiveTable], str]] = [self._add, self._retype, self._reshape, self._rekey, self._restyle]
        clauses = [make(table) for make in random.choices(makers, [5, 5, 4, 4, 1], k=random.choice([1, 1, 1, 2, 3]))]
        statement = f"ALTER TABLE {table.name} {', '.join(clauses)}"
        settings = {"time_zone": random.choice(["'+09:00'", "'-03:30'"])} if random.random() < 0.2 else {}
        may_make_zero_dates = re.search("DATE|TIMESTAMP|PRIMARY", statement.upper())
        if random.random() < 0.3 and not (self._portable and may_make_zero_dates):
            settings["sql_mode"] = "''"
        return _with(settings, [statement])

    def _place(self, table: LiveTable) -> str:
        return self._random.choice(["", "", " FIRST", f" AFTER {self._random.choice(table.columns).name}"])

    def _add(self, table: LiveTable) -> str:
        random = self._random
        definition = self._columns.definition()
        numbers = [column.name for column in table.writable if column.family == "integer"]
        if (roll := random.random()) < 0.06 and numbers:
            definition = f"BIGINT AS ({random.choice(numbers)} % 100) {random.choice(['VIRTUAL', 'STORED'])}"
        elif roll < 0.1:
            definition = "BIGINT NOT NULL AUTO_INCREMENT " + ("UNIQUE" if "PRIMARY" in table.indexes else "PRIMARY KEY")
        elif roll < 0.15:
            definition = random.choice(["TEXT DEFAULT ('abc')", "INT DEFAULT (6 * 7)", "INT DEFAULT 1 INVISIBLE"])
        return f"ADD {self._name('c')} {definition}{self._place(table)}"

    def _retype(self, table: LiveTable) -> str:
        random = self._random
        column = random.choice(table.writable)
        family = column.family
        if random.random() < 0.25:
            family = random.choice(list(FAMILIES))
            makes_nul = column.family in ("bytes", "bit") and family == "text"
            if self._portable and (makes_nul or family in ZERO_FAMILIES):
                family = column.family
        definition = self._columns.definition(family, column.nullable if random.random() < 0.8 else None)
        return f"MODIFY {column.name} {definition}{self._place(table)}"

    def _reshape(self, table: LiveTable) -> str:
        random = self._random
        column, other = random.choice(table.writable), random.choice(table.writable)
        choices = [
            f"CHANGE {column.name} {self._name('c')} {column.restated}{self._place(table)}",
            f"RENAME COLUMN {column.name} TO {self._name('c')}",
            f"CHANGE {column.name} {other.name} {column.restated}, CHANGE {other.name} {column.name} {other.restated}",
            f"MODIFY {column.name} {column.restated}{self._place(table)}",
            f"ALTER {column.name} SET DEFAULT {self._columns.constant(column)}",
        ]
        if len(table.writable) > 3:
            choices += [f"DROP {random.choice(table.columns).name}"] * 3
        if len(table.writable) > 1:
            choices.append(f"DROP {column.name}, ADD {column.name} {self._columns.definition()}")
        return random.choice(choices)

    def _rekey(self, table: LiveTable) -> str:
        random = self._random
        chosen = random.sample(table.columns, min(len(table.columns), random.randint(1, 2)))
        parts = [c.name + ("(6)" if re.search("text|blob|300", c.type) else "") for c in chosen]
        primary = table.indexes.get("PRIMARY", [])
        widened = ", ".join(parts + [name for name in primary if name not in {c.name for c in chosen}])
        index = random.choice([*table.indexes, "absent"])
        return random.choice(
            [
                f"ADD INDEX ({', '.join(parts)})",
                f"ADD KEY {self._name('k')} ({parts[0]} DESC)",
                f"ADD UNIQUE ({widened})",
                f"{'DROP PRIMARY KEY, ' if primary else ''}ADD PRIMARY KEY ({widened})",
                f"DROP INDEX `{index}`",
                f"RENAME INDEX `{index}` TO {self._name('k')}",
            ]
        )

    def _restyle(self, table: LiveTable) -> str:
        charset = self._random.choice(CHARSETS)
        engine = self._random.choice(["InnoDB", "InnoDB", "MyISAM"])
        choices = [f"CONVERT TO CHARACTER SET {charset}"] * 2 + [f"CHARACTER SET {charset}", f"ENGINE = {engine}"]
        return self._random.choice([*choices, f"COMMENT 'was {table.name}'"])

    def _partitions(self, table: LiveTable) -> list[str]:
        random = self._random
        where = "WHERE table_schema = DATABASE() AND partition_name IS NOT NULL ORDER BY 1, 2"
        partitions = self._query(f"SELECT table_name, partition_name FROM information_schema.partitions {where}")
        if not partitions or random.random() < 0.3:
            column = table.indexes.get("PRIMARY", [table.columns[0].name])[0]
            how = random.choice([f"KEY ({column}) PARTITIONS 3", f"RANGE ({column}) {_RANGES}"])
            return [f"ALTER TABLE {table.name} PARTITION BY {how}"]
        name, partition = random.choice(partitions)
        if random.random() < 0.2:
            spare = self._name("t")
            exchange = f"ALTER TABLE {name} EXCHANGE PARTITION {partition} WITH TABLE {spare}"
            return [f"CREATE TABLE {spare} LIKE {name}", f"ALTER TABLE {spare} REMOVE PARTITIONING", exchange]
        clauses = [f"{verb} PARTITION {partition}" for verb in ("DROP", "TRUNCATE", "REBUILD")]
        return [f"ALTER TABLE {name} {random.choice([*clauses, 'TRUNCATE PARTITION ALL', 'REMOVE PARTITIONING'])}"]

    def _whole_table(self, table: LiveTable) -> list[str]:
        random, names = self._random, self._table_names()
        old, new, other = table.name, self._name("t"), random.choice(names)
        listed = ", ".join(column.name for column in table.writable)
        fill = f"INSERT INTO {new} ({listed}) SELECT {listed} FROM {old}"
        columns = ", ".join(f"{self._name('c')} {self._columns.definition()}" for _ in range(random.randint(1, 5)))
        key = random.choice(["id INT PRIMARY KEY", "id VARCHAR(20) PRIMARY KEY", "id INT NOT NULL UNIQUE", "id INT"])
        shadow = [f"CREATE TABLE {new} LIKE {old}", f"ALTER TABLE {new} {self._add(table)}", fill]
        choices = [
            [f"CREATE TABLE {new} ({key}, {columns}) CHARACTER SET {random.choice(CHARSETS)}"],
            [f"CREATE TABLE {new} LIKE {old}", fill],
            [f"CREATE TABLE {new} AS SELECT {listed} FROM {old} WHERE {self._some_rows(table)}"],
            [f"TRUNCATE TABLE {old}"],
            [f"RENAME TABLE {old} TO {new}"],
            [f"ALTER TABLE {old} {self._add(table)}, RENAME TO {new}"],
            [f"RENAME TABLE {old} TO {new}, {other} TO {old}, {new} TO {other}"],
            [*shadow, f"RENAME TABLE {old} TO {new}_old, {new} TO {old}", f"DROP TABLE {new}_old"],
            [f"DROP TABLE {old}", f"CREATE TABLE {old} ({key}, {columns})"],
            [f"CREATE INDEX {self._name('k')} ON {old} ({random.choice(table.columns).name})"],
            [f"CREATE VIEW {new} AS SELECT * FROM {old}", f"OPTIMIZE TABLE {old}", f"DROP VIEW {new}"],
        ]
        return random.choice(choices + [[f"DROP TABLE IF EXISTS {old}, {new}"]] * 2 * (len(names) > 6))


def _with(settings: dict[str, str], statements: list[str]) -> list[str]:
    before = [line for name, value in settings.items() for line in (f"SET @{name} = @@{name}", f"SET {name} = {value}")]
    return [*before, *statements, *(f"SET {name} = @{name}" for name in settings)]

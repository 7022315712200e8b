"""The tables and the load of a MySQL source."""

from contextlib import closing, suppress

import pymysql

from chaos.workload import PAUSE_SECONDS, ROWS, SCHEMA, Workload
from support.load import numbers

TABLES = [
    f"CREATE DATABASE {SCHEMA} CHARACTER SET utf8mb4",
    f"USE {SCHEMA}",
    "CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL, reserve BIGINT NOT NULL)",
    "CREATE TABLE savings (id INT PRIMARY KEY, balance BIGINT NOT NULL)",
    "CREATE TABLE journal (amount BIGINT NOT NULL)",  # no key, so a row applied twice shows
    "CREATE TABLE seats (id INT PRIMARY KEY, place INT NOT NULL UNIQUE)",
    "CREATE TABLE shifting (id INT PRIMARY KEY, a INT, b INT)",
    "CREATE TABLE bulk (id INT PRIMARY KEY, pad MEDIUMTEXT)",
    "CREATE TABLE notes (id INT PRIMARY KEY, note VARCHAR(20))",  # only faults write to it
    f"INSERT INTO notes SELECT i, '' FROM {numbers(ROWS)}",
    f"INSERT INTO accounts SELECT i, 0, 0 FROM {numbers(ROWS)}",
    f"INSERT INTO savings SELECT i, 0 FROM {numbers(ROWS)}",
    f"INSERT INTO seats SELECT i, i FROM {numbers(ROWS)}",
    "INSERT INTO journal VALUES (0)",
]

_LOST_CONNECTION = {1053, 2003, 2006, 2013}


class MySQLWorkload(Workload):
    """It runs on whichever server is the primary."""

    def __init__(self, pair, seed):
        self._pair = pair
        super().__init__(seed)

    def _work(self):
        while not self._stop.wait(PAUSE_SECONDS):
            try:
                self._use(self._pair.primary)
            except pymysql.OperationalError as error:
                if error.args[0] not in _LOST_CONNECTION:
                    raise

    def _use(self, server):
        connection = server.connect(database=SCHEMA, autocommit=False, ssl_disabled=True)
        with suppress(pymysql.InterfaceError), closing(connection), connection.cursor() as cursor:
            while not self._stop.wait(PAUSE_SECONDS):
                with self._turn:
                    if server is not self._pair.primary:
                        return
                    self._commit_one(connection, cursor)

    def _transfer(self, cursor):
        (one, other), amount = self._two(), self._chance.randint(1, 5)
        cursor.execute(
            f"UPDATE accounts SET balance = balance - {amount}, reserve = reserve + {amount} WHERE id = {one}"
        )
        cursor.execute(f"INSERT INTO journal VALUES ({amount})")
        cursor.execute(f"UPDATE savings SET balance = balance + {amount} WHERE id = {other}")
        cursor.execute(f"UPDATE accounts SET reserve = reserve - {amount} WHERE id = {other}")

    def _touch(self, cursor):
        cursor.execute("REPLACE INTO shifting (id, a, b) VALUES (%s, %s, %s)", [*self._two(), self.transactions])

    def _alter(self, cursor):
        """It looks first, since the last statement may or may not have outlived its server."""
        extra = cursor.execute("SHOW COLUMNS FROM shifting LIKE 'extra'")
        cursor.execute("SHOW TABLES LIKE 'passing%'")
        passing, new = next(iter(cursor), [None])[0], f"passing{self._chance.getrandbits(32):08x}"
        choices = [
            "ALTER TABLE shifting CHANGE a b INT, CHANGE b a INT",  # done twice, it undoes itself
            "ALTER TABLE shifting " + ("DROP extra" if extra else f"ADD extra INT DEFAULT {self.transactions}"),
            "TRUNCATE shifting",
        ]
        if passing:
            choices += [f"RENAME TABLE {passing} TO {new}", f"DROP TABLE {passing}"]
            cursor.execute(f"INSERT IGNORE INTO {passing} VALUES ({self.transactions})")
        else:
            choices += [f"CREATE TABLE {new} (id INT PRIMARY KEY)"] * 2
        cursor.execute(self._chance.choice(choices))

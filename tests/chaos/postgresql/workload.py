"""The tables and the load of a PostgreSQL source. Most of its updates leave a large value unchanged, and so unsent."""

from contextlib import suppress

import psycopg

from chaos.workload import PAUSE_SECONDS, ROWS, SCHEMA, SUMS, Workload

ACCOUNTS = 400
KEYS = 1000  # few enough that a key is soon used again


def _large(seal):
    """Return the SQL for 3,200 characters that begin with that text of 32."""
    return f"repeat({seal}, 100)"


_SEALED = "seal text NOT NULL, photo text NOT NULL"
_SEAL = f"md5(i::text), {_large('md5(i::text)')}"
TABLES = [
    f"CREATE SCHEMA {SCHEMA}",
    f"SET search_path = {SCHEMA}",
    f"CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, reserve bigint NOT NULL, {_SEALED})",
    f"CREATE TABLE savings (id int PRIMARY KEY, balance bigint NOT NULL, {_SEALED}) PARTITION BY RANGE (id)",
    f"CREATE TABLE savings_low PARTITION OF savings FOR VALUES FROM (MINVALUE) TO ({KEYS // 2})",
    f"CREATE TABLE savings_high PARTITION OF savings FOR VALUES FROM ({KEYS // 2}) TO (MAXVALUE)",
    "CREATE TABLE journal (amount bigint NOT NULL, checks int NOT NULL DEFAULT 0, memo text)",
    "ALTER TABLE journal REPLICA IDENTITY FULL",  # it has no key, so a row applied twice shows
    f"CREATE TABLE seats (id int PRIMARY KEY, place int NOT NULL UNIQUE, {_SEALED})",
    # Values that are not compressed are stored out of line from 2 kB on.
    *(f"ALTER TABLE {table} ALTER photo SET STORAGE EXTERNAL" for table in ("accounts", "savings", "seats")),
    "ALTER TABLE journal ALTER memo SET STORAGE EXTERNAL",
    "CREATE TABLE shifting (id int PRIMARY KEY, a int, b int)",
    "CREATE TABLE bulk (id int PRIMARY KEY, pad text)",
    "CREATE TABLE notes (id int PRIMARY KEY, note text)",  # only faults write to it
    "CREATE TABLE beats (id int PRIMARY KEY, number int NOT NULL)",  # shows that changes flow during the first copy
    "INSERT INTO beats VALUES (1, 0)",
    f"INSERT INTO notes SELECT i, '' FROM generate_series(1, {ROWS}) i",
    f"INSERT INTO accounts SELECT i * {KEYS // ACCOUNTS}, 0, 0, {_SEAL} FROM generate_series(1, {ACCOUNTS}) i",
    f"INSERT INTO savings SELECT i * {KEYS // ROWS}, 0, {_SEAL} FROM generate_series(1, {ROWS}) i",
    f"INSERT INTO seats SELECT i, i, {_SEAL} FROM generate_series(1, {ROWS}) i",
    "INSERT INTO journal VALUES (0)",
]

# Besides the sums, a table must have all of its rows, each with its own large value.
SUMS_AND_SEALS = SUMS.replace(
    "SELECT",
    "SELECT "
    + "".join(
        f"(SELECT COUNT(*) - {rows} FROM {SCHEMA}.{table} WHERE SUBSTR(photo, 1, 32) = seal),"
        f" (SELECT COUNT(*) - {rows} FROM {SCHEMA}.{table}),"
        for table, rows in {"accounts": ACCOUNTS, "savings": ROWS}.items()
    ),
    1,
)


def connect(server, **options):
    return server.connect(options=f"-c search_path={SCHEMA}", **options)


def any_key(table, chance):
    """Return the SQL for the key of a random row."""
    place = chance.randrange(ACCOUNTS if table == "accounts" else ROWS)
    return f"(SELECT id FROM {table} ORDER BY id LIMIT 1 OFFSET {place})"


def transfer(chance):
    """Return the statements of one transfer. No sum holds between the second and the third."""
    amount, memo = chance.randint(1, 5), _large("md5('')") if chance.random() < 0.1 else "NULL"
    return [
        f"UPDATE accounts SET balance = balance - {amount}, reserve = reserve + {amount}"
        f" WHERE id = {any_key('accounts', chance)}",
        f"INSERT INTO journal VALUES ({amount}, 0, {memo})",
        f"UPDATE savings SET balance = balance + {amount} WHERE id = {any_key('savings', chance)}",
        f"UPDATE accounts SET reserve = reserve - {amount} WHERE id = {any_key('accounts', chance)}",
    ]


class PostgreSQLWorkload(Workload):
    def __init__(self, server, seed):
        self._server = server
        super().__init__(seed)

    def _work(self):
        while not self._stop.wait(PAUSE_SECONDS):
            with suppress(psycopg.OperationalError), connect(self._server, autocommit=False) as connection:
                while not self._stop.wait(PAUSE_SECONDS):
                    with self._turn, connection.cursor() as cursor:
                        self._commit_one(connection, cursor)

    def _acts(self):
        return super()._acts() | {self._renumber: 0.25, self._spread: 0.1, self._reseal: 0.05, self._audit: 0.03}

    def _transfer(self, cursor):
        for statement in transfer(self._chance):
            cursor.execute(statement)

    def _renumber(self, cursor):
        """Move rows to free keys, perhaps in another partition, with a transfer in between."""
        chance = self._chance
        for table in chance.choices(["accounts", "savings"], [3, 1], k=chance.randint(1, 3)):
            old = cursor.execute(f"SELECT {any_key(table, chance)}").fetchone()[0]
            for new in chance.sample(range(1, KEYS + 1), chance.randint(1, 2)):
                free = f"NOT EXISTS (SELECT FROM {table} WHERE id = {new})"
                if cursor.execute(f"UPDATE {table} SET id = {new} WHERE id = {old} AND {free}").rowcount:
                    old = new
            if chance.random() < 0.3:
                self._transfer(cursor)

    def _spread(self, cursor):
        """Update a tenth of the accounts, so that most chunks of a copy meet a sparse update."""
        some = f"UPDATE accounts SET reserve = reserve + 1 WHERE id % 10 = {self._chance.randrange(10)}"
        total = cursor.execute(some).rowcount
        cursor.execute(
            f"UPDATE accounts SET reserve = reserve - {total} WHERE id = {any_key('accounts', self._chance)}"
        )

    def _reseal(self, cursor):
        """Replace a large value, so that an old one in a target shows."""
        table, seal = self._chance.choice(["accounts", "savings", "seats"]), f"'{self._chance.getrandbits(128):032x}'"
        key = any_key(table, self._chance)
        cursor.execute(f"UPDATE {table} SET seal = {seal}, photo = {_large(seal)} WHERE id = {key}")

    def _audit(self, cursor):
        """Update one of the journal's rows, which may have equals, and whose large value is only in the old row."""
        row = "(SELECT ctid FROM journal ORDER BY memo IS NULL, checks LIMIT 1)"
        cursor.execute(f"UPDATE journal SET checks = checks + 1 WHERE ctid = {row}")

    def _touch(self, cursor):
        cursor.execute(
            "INSERT INTO shifting (id, a, b) VALUES (%s, %s, %s)"
            " ON CONFLICT (id) DO UPDATE SET a = excluded.a, b = excluded.b",
            [*self._two(), self.transactions],
        )

    def _alter(self, cursor):
        """Its statements share a transaction with rows of the same table."""
        extra = cursor.execute("SELECT FROM pg_attribute WHERE attrelid = 'shifting'::regclass AND attname = 'extra'")
        change = "DROP extra" if extra.rowcount else f"ADD extra int DEFAULT {self.transactions}"
        found = cursor.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'passing%'").fetchone()
        new = f"passing{self._chance.getrandbits(32):08x}"
        choices = [
            "; ".join(f"ALTER TABLE shifting RENAME {old} TO {name}" for old, name in ("ac", "ba", "cb")),
            f"ALTER TABLE shifting {change}",
            "TRUNCATE shifting",
        ]
        if found:
            choices += [f"ALTER TABLE {found[0]} RENAME TO {new}", f"DROP TABLE {found[0]}"]
            cursor.execute(f"INSERT INTO {found[0]} VALUES ({self.transactions}) ON CONFLICT DO NOTHING")
        else:
            choices += [f"CREATE TABLE {new} (id int PRIMARY KEY)"] * 2
        self._touch(cursor)
        cursor.execute(self._chance.choice(choices))
        self._touch(cursor)

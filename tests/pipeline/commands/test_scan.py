"""The first pass of `verify` and the scrub, on real servers and with the pipeline stopped."""

from contextlib import closing
from itertools import islice

import pytest

from support.load import numbers
from support.waiting import eventually
from tailrace.compare.readers import WHOLE, Expected, Wanted
from tailrace.model.table import Column, Kind, Table, TableName, Type
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import Kafka
from tailrace_capture.source import source_of
from tailrace_control.verify.catching_up import CatchingUp
from tailrace_control.verify.comparer import Comparer
from tailrace_control.verify.scan import Scan
from tailrace_writers.targets.mysql.verify import MySQLReader
from tailrace_writers.targets.postgresql.verify import PostgreSQLReader

# Each type with a value, and with another that is nearly the same.
TYPES = [
    ("INT", "-5", "5"),
    ("INT(6) ZEROFILL", "7", "70"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551614"),
    ("DECIMAL(30,4)", "-0.0100", "-0.1"),
    ("FLOAT", "1.1", "1.1000001"),
    ("DOUBLE", "100", "100.00000000000001"),
    ("BIT(5)", "b'00101'", "b'00100'"),
    ("YEAR", "2001", "2002"),
    ("DATE", "'0999-12-30'", "'0999-12-03'"),
    ("DATETIME", "'2020-01-10 10:00:00'", "'2020-01-10 10:00:01'"),
    ("DATETIME(3)", "'1960-01-10 10:00:00.000'", "'1960-01-10 10:00:00.001'"),
    ("TIMESTAMP(6)", "'2020-01-10 10:00:00.10'", "'2020-01-10 10:00:00.01'"),
    ("TIME(2)", "'-100:00:10.50'", "'100:00:10.50'"),
    ("CHAR(4) CHARACTER SET ascii", "'N'", "'n'"),
    ("VARCHAR(9)", "'é,1:😀'", "'é,1:😀 '"),
    ("VARCHAR(9) CHARACTER SET latin1", "'é€'", "'e€'"),
    ("TEXT", "''", "' '"),
    ("VARBINARY(4)", "'ab'", "'aB'"),
    ("ENUM('a','b')", "'b'", "'a'"),
    ("SET('a','b')", "'a,b'", "'a'"),
    ("JSON", """'{"a": [1, "é"]}'""", """'{"a": [1, "e"]}'"""),
]


def fail(_, error):
    raise error


def opened(comparer, schema, table):
    return list(comparer.open(TableName(schema, table), ["mysql", "postgres"]).values())


def selects(source):
    return int(source.run("SHOW GLOBAL STATUS LIKE 'Com_select'")[0][1])


def test_checksums_and_steps(deploy, source, mysql, postgres, schema):
    for table, nullable in (("typed", "NULL"), ("masked", "NOT NULL")):
        columns = ", ".join(f"c{n} {type} {nullable}" for n, (type, _, _) in enumerate(TYPES))
        source.run(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, email VARCHAR(9), {columns})",
            f"INSERT INTO {table} VALUES (1, 'ann@x', {', '.join(value for _, value, _ in TYPES)})",
            f"INSERT INTO {table} VALUES (2, NULL, {', '.join(value for _, _, value in TYPES)})",
        )
    source.run(
        "INSERT INTO typed (id) VALUES (3)",
        "CREATE TABLE ruled LIKE typed",
        "INSERT INTO ruled SELECT * FROM typed",
        "CREATE TABLE numbered (id INT PRIMARY KEY, n INT)",
        f"INSERT INTO numbered SELECT i, i FROM {numbers(500)}",
        *(
            f"CREATE TABLE {table} (id VARCHAR(9) PRIMARY KEY, n INT)"
            for table in ("words", "hidden", "part_1", "part_2")
        ),
        f"INSERT INTO words SELECT CONCAT(ELT(1 + i % 4, 'a', 'B', 'é', '''\\\\'), i), i FROM {numbers(500)}",
        *(f"INSERT INTO {table} SELECT * FROM words" for table in ("hidden", "part_1", "part_2")),
    )
    rules = {
        f"{schema}.masked": {"mask": {"email": "sha256"}},
        f"{schema}.hidden": {"mask": {"id": "sha256"}},
        f"{schema}.part_*": {"rename": f"{schema}.parts"},
    }
    deployment = deploy(f"{schema}.*", rules=rules)
    deployment.settings["targets"]["postgres"]["rules"] = {f"{schema}.ruled": {"where": "id <> 2"}}
    deployment.save()
    deployment.start().catch_up()
    deployment.kill()
    pipeline = deployment.pipeline
    catching_up = CatchingUp(StatusStore(pipeline), 1)
    with closing(Comparer(pipeline, Kafka(pipeline), source_of(pipeline).verifier(), catching_up)) as comparer:
        for state in comparer.targets.values():
            state.load()
        for table in ("typed", "masked", "ruled"):
            check_checksums(opened(comparer, schema, table), source)
        check_each_column_counts(opened(comparer, schema, "masked"), mysql, postgres, f"{schema}.masked")
        for table in ("numbered", "words", "hidden", "part_1"):
            check_steps(comparer, schema, table, source, mysql, postgres)


def check_checksums(comparisons, source):
    """Both targets agree with one query of the source's, so no row of an equal table is compared in Python."""
    wanted = {each: Wanted(each.ours, each.theirs.verbatim) for each in comparisons}
    assert list(comparisons[0].ours.rows())  # which also connects, with queries of its own
    before = selects(source)
    checksums = comparisons[0].ours.checksums(WHOLE, set(wanted.values()))
    assert selects(source) == before + 1
    for each in comparisons:
        assert each.theirs.checksum(WHOLE) == checksums[wanted[each]], (each.target, each.expected.name)


def check_each_column_counts(comparisons, mysql, postgres, table):
    for each, target in zip(comparisons, (mysql, postgres), strict=True):
        seen = {each.theirs.checksum(WHOLE)}
        for n in range(len(TYPES)):
            other = f"SELECT c{n} FROM (SELECT c{n} FROM {table} WHERE id = 2 LIMIT 1) other"
            target.run(f"UPDATE {table} SET c{n} = ({other}) WHERE id = 1")
            seen.add(each.theirs.checksum(WHOLE))
        assert len(seen) == len(TYPES) + 1


def check_steps(comparer, schema, table, source, mysql, postgres):
    def scan(comparisons, resumable, advance=lambda _: None):
        scanning = Scan(comparisons, fail, resumable=resumable, advance=advance)
        scanning.rows = 130
        return scanning.steps()

    def assert_idle():
        locks = (  # InnoDB's own threads take such locks too, to purge rows and renew statistics
            "SELECT lock_type FROM performance_schema.metadata_locks JOIN performance_schema.threads"
            f" ON thread_id = owner_thread_id WHERE object_schema = '{schema}' AND type = 'FOREGROUND'"
        )
        eventually(lambda: source.run(locks) == mysql.run(locks) == [], 5)
        busy = "state IN ('active', 'idle in transaction') AND query LIKE ANY (ARRAY['%FETCH%', '%DECLARE%'])"
        assert postgres.run(f"SELECT 1 FROM pg_stat_activity WHERE {busy} AND pid <> pg_backend_pid()") == []

    merged = table == "part_1"
    physical, shard = (
        (f"{schema}.parts", " AND _tailrace_origin LIKE '%part_1'") if merged else (f"{schema}.{table}", "")
    )
    for faults in (0, 4):
        for target in (mysql, postgres) if faults else ():
            target.run(
                f"UPDATE {physical} SET n = -1 WHERE n = 7{shard}",
                f"DELETE FROM {physical} WHERE n = 300{shard}",
                f"UPDATE {physical} SET id = '9999' WHERE n = 401{shard}",
            )
        for resumable in (False, True):
            comparisons, progress = opened(comparer, schema, table), []
            for _ in scan(comparisons, resumable, progress.append):
                assert_idle()
            for each in comparisons:
                found = len(each.suspects), each.result.source_rows, each.result.target_rows
                assert found == (faults, 500, 500 - bool(faults)), (table, each.target, resumable)
            assert 499 <= sum(progress) <= 500

    if table != "hidden":  # a masked key cannot be looked up in the source, so its scan keeps no place
        for whole in comparisons:
            cursor, suspects = None, set()
            for _ in range(12):
                comparer.close()
                (each,) = comparer.open(TableName(schema, table), [whole.target]).values()
                each.cursor = cursor or each.cursor
                more = list(islice(scan([each], True), 1))
                cursor, suspects = each.cursor, suspects | each.suspects
                if not more:
                    break
            assert (more, suspects) == ([], whole.suspects)


MYSQL_KEYS = [
    ("k VARCHAR(9) CHARACTER SET utf16, PRIMARY KEY (k DESC)", "CONCAT('é', i)", True),
    ("k CHAR(9) CHARACTER SET latin1, PRIMARY KEY (k)", "CONCAT(IF(i % 2, 'É', 'e'), i)", True),
    ("k VARBINARY(9), PRIMARY KEY (k, n DESC)", "UNHEX(IF(i % 2, 'ff00', 'ff'))", True),
    ("k DECIMAL(40,20) PRIMARY KEY", "1 + i * 0.00000000000000000001", True),
    ("k DATETIME(3), PRIMARY KEY (k, n)", "IF(i < 9, '0000-00-00', '2020-01-01 00:00:00.5')", True),
    ("k TIME(1) PRIMARY KEY", "SEC_TO_TIME((i - 9) / 2)", True),
    ("k ENUM('z','a'), PRIMARY KEY (k, n)", "1 + i % 2", False),
    ("k SET('z','a'), PRIMARY KEY (k, n)", "i % 4", False),
    ("k TEXT, PRIMARY KEY (k(5))", "i", False),
    ("k INT UNIQUE", "NULLIF(i, 3)", False),
    ("k INT NOT NULL", "i", False),
]
POSTGRESQL_KEYS = [
    ("k TEXT PRIMARY KEY", r"'é''\' || i", True),
    ("k BYTEA, PRIMARY KEY (k, n)", r"CASE WHEN i < 9 THEN '\xff00'::bytea ELSE '\xff' END", True),
    ("k REAL PRIMARY KEY", "i / 7.0", True),
    ("k BIGINT PRIMARY KEY", "i - 9", True),
    ("k TIMESTAMPTZ, PRIMARY KEY (k, n)", "CASE WHEN i < 9 THEN '-infinity' ELSE now() END", True),
    ("k INT UNIQUE", "NULLIF(i, 3)", False),
    ("k INT NOT NULL", "i", False),
]


@pytest.mark.parametrize("name", ["mysql", "postgres"])
def test_pages_have_every_row_once_or_are_refused(name, mysql, postgres, schema):
    target, reader, keys, twenty = {
        "mysql": (mysql, MySQLReader, MYSQL_KEYS, numbers(20)),
        "postgres": (postgres, PostgreSQLReader, POSTGRESQL_KEYS, "generate_series(1, 20) i"),
    }[name]
    target.run(f"CREATE SCHEMA {schema}")
    with closing(reader(target.url, {})) as reader:
        for number, (definition, value, pageable) in enumerate(keys):
            table = Table(TableName(schema, f"t{number}"), (Column(1, "n", Type(Kind.INTEGER, 4)),), key=(1,))
            target.run(
                f"CREATE TABLE {table.name} (n INT, {definition})",
                f"INSERT {'IGNORE' * (name == 'mysql')} INTO {table.name} SELECT i, {value} FROM {twenty}",
            )
            theirs = reader.open(Expected(table.name, table))
            assert theirs.pageable == pageable, definition
            place, pages = "", []
            while pageable and place is not None:
                rows, place = theirs.page(place, 6)
                pages.append([n for (n,) in rows])
            if pageable:
                assert list(map(len, pages)) == [6, 6, 6, 2], definition
                assert sorted(n for page in pages for n in page) == list(range(1, 21))
            elif "PRIMARY" not in definition:
                assert not theirs.ordered  # n may be NULL, and such a row is in no span

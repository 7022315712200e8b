"""A PostgreSQL source into `kafka://`, read by a plain consumer, and beside Debezium's own connector."""

import json

import pytest

from benchmarks.connect import Connect
from support.topics import read_topic
from support.waiting import eventually
from tailrace.topics.client import Kafka
from tailrace_control.local.server import HOST

UNAVAILABLE = "__debezium_unavailable_value"
BIG = "repeat('a', 9000)"
# The values in which Debezium's connector loses nothing. Its snapshots get dates before 1583 wrong.
TYPES = {
    "smallint": ["-32768"],
    "bigint": ["9223372036854775807"],
    "oid": ["4294967295"],
    "boolean": ["t", "f"],
    "real": ["1.1", "NaN", "Infinity", "-Infinity", "-0", "3.4028235e38"],
    "float8": ["1e22", "NaN", "-Infinity", "0.30000000000000004"],
    "numeric": ["1.500", "100", "0.00", "1e-90", "-128", "9" * 200 + ".5"],
    "numeric(10,2)": ["1.5", "-1.28", "0"],
    "numeric(100,40)": ["1.5"],
    "numeric(2,5)": ["0.00012"],
    "money": ["-1234.56", "92233720368547758.07"],
    "price": ["1.5"],
    "char(5)": ["a"],
    "varchar(5)": ["a ", "🐘"],
    "text": [""],
    "bytea": ["\\x00ff", ""],
    "date": ["2020-01-01", "0044-03-15 BC", "12000-01-01", "1582-10-10", "5874897-12-31"],
    "timestamp": ["2020-01-01 01:02:03.0004", "infinity", "-infinity", "0044-03-15 01:00 BC", "12000-01-01"],
    "timestamp(3)": ["1969-01-01 01:02:03.4", "infinity", "-infinity"],
    "timestamptz": ["2020-01-01 01:02:03.0004+02", "infinity", "0044-03-15 01:00 BC", "12000-01-01", "0001-02-29 BC"],
    "timestamptz(3)": ["2020-01-01 01:02:03.4", "0099-01-01"],
    "timestamptz(0)": ["2020-01-01"],
    "time": ["01:02:03.000004", "24:00"],
    "time(3)": ["01:02:03.4", "24:00"],
    "timetz": ["01:02:03.4+00", "00:00+00", "10:20:30+00"],
    "interval": ["1 year 2 mons 3 days 04:05:06.789123", "-1 days +00:00:01", "-00:00:00.5", "-1 year", "100:00"],
    "interval day to second(2)": ["3 days"],
    "bit(1)": ["1", "0"],
    "bit(10)": ["1000000001", "0000000001", "0000000000"],
    "varbit": ["", "100000000"],
    "uuid": ["00000000-0000-0000-0000-00000000000a"],
    "json": ['{"a":  1}'],
    "jsonb": ['{"a":1}', "null"],
    "xml": ["<a/>"],
    "mood": ["b,c"],
    "point": ["(1.5,2)"],
    "inet": ["192.0.2.1", "192.0.2.1/24"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "tstzrange": ["[2020-01-01,)"],
    "tsvector": ["a:1 b"],
    "citext": ["Ab"],
    "hstore": ['a=>"\\"1",b=>NULL,c=>""', ""],
    "ltree": ["a.b"],
    "int[]": ["{1,NULL}", "{}"],
    "text[]": ['{a,NULL,"NULL","b\\"c","","{,}","\\\\"}'],
    "char(3)[]": ["{a}"],
    "boolean[]": ["{t,f}"],
    "real[]": ["{1.1,NaN}"],
    "numeric[]": ["{1.50}"],
    "numeric(5,2)[]": ["{1.5}"],
    "bytea[]": ['{"\\\\x00ff"}'],
    "date[]": ["{2020-01-01}"],
    "timestamp(3)[]": ['{"2020-01-01 00:00:00.5"}'],
    "timestamptz[]": ['{"2020-01-01 00:00:00.5"}'],
    "time[]": ["{01:02:03.5}"],
    "timetz[]": ["{01:02:03+00}"],
    "uuid[]": ["{00000000-0000-0000-0000-00000000000a}"],
    "jsonb[]": ['{"[1]"}'],
    "mood[]": ["{a}"],
    "int4range[]": ['{"[1,2)"}'],
}
LARGE = {
    "text": BIG,
    "bytea": f"{BIG}::bytea",
    "jsonb": f"to_jsonb({BIG})",
    "hstore": f"hstore('a', {BIG})",
    "int[]": "array_fill(1, ARRAY[3000])",
    "bigint[]": "array_fill(1, ARRAY[3000])",
    "date[]": "array_fill('2020-01-01'::date, ARRAY[3000])",
    "text[]": f"ARRAY[{BIG}]",
    "bytea[]": f"ARRAY[{BIG}::bytea]",
    "uuid[]": "array_fill(md5('')::uuid, ARRAY[900])",
}


@pytest.fixture
def publish(deploy, source, kafka_server):
    def make(**options):
        section = {"url": f"kafka://{kafka_server.address}/{source.name}", "options": options}
        return deploy(target=None, others={"out": section}, channels=1)

    return make


@pytest.fixture
def messages(source, kafka_server):
    """Reads a table's topic as keys, values and the headers of key changes."""

    def read(table, prefix=source.name):
        return [
            (
                json.loads(message.key() or "null"),
                json.loads(message.value() or "null"),
                {name: json.loads(value) for name, value in message.headers() or () if name.endswith("key")},
            )
            for message in read_topic(kafka_server.address, f"{prefix}.public.{table}")
        ]

    return read


def test_envelopes_and_stand_ins(source, publish, messages):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, body text, list int[])",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        f"INSERT INTO t VALUES (1, 5, {BIG}, '{{1,NULL}}')",
        "CREATE TABLE flags (id int PRIMARY KEY, n int, list boolean[])",
        "ALTER TABLE flags ALTER list SET STORAGE EXTERNAL",
        "INSERT INTO flags VALUES (1, 0, array_fill(true, ARRAY[9000]))",
    )
    deployment = publish(schemas=False).start().catch_up()
    ((xid,),) = source.run("UPDATE t SET n = 6 RETURNING xmin::text::int8")
    source.run("UPDATE t SET id = 2", "ALTER TABLE t REPLICA IDENTITY FULL", "UPDATE t SET n = 7", "TRUNCATE t")
    source.run("UPDATE flags SET n = 1")
    (held,) = deployment.wait().held
    assert "flags" in held and "REPLICA IDENTITY FULL" in held

    row, found = {"id": 1, "n": 6, "body": UNAVAILABLE, "list": [1, None]}, messages("t")
    whole = row | {"id": 2, "body": "a" * 9000}
    assert [value and (value["op"], value["before"], value["after"]) for _, value, _ in found] == [
        ("r", None, whole | {"id": 1, "n": 5}),
        ("u", None, row),
        ("d", {"id": 1, "n": 0, "body": None, "list": None}, None),
        None,
        ("c", None, row | {"id": 2}),
        ("u", whole, whole | {"n": 7}),
        ("d", {"id": 2, "n": 0, "body": None, "list": None}, None),
        None,
        ("t", None, None),
    ]
    assert [headers for _, _, headers in found[2:5]] == [
        *[{"__debezium.newkey": {"id": 2}}] * 2,
        {"__debezium.oldkey": {"id": 1}},
    ]
    block = found[1][1]["source"]
    named = [block[name] for name in ("connector", "db", "schema", "table", "txId")]
    assert named == ["postgresql", source.name, "public", "t", xid]
    assert 0 < block["lsn"] < found[2][1]["source"]["lsn"] < found[-1][1]["source"]["lsn"]


@pytest.mark.slow
def test_a_value_that_debezium_would_lose_holds_its_table_until_an_option_is_set(source, publish, messages):
    cases = {  # a type, a value, the option that the remedy names, and what is written with it
        "nan": ("numeric(5,2)", "NaN", "decimals: string", "NAN"),
        "infinite": ("numeric", "-Infinity", "decimals: string", "NEGATIVE_INFINITY"),
        "day": ("date", "infinity", "zero_dates: null", None),
        "nested": ("int[]", "{{1},{2}}", '"integer[]"', "{{1},{2}}"),
        "rebased": ("text[]", "[0:0]={a}", "lossy_values: accept", ["a"]),
        "zoned": ("timetz", "01:02:03.4+05:30", "lossy_values: accept", "19:32:03.4Z"),
        "bits": ("varbit", "0101", '"bit varying"', "0101"),
        "span": ("interval", "300000 years", '"interval"', "300000 years"),
    }
    for table, (type, _, _, _) in cases.items():
        source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, v {type})")
    deployment = publish(schemas=False).start().catch_up()
    source.run(*(f"INSERT INTO {table} VALUES (1, '{value}')" for table, (_, value, _, _) in cases.items()))
    for table, (_, _, remedy, _) in cases.items():
        assert remedy in deployment.await_state(f"public.{table}", "held").remedy
        assert messages(table) == []

    deployment.settings["targets"]["out"]["options"] |= {
        "decimals": "string",
        "zero_dates": "null",
        "lossy_values": "accept",
        "text_types": ["integer[]", "bit varying", "interval"],
    }
    deployment.apply()
    deployment.kill("out")
    assert deployment.start().command("resume", "out").returncode == 0
    eventually(lambda: deployment.wait().equal)
    written = {table: [value["after"]["v"] for _, value, _ in messages(table)] for table in cases}
    assert written == {table: [case[3]] for table, case in cases.items()}


def essence(schema):
    """Without defaults and docs, which Tailrace does not carry."""
    if isinstance(schema, dict):
        return {key: essence(value) for key, value in schema.items() if key not in ("default", "doc")}
    return list(map(essence, schema)) if isinstance(schema, list) else schema


def comparable(message):
    """The message without its times and positions."""
    key, value, headers = essence(list(message))
    if value:
        payload = value["payload"]
        value["payload"] = {part: payload[part] for part in ("op", "before", "after", "transaction")}
        value["source"] = {part: payload["source"][part] for part in ("connector", "db", "schema", "table")}
        value["names"] = list(payload), list(payload["source"])
        value["txId"] = payload["op"] != "r" and payload["source"]["txId"]
    return key, value, headers


def row_of(id, place, *, required=False):
    values = (each[place] if place < len(each) else each[0] if required else None for each in TYPES.values())
    return f"({id}, {', '.join('NULL' if value is None else f'$${value}$$' for value in values)})"


@pytest.mark.slow
def test_the_same_messages_as_debezium(tmp_path, source, publish, messages, kafka_server):
    def columns(types, words=""):
        return ", ".join(f"c{place} {type} {words}" for place, type in enumerate(types))

    source.run(*(f"CREATE EXTENSION {name}" for name in ("citext", "hstore", "ltree")))
    source.run(
        "CREATE TYPE mood AS ENUM ('a', 'b,c')",
        "CREATE DOMAIN price AS numeric(8,2)",
        f"CREATE TABLE t (id int PRIMARY KEY, {columns(TYPES)})",
        f"CREATE TABLE required (id int PRIMARY KEY, {columns(TYPES, 'NOT NULL')})",
        f"CREATE TABLE large (id int PRIMARY KEY, n int, {columns(LARGE)})",
        *(f"ALTER TABLE large ALTER c{place} SET STORAGE EXTERNAL" for place in range(len(LARGE))),
        "CREATE TABLE whole (id int PRIMARY KEY, n int, body text)",
        "ALTER TABLE whole REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL",
        f"INSERT INTO t VALUES {row_of(99, 0)}",
    )
    deployment = publish().start().catch_up()
    theirs = f"theirs{source.name}"
    connector = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": HOST,
        "database.port": source.server.port,
        "database.user": "postgres",
        "database.password": "",
        "database.dbname": source.name,
        "plugin.name": "pgoutput",
        "slot.name": theirs,
        "schema.include.list": "public",
        "skipped.operations": "none",  # by default it leaves truncates out
        "topic.prefix": theirs,
        "topic.creation.default.partitions": 1,
        "topic.creation.default.replication.factor": 1,
    }

    def has(table, count):
        known = f"{theirs}.public.{table}" in Kafka(deployment.pipeline).admin.list_topics(timeout=10).topics
        return connect.running_tasks() and known and len(messages(table, theirs)) >= count

    counts = {"t": 7, "required": 8, "large": 8, "whole": 8}
    with Connect(tmp_path / "connect", kafka_server.address, [connector]) as connect:
        eventually(lambda: has("t", 1), 240, 1)
        source.run(
            f"INSERT INTO t VALUES {', '.join(row_of(place, place) for place in range(6))}",
            f"INSERT INTO required VALUES {row_of(1, 0, required=True)}",
            f"INSERT INTO large VALUES (1, 0, {', '.join(LARGE.values())})",
            f"INSERT INTO whole VALUES (1, 0, {BIG})",
        )
        for table, column in {"required": "c0", "large": "n", "whole": "n"}.items():
            changes = f"UPDATE {table} SET {column} = 1", f"UPDATE {table} SET id = 2", f"DELETE FROM {table}"
            source.run(*changes, f"TRUNCATE {table}")
        eventually(lambda: all(has(table, count) for table, count in counts.items()), 120, 1)
    deployment.catch_up()
    for table in counts:
        wanted = json.loads(json.dumps(messages(table, theirs)).replace(theirs, source.name))
        for ours, message in zip(map(comparable, messages(table)), map(comparable, wanted), strict=True):
            for image in ("before", "after") if ours[1] else ():  # these come first, for a failure that can be read
                assert ours[1]["payload"][image] == message[1]["payload"][image]
            assert ours == message

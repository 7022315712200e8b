"""Each further kind of topic of a `kafka://` target, beside the one that Debezium's MySQL connector writes."""

import json
import re

import pytest

from benchmarks.connect import Connect, mysql_source
from support.topics import read_topic
from support.waiting import eventually
from tailrace.topics.client import Kafka

pytestmark = pytest.mark.slow

DEFAULTS = (
    "a INT NOT NULL DEFAULT -1, b DECIMAL(6,2) NOT NULL DEFAULT 1.5, c VARCHAR(5) NOT NULL DEFAULT 'é', "
    "d DATE NOT NULL DEFAULT '2020-02-29', e DATETIME(6) NOT NULL DEFAULT '2020-01-02 03:04:05.6', "
    "f TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, g TIME NOT NULL DEFAULT '01:02:03', h BIT(1) NOT NULL DEFAULT 1, "
    "i ENUM('x', 'y') NOT NULL DEFAULT 'y', j DOUBLE NOT NULL DEFAULT 0.5, k YEAR NOT NULL DEFAULT 2020, "
    "l DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, m BIT(10) NOT NULL DEFAULT b'1000000001'"
)


def transforms(schema):
    """Debezium's settings for what the targets of the test do."""
    steps = {
        "outbox": {
            "type": "io.debezium.transforms.outbox.EventRouter",
            "route.by.field": "aggregate_type",
            "table.field.event.key": "aggregate_id",
            "table.fields.additional.placement": "kind:header:type",
            "route.topic.replacement": "theirs" + schema + ".event.${routedByValue}",
        },
        "flat": {"type": "io.debezium.transforms.ExtractNewRecordState"},
        "marked": {
            "type": "io.debezium.transforms.ExtractNewRecordState",
            "delete.tombstone.handling.mode": "rewrite-with-tombstone",
        },
        "routed": {
            "type": "org.apache.kafka.connect.transforms.RegexRouter",
            "regex": ".*",
            "replacement": f"theirs{schema}-routed",
        },
    }
    settings = {"transforms": ",".join(steps), "predicates": ",".join(steps)}
    for table, step in steps.items():
        settings |= {f"transforms.{table}.{name}": value for name, value in (step | {"predicate": table}).items()}
        settings[f"predicates.{table}.type"] = "org.apache.kafka.connect.transforms.predicates.TopicNameMatches"
        settings[f"predicates.{table}.pattern"] = rf".*\.{table}"
    return settings


def test_topic_by_topic(tmp_path, source, schema, deploy, kafka_server):
    address, ours, theirs = kafka_server.address, f"ours{schema}", f"theirs{schema}"
    source.run(
        f"CREATE TABLE t (id INT PRIMARY KEY, {DEFAULTS})",
        "CREATE TABLE outbox (id CHAR(2) PRIMARY KEY, aggregate_type TEXT, "
        "aggregate_id VARCHAR(9) NOT NULL, kind INT, payload JSON)",
        *(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)" for table in ("flat", "marked", "routed")),
        "INSERT INTO t (id) VALUES (9)",
    )
    outbox = {"topic": "aggregate_type", "key": "aggregate_id", "payload": "payload"}
    outbox |= {"route": ours + ".event.{topic}", "headers": {"type": "kind"}}

    def target(tables, **options):
        return {"url": f"kafka://{address}/{ours}", "tables": [f"{schema}.{t}" for t in tables], "options": options}

    topics = {"*.routed": "{prefix}-{table}"}
    targets = {
        "out": target(("t", "outbox", "routed"), schema_changes=True, heartbeats="1s", transactions=True, topics=topics)
        | {"rules": {f"{schema}.outbox": {"options": {"outbox": outbox}}}},
        "flat": target(["flat"], flat=True),
        "marked": target(["marked"], flat=True, flat_deletes="rewrite"),
    }
    deployment = deploy(f"{schema}.*", targets=[], others=targets, channels=1).start()
    connector = mysql_source(source.server, address, theirs) | transforms(schema)
    connector |= {"database.include.list": schema, "provide.transaction.metadata": True, "heartbeat.interval.ms": 5000}

    def parsed(part):
        """Without a GTID, a transaction's id has a position, and Debezium's is that of the next binlog event."""
        return json.loads(re.sub(rb",pos=\d+", b"", (part or b"null").replace(theirs.encode(), ours.encode())))

    def read(prefix, topic):
        if topic.format(prefix) not in Kafka(deployment.pipeline).admin.list_topics(timeout=10).topics:
            return []
        return [
            (
                *map(parsed, (m.key(), m.value())),
                {name: value for name, value in m.headers() or () if not name.startswith("__debezium.context")},
            )
            for m in read_topic(address, topic.format(prefix))
        ]

    t, flat, marked = (f"{{}}.{schema}.{table}" for table in ("t", "flat", "marked"))
    with Connect(tmp_path / "connect", address, [connector]) as connect:
        eventually(lambda: connect.running_tasks() and read(theirs, t), 300, 1)
        deployment.catch_up()
        source.run("BEGIN", "INSERT INTO t (id) VALUES (1)", "INSERT INTO routed VALUES (1, 1)")
        source.run("""INSERT INTO outbox VALUES ('e1', 'order', '7', 4, '[1]'), ('e2', 'order', '8', NULL, NULL)""")
        source.run("DELETE FROM outbox", "DELETE FROM t WHERE id = 9", "COMMIT")
        source.run("ALTER TABLE t ADD z VARCHAR(3) DEFAULT 'z'")
        for table in ("flat", "marked"):
            source.run(f"INSERT INTO {table} VALUES (1, 1)", f"UPDATE {table} SET n = 2", f"DELETE FROM {table}")
        eventually(lambda: connect.running_tasks() and len(read(theirs, marked)) == 4, 120, 1)
    deployment.catch_up()

    def both(topic):
        return read(ours, topic), read(theirs, topic)

    for topic in (flat, marked, "{}.event.order"):
        found, wanted = both(topic)
        if topic == flat:  # Debezium's delete has a schema beside its null, and so is no tombstone to Kafka
            assert wanted[-1][1]["payload"] is None
            wanted[-1] = (wanted[-1][0], None, {})
        assert found == wanted != []

    for topic in (t, "{}-routed"):
        for (key, value, _), (their_key, their_value, _) in zip(*both(topic), strict=True):
            assert key == their_key and bool(value) == bool(their_value)
            if value:
                assert value["schema"] == their_value["schema"]
                for part in ("op", "before", "after", "transaction"):
                    assert value["payload"][part] == their_value["payload"][part]

    def counted(message):
        key, value, _ = message
        tables = sorted(value["payload"]["data_collections"] or (), key=str)
        return key, value["schema"], value["payload"] | {"ts_ms": 0, "data_collections": tables}

    found, wanted = both("{}.transaction")
    assert list(map(counted, found)) == list(map(counted, wanted[:2]))

    (key, value, _), (their_key, their_value, _) = (each[-1] for each in both("__debezium-heartbeat.{}"))
    assert (key, value["schema"]) == (their_key, their_value["schema"])

    (key, value, _), (their_key, their_value, _) = (each[-1] for each in both("{}"))
    assert (key, value["schema"]) == (their_key, their_value["schema"])
    (change,), (their_change,) = (each["payload"]["tableChanges"] for each in (value, their_value))
    assert (change["type"], change["id"]) == (their_change["type"], their_change["id"])
    for column, wanted in zip(change["table"]["columns"], their_change["table"]["columns"], strict=True):
        assert column == wanted | ({"length": None} if column["enumValues"] else {})

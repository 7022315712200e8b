"""A consumer of a `kafka://` target that keeps the last message of each key ends equal to the source."""

import json

import pytest
from confluent_kafka import OFFSET_END, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from support.topics import read_topic
from support.waiting import eventually
from tailrace.crash_points import Point
from tailrace.topics.client import Kafka

pytestmark = pytest.mark.slow


class Consumer:
    """Keeps the last row of each key's payload, and checks that no key is deleted twice."""

    def __init__(self, address, topic):
        self.address, self.topic, self.rows, self._offsets = address, topic, {}, {}
        self._spellings, self._partitions = set(), {}

    def read(self):
        for message in read_topic(self.address, self.topic):
            if message.offset() > self._offsets.get(message.partition(), -1) and message.key():
                self._offsets[message.partition()] = message.offset()
                key = json.dumps(json.loads(message.key())["payload"])
                assert self._partitions.setdefault(key, message.partition()) == message.partition()
                if not message.value():
                    assert key not in self.rows
                elif after := json.loads(message.value())["payload"]["after"]:
                    self.rows[key] = tuple(after.values())
                    self._spellings.add(message.key())
                else:
                    self._spellings.remove(message.key())
                    self.rows.pop(key, None)
        return sorted(self.rows.values())


@pytest.fixture
def publish(deploy, schema, kafka_server):
    def make(**options):
        target = {"url": f"kafka://{kafka_server.address}/ours", "options": options}
        return deploy(f"{schema}.*", targets=[], others={"out": target}, channels=2)

    return make


@pytest.fixture
def consumer(schema, kafka_server):
    return Consumer(kafka_server.address, f"ours.{schema}.t")


@pytest.fixture
def admin(kafka_server):
    return AdminClient({"bootstrap.servers": kafka_server.address})


def unlogged(source, statement):
    source.run("SET sql_log_bin = 0", statement, "SET sql_log_bin = 1")


def test_copies_truncates_and_new_keys_delete_what_is_gone(source, schema, publish, consumer, admin):
    def assert_equal():
        deployment.catch_up()
        assert consumer.read() == sorted(source.run("SELECT * FROM t"))

    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL)")
    source.run(f"INSERT INTO t VALUES {', '.join(f'({id}, {id + 100})' for id in range(20))}")
    deployment = publish(partitions=3).start()
    assert_equal()

    for expired in admin.delete_records([TopicPartition(consumer.topic, n, OFFSET_END) for n in range(3)]).values():
        expired.result()
    unlogged(source, "DELETE FROM t WHERE id < 5")
    source.run("ALTER TABLE t MODIFY id BIGINT")  # the key's schema changes, and its payload does not
    source.run("UPDATE t SET n = n + 100 WHERE id = 9")
    assert deployment.command("recopy", f"{schema}.t").returncode == 0
    assert_equal()
    assert len(consumer.rows) == 15

    source.run("ALTER TABLE t RENAME COLUMN id TO uid")
    assert_equal()
    assert all("uid" in key for key in consumer.rows)

    source.run("CREATE TABLE u (uid INT PRIMARY KEY, n INT NOT NULL)", "INSERT INTO u VALUES (7, 1), (70, 2)")
    source.run("RENAME TABLE t TO old, u TO t")
    assert_equal()

    deployment.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    source.run("TRUNCATE t", "INSERT INTO t VALUES (7, 3)")
    deployment.await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    assert_equal()


def test_a_kill_among_the_deletes_and_then_another_topic(source, schema, publish, consumer):
    def end():
        return Kafka(deployment.pipeline).true_ends([TopicPartition(consumer.topic, 0)], committed=True)[0]

    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (0)")
    source.run(*(f"INSERT INTO t SELECT id + {1 << power} FROM t" for power in range(14)))
    deployment = publish().start().catch_up()
    copied = end()
    source.run("TRUNCATE t", "INSERT INTO t VALUES (7)")
    eventually(lambda: end() > copied)
    deployment.kill("out")
    deployment.start().catch_up()
    assert consumer.read() == [(7,)]

    deployment.settings["targets"]["out"]["options"]["topics"] = {"*.t": "{schema}-moved"}
    deployment.apply()
    deployment.kill("out")
    source.run("INSERT INTO t VALUES (8)")
    deployment.start().catch_up()
    assert Consumer(consumer.address, f"{schema}-moved").read() == [(7,), (8,)]


def test_a_topic_that_was_written_without_a_ledger(source, schema, publish, consumer, kafka_server):
    """Taking it over at a position deletes nothing, and the first copy deletes only what is gone."""
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    deployment = publish()
    deployment.settings["source"]["start"] = "now"
    deployment.save()
    producer = Producer({"bootstrap.servers": kafka_server.address})
    Kafka(deployment.pipeline).create_topic(consumer.topic, 1, {})
    for id, op in ((1, "c"), (2, "c"), (3, "c"), (4, "c"), (4, "d")):
        payload = {"before": None, "after": {"id": id} if op == "c" else None, "source": {}, "op": op}
        key, value = ({"schema": {"type": "struct"}, "payload": each} for each in ({"id": id}, payload))
        producer.produce(consumer.topic, json.dumps(value), json.dumps(key))
    producer.flush()
    deployment.start().catch_up()
    assert consumer.read() == [(1,), (2,), (3,)]
    assert deployment.command("recopy", f"{schema}.t").returncode == 0
    deployment.catch_up()
    assert consumer.read() == [(1,), (2,)]


def test_a_message_that_the_broker_refuses_holds_only_its_table(source, schema, publish, consumer, admin):
    def limit(size):
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", f"ours.{schema}.big", incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()
        eventually(lambda: admin.describe_configs([resource])[resource].result()[entry.name].value == str(size))

    source.run(*(f"CREATE TABLE {table} (id INT PRIMARY KEY, v LONGTEXT)" for table in ("big", "t")))
    deployment = publish(client={"compression.type": "none"}).start().catch_up()
    limit(20_000)
    source.run("BEGIN", "INSERT INTO big VALUES (1, REPEAT('x', 90000))", "INSERT INTO t VALUES (1, 'x')", "COMMIT")
    assert "max.message.bytes" in deployment.await_state(f"{schema}.big", "held").remedy
    source.run("INSERT INTO t VALUES (2, 'y')")
    assert not deployment.wait().behind and consumer.read() == [(1, "x"), (2, "y")]
    limit(1_000_000)
    assert deployment.command("resume", "out").returncode == 0
    eventually(lambda: deployment.wait().equal)
    assert len(list(read_topic(consumer.address, f"ours.{schema}.big"))) == 1


def test_a_cascade_sends_only_its_own_deletes(source, publish, consumer):
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY) SELECT 0 id UNION SELECT 1",
        "CREATE TABLE t (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)",
        f"INSERT INTO t VALUES {', '.join(f'({id}, {int(id < 3)})' for id in range(1000))}",
    )
    deployment = publish().start().catch_up()
    source.run("DELETE FROM p WHERE id = 1")
    deployment.catch_up()
    assert consumer.read() == sorted(source.run("SELECT * FROM t"))
    sent = [
        json.loads(m.value())["payload"] for m in list(read_topic(consumer.address, consumer.topic))[1000:] if m.value()
    ]
    assert [(each["op"], each["before"]) for each in sent] == [("d", {"id": id, "p": 1}) for id in range(3)]


def test_a_delete_leaves_nothing_under_the_keys_earlier_schema(source, publish, consumer):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment = publish(partitions=3).start().catch_up()
    source.run("ALTER TABLE t MODIFY id BIGINT", "DELETE FROM t")
    deployment.catch_up()
    compacted = {message.key(): message.value() for message in read_topic(consumer.address, consumer.topic)}
    assert list(compacted.values()) == [None, None]

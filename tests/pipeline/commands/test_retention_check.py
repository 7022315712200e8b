"""What `check` says of the topics and of the disk that they need."""

from contextlib import closing

import pytest
from confluent_kafka.cimpl import NewTopic

from support.load import numbers
from tailrace.config.pipeline import Topics
from tailrace.findings import Severity
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace.topics.client import Kafka
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.startup.size_estimate import Volume, measure
from tailrace_control.check import disk
from tailrace_control.check.preflight import Preflight

WEEK = {"retention.ms": str(7 * 86400_000)}


def make_topics(deployment, topics):
    admin = Kafka(deployment.pipeline).admin
    new = [NewTopic(f"{deployment.name}.{name}", count, 1, config=config) for name, (count, config) in topics.items()]
    for created in admin.create_topics(new).values():
        created.result()


def test_each_fault_of_a_topic_made_beforehand_is_named(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*", targets=["mysql"])
    topics = {
        "state": (1, {"cleanup.policy": "compact,delete"}),
        "routed": (2, WEEK | {"message.timestamp.type": "LogAppendTime", "max.message.bytes": "500000"}),
        "marks": (1, {"retention.ms": "3600000", "retention.bytes": "1000000"}),
        f"changes.{schema}": (1, WEEK | {"cleanup.policy": "compact"}),
    }
    make_topics(deployment, topics)
    found = {
        (finding.error.cause.split()[0].partition(".")[2], finding.error.remedy.split()[-1], finding.severity)
        for finding in Preflight(deployment.pipeline, first=True).findings
        if finding.error.side == "kafka"
    }
    assert found == {
        ("state", "4", Severity.PROBLEM),
        ("state", "cleanup.policy=compact", Severity.PROBLEM),
        ("routed", "4", Severity.PROBLEM),
        ("routed", "message.timestamp.type=CreateTime", Severity.PROBLEM),
        ("routed", "max.message.bytes=1000000", Severity.PROBLEM),
        ("marks", "retention.ms=604800000", Severity.NOTE),
        ("marks", "retention.bytes=-1", Severity.NOTE),
        (f"changes.{schema}", "cleanup.policy=delete", Severity.PROBLEM),
    }


@pytest.mark.slow
def test_a_pipeline_runs_on_topics_made_beforehand(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB)", "INSERT INTO t VALUES (1, 'copied')")
    deployment = deploy(f"{schema}.*", targets=["postgres"], channels=2)
    least = WEEK | {"max.message.bytes": "1000000"}
    topics = {"routed": (3, least), "marks": (2, least), f"changes.{schema}": (7, least)}
    make_topics(deployment, topics | {"state": (4, {"cleanup.policy": "compact"})})
    assert [each for each in Preflight(deployment.pipeline, first=True).findings if each.error.side == "kafka"] == []
    deployment.start().catch_up()
    source.run(f"INSERT INTO t SELECT i + 1, RANDOM_BYTES(1000) FROM {numbers(3000)}")
    deployment.assert_equal(schema)
    deployment.settings |= {"channels": 6, "topics": {"retention": "1d"}}
    deployment.save()
    assert Preflight(deployment.pipeline, first=False).findings == []  # those are for apply to change


def test_the_estimate_counts_baselines_and_replicas_and_warns(tmp_path):
    volume = Volume(rows=0, table_bytes=10**15, log_rate=10**6 / 86400)
    once, often = (disk.Estimate.of(volume, Topics(**more)) for more in ({}, {"baseline_every": "3d"}))
    assert (often.copies, often.changes) == (3 * once.copies, pytest.approx(8e6 * disk.PER_BINLOG_BYTE))
    [private] = disk.disk_findings(volume, Topics(), 1, tmp_path / "not" / "yet")
    assert "is free\n  fix: shorten topics.retention" in str(private)
    assert str(next(disk.disk_findings(volume, Topics(), 5, None))).endswith("times 3 replicas")


@pytest.mark.slow
def test_the_estimate_is_near_what_the_broker_stores(source, schema, deploy, kafka_server):
    def stored():
        return sum(file.stat().st_size for file in kafka_server.data.glob(f"{deployment.name}.*/*.log"))

    def binlog_bytes():
        return sum(size for _, size, *_ in source.run("SHOW BINARY LOGS"))

    def volume():
        with closing(Connection(Address.parse(source.url))) as connection:
            return measure(connection, [TableName(schema, "t")])

    texts = "CONCAT(MD5(i), '@example.com'), CONCAT('Order ', i, ' is to be left at the door of ', SHA1(i))"
    row = f"i, i * 7919 % 100003, i / 7, NOW() - INTERVAL i SECOND, {texts}"
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n BIGINT, price DECIMAL(12, 2), at DATETIME, mail VARCHAR(99), note TEXT)",
        f"INSERT INTO t SELECT {row} FROM {numbers(50_000)} ORDER BY i",
        "ANALYZE TABLE t",
    )
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    before, copied, log_size = volume(), stored(), binlog_bytes()
    for first in range(0, 20_000, 10):
        source.run(f"UPDATE t SET n = n + 1 WHERE id BETWEEN {first} AND {first + 9}")
    source.run(f"INSERT INTO t SELECT {row.replace('i,', 'i + 50000,', 1)} FROM {numbers(10_000)}")
    deployment.catch_up()
    logged, streamed = binlog_bytes() - log_size, stored() - copied
    print(f"{before}: {copied} bytes copied; {logged} bytes of binlog: {streamed} bytes streamed")
    assert 0.67 < disk.Estimate.of(before, Topics()).copies / copied < 1.5
    assert 0.67 < logged * disk.PER_BINLOG_BYTE / streamed < 1.5

"""Two files with one name, on one Kafka or on one target server."""

import copy
import json
import time
from contextlib import closing

import pytest

from support.brokers import delete_topic
from support.deployment import least_privileged
from support.proxy import Proxy
from support.waiting import eventually
from tailrace.runtime.reports import ServiceReport
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import send
from tailrace.topics.requests import BINDING, Requester
from tailrace.topics.state_topic import Part
from tailrace_control.admission.stored_identity import StoredIdentity
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.redis import RedisServer


def twin_of(deployment, name="twin"):
    """Another file with the same settings, whose services log elsewhere."""
    twin = copy.copy(deployment)
    twin.settings, twin.children = json.loads(json.dumps(deployment.settings)), {}
    twin.folder = deployment.folder / name
    twin.file = twin.folder / "pipeline.yaml"
    twin.folder.mkdir()
    return twin


def refused(deployment, *command, code=2):
    done = deployment.command(*command)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def other_database(postgres, schema):
    postgres.run(f"CREATE DATABASE {schema}")
    return f"{postgres.url.rpartition('/')[0]}/{schema}"


def test_a_writer_that_has_just_stopped_no_longer_uses_its_target(schema, deploy):
    pipeline = deploy(f"{schema}.*", targets=["mysql"]).pipeline
    stored, status_store = StoredIdentity(pipeline), StatusStore(pipeline)
    status_store.join("router", "elsewhere 6 token", 600)
    status_store.join("writer:mysql", "elsewhere 7 token", 600)
    fresh = ServiceReport(at=time.time() + 600, host="elsewhere", pid=7)
    status_store.post("writer:mysql", 0, fresh, {}, whole=True)
    assert stored.is_in_use("mysql")
    status_store.leave("writer:mysql", "elsewhere 7 token")
    assert not stored.is_in_use("mysql")


@pytest.mark.slow
def test_a_second_file_is_refused_and_a_target_is_moved_on_purpose(source, mysql, postgres, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mysql.run(f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    twin, elsewhere = twin_of(deployment), other_database(postgres, schema)
    twin.settings["source"]["url"], twin.settings["targets"]["postgres"]["url"] = least_privileged(mysql), elsewhere
    twin.save()
    said = refused(twin, "check", code=1)
    assert "reads another source" in said
    assert "tailrace move /" in said and ".yaml postgres" in said
    for service in (["capture"], ["router"], ["writer", "postgres"]):
        assert f"the pipeline {deployment.name} " in refused(twin, *service)
    assert len(StatusStore(deployment.pipeline).leases()) == 3
    assert "is running" in refused(twin, "move", "postgres", "--yes")
    source.run("INSERT INTO t VALUES (2)")
    deployment.assert_equal(schema)
    assert "working again" not in deployment.log.partition("is copied")[2]

    deployment.kill("postgres")
    deployment.settings["targets"]["postgres"]["url"] = elsewhere
    deployment.save()
    with closing(postgres.connection):
        postgres.connection = postgres.connect(dbname=schema)
    assert postgres.run("SELECT FROM pg_namespace WHERE nspname = '_tailrace'") == []
    assert "filled anew" in refused(deployment, "move", "postgres", "--yes", code=0)
    deployment.start().assert_equal(schema)
    postgres.connection.close()


@pytest.mark.slow
def test_other_addresses_of_the_same_servers_are_accepted_also_with_no_bindings(
    source, mysql, postgres, schema, deploy
):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment = deploy(f"{schema}.*").start().catch_up()
    deployment.kill()
    kafka, status_store = Kafka(deployment.pipeline), StatusStore(deployment.pipeline)
    producer = Requester(kafka)._producer
    for part in ("", "mysql", "postgres"):  # as a pipeline is that an earlier version started
        send(producer, kafka.state, None, BINDING + part, int(Part.REQUESTS))
    producer.flush()
    status_store._redis.delete(f"tailrace:{deployment.name}:bindings")
    twin = twin_of(deployment)
    twin.settings["targets"]["postgres"]["url"] = other_database(postgres, schema)
    twin.save()
    assert "another server" in refused(twin, "writer", "postgres")
    deployment.start().assert_equal(schema)

    deployment.kill()
    sections = [deployment.settings["source"], *deployment.settings["targets"].values()]
    with closing(Proxy(source.server.port)) as a, closing(Proxy(mysql.server.port)) as b:
        for section, proxy in zip(sections, (a, b), strict=False):
            section["url"] = section["url"].replace(f":{proxy.to}", f":{proxy.port}")
        deployment.save()
        refused(deployment, "check", code=0)
        source.run("INSERT INTO t VALUES (2)")
        deployment.start().assert_equal(schema)
        assert deployment.table(f"{schema}.t").copies == 1
        deployment.kill()


@pytest.mark.slow
def test_a_namesake_with_its_own_kafka_is_refused_and_a_lost_state_heals(tmp_path, source, mysql, schema, deploy):
    source.run("CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)")
    source.run(f"CREATE DATABASE {schema}_2", f"CREATE TABLE {schema}_2.t AS SELECT 2 AS id")
    first = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    second = twin_of(first)
    with KafkaServer(tmp_path / "kafka") as kafka, RedisServer(tmp_path / "redis") as redis:
        second.settings |= {"kafka": kafka.address, "redis": redis.url}
        second.save()
        assert "is writing it now" in refused(second, "check", code=1)
        first.kill()
        second.settings["source"]["tables"] = [f"{schema}_2.*"]
        second.save()
        eventually(lambda: "writes other tables" in refused(second, "check", code=1))
        try:
            second.start()
            eventually(lambda: "another pipeline named" in second.status().targets["mysql"].writer.cause)
        finally:
            second.kill()
        assert "is left as it is" in refused(second, "destroy", "--yes", code=0)
    source.run("INSERT INTO t VALUES (3)")
    first.start().assert_equal(schema)
    assert first.table(f"{schema}.t").copies == 1

    delete_topic(Kafka(first.pipeline), Kafka(first.pipeline).state)
    source.run("INSERT INTO t VALUES (4)")
    eventually(lambda: "begins again" in first.log)
    first.assert_equal(schema)

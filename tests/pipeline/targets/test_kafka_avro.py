"""Avro from a `kafka://` target and in the change topics, with Apicurio's registry and its converter for Connect."""

import json
import os
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from benchmarks.apicurio import Registry
from benchmarks.connect import SMALL_JVM
from support.topics import read_topic
from tailrace_control.conformance.cases import TYPES
from tailrace_control.local.programs import jars, java_program

pytestmark = pytest.mark.slow


@pytest.fixture
def registry(tmp_path):
    with Registry(tmp_path / "registry.log") as running:
        yield running


def through_connect(registry, folder, encoded):
    """Return what Connect makes of each key or value, as its JSON converter writes that in its default settings."""
    (file := folder / "messages").write_bytes(b"\n".join(map(b64encode, encoded)))
    program = Path(__file__).parents[2] / "support" / "AvroToJson.java"
    url = registry.confluent_url.replace("ccompat/v7", "registry/v2")
    class_path = os.pathsep.join(map(str, jars("avro-converter")))
    done = subprocess.run([java_program(), *SMALL_JVM, "-cp", class_path, program, url, file], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def test_connect_reads_these_topics_and_the_change_topics(tmp_path, source, schema, deploy, kafka_server, registry):
    types = {type: values for type, values in TYPES.items() if type != "BIGINT UNSIGNED"}
    columns = ", ".join(f"c{place} {type}" for place, type in enumerate(types))
    defaults = "d DECIMAL(5,2) NOT NULL DEFAULT 1.5, s TINYINT NOT NULL DEFAULT 3, `n-1` INT DEFAULT 7"
    source.run(f"CREATE TABLE t (id INT PRIMARY KEY, {columns}, {defaults})", "INSERT INTO t (id) VALUES (8), (9)")
    address, url = kafka_server.address, registry.confluent_url
    targets = {
        "avro": {"url": f"kafka://{address}/avro", "options": {"format": "avro", "schema_registry": url}},
        "json": {"url": f"kafka://{address}/json"},
    }
    deployment = deploy(f"{schema}.*", targets=[], others=targets, schema_registry=url, channels=1).start().catch_up()
    for id in (0, 1):
        source.run(f"INSERT INTO t VALUES ({id}, {', '.join(values[id] for values in types.values())}, 2, 2, NULL)")
    source.run("DELETE FROM t WHERE id = 0", "SET sql_log_bin = 0", "DELETE FROM t WHERE id = 9", "SET sql_log_bin = 1")
    assert deployment.command("recopy", f"{schema}.t").returncode == 0
    deployment.catch_up()

    def parts(topic):
        return [part for message in read_topic(address, topic) for part in (message.key(), message.value()) if part]

    ours, changes = parts(f"avro.{schema}.t"), parts(topic := f"{deployment.name}.changes.{schema}")
    read = through_connect(registry, tmp_path, ours + changes)
    plain = [
        json.loads(part.replace(b'"json.', b'"avro.').replace(b'"n-1"', b'"n_1"')) for part in parts(f"json.{schema}.t")
    ]
    for found, wanted in zip(read[: len(ours)], plain, strict=True):
        assert found["schema"]["fields"][0] == wanted["schema"]["fields"][0]
        for part in ("id", "op", "before", "after"):
            assert found["payload"].get(part) == wanted["payload"].get(part)
    assert (plain[-2]["payload"]["op"], plain[-1]["payload"]) == ("d", {"id": 9})
    rows = [each["payload"]["after"] for each in read[len(ours) :] if each["payload"].get("after")]
    assert {row["id"] for row in rows} == {0, 1, 8, 9}

    # Confluent's converter also looks each schema up under its topic's subject.
    def assert_subjects():
        client = SchemaRegistryClient({"url": url})
        for part, encoded in zip(("key", "value"), changes, strict=False):
            id = int.from_bytes(encoded[1:5])
            assert client.lookup_schema(f"{topic}-{part}", client.get_schema(id)).schema_id == id

    assert_subjects()
    deployment.kill("capture")
    for part in ("key", "value"):  # as an earlier release left the registry
        SchemaRegistryClient({"url": url}).delete_subject(f"{topic}-{part}")
        SchemaRegistryClient({"url": url}).delete_subject(f"{topic}-{part}", permanent=True)
    deployment.start().catch_up()
    assert_subjects()

    SchemaRegistryClient({"url": url}).set_compatibility(f"avro.{schema}.t-value", "BACKWARD")
    source.run("ALTER TABLE t ADD required INT NOT NULL", "INSERT INTO t (id, required) VALUES (5, 5)")
    assert "incompatible" in deployment.await_state(f"{schema}.t", "held", "avro").cause

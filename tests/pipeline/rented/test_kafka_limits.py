"""A real broker with a topic policy, access rules, and a listener that takes MSK's tokens."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from support.waiting import eventually
from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError, Unavailable, Untrusted
from tailrace.net import aws_login, kafka_login
from tailrace.topics import retention
from tailrace.topics.client import Kafka
from tailrace_control.conformance.servers import serve
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.programs import jars, java_program
from tailrace_control.local.server import HOST, free_port

pytestmark = pytest.mark.slow


class RentedBroker(KafkaServer):
    def _java(self):
        *command, classes = super()._java()
        return [*command, f"{classes}{os.pathsep}{self.folder}"]


@pytest.fixture(scope="module")
def broker(tmp_path_factory, files):
    broker = RentedBroker(folder := tmp_path_factory.mktemp("rented"))
    javac, classes = java_program().with_name("javac"), os.pathsep.join(map(str, jars("kafka")))
    subprocess.run([javac, "-cp", classes, "-d", folder, Path(__file__).with_name("Rented.java")], check=True)
    (folder / "keys.pem").write_bytes(files[1].read_bytes() + files[0].read_bytes())
    broker.iam_port, plain = free_port(), f"PLAINTEXT://{broker.address}"
    broker.settings = {
        "listeners": f"{plain},IAM://{HOST}:{broker.iam_port},CONTROLLER://{HOST}:{broker._port('controller-port')}",
        "advertised.listeners": f"{plain},IAM://localhost:{broker.iam_port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,IAM:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "keys.pem",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.iam.oauthbearer.sasl.server.callback.handler.class": "Rented$Tokens",
        "listener.name.iam.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
        ),
        "create.topic.policy.class.name": "Rented$Policy",
        "alter.config.policy.class.name": "Rented$Policy",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
    }
    yield from serve(broker)


@pytest.fixture
def kafka_server(broker):
    return broker


@pytest.fixture
def iam(broker, authority):
    return {
        "bootstrap.servers": f"localhost:{broker.iam_port}",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "AWS_MSK_IAM",
        "ssl.ca.location": str(authority.file),
    }


def client(settings):
    return Kafka(Pipeline.model_construct(name="rented", kafka=settings))


def test_a_pipeline_runs_with_an_iam_login_under_a_topic_policy(source, schema, deploy, iam):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    login = {name: value for name, value in iam.items() if name != "bootstrap.servers"}
    events = {"url": f"kafka://{iam['bootstrap.servers']}/{schema}", "options": {"client": login}}
    deployment = deploy(f"{schema}.*", targets=["postgres"], others={"events": events}, kafka=iam)
    kafka = Kafka(deployment.pipeline)
    assert (checked := deployment.command("check")).returncode == 0, checked.stdout + checked.stderr
    assert kafka.topic_ids([kafka.state]) == {kafka.state: None}
    deployment.start().catch_up()
    source.run("INSERT INTO t VALUES (2)")
    deployment.assert_equal(schema)
    kafka.create_letters_topic()
    kafka.create_compacted(kafka.positions("other"))
    assert (checked := deployment.command("check")).returncode == 0, checked.stdout  # each has its cleanup.policy
    retention.change(kafka, 86400)
    eventually(lambda: retention.shortest(kafka) == 86400)
    with pytest.raises(TailraceError, match=r"(?s)over 30 days.*that the cluster allows"):
        retention.change(kafka, 40 * 86400)
    with pytest.raises(Unavailable, match=r"segment\.ms cannot be set"):  # what a user asks for is never dropped
        kafka.create_topic("theirs", 1, {"segment.ms": "600000"})


def test_check_names_what_the_cluster_refuses(source, schema, deploy, broker, iam):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*", targets=["postgres"], kafka=iam, topics={"retention": "40d"})
    ids = ResourceType.TRANSACTIONAL_ID, f"tailrace.{deployment.name}.", ResourcePatternType.PREFIXED
    denial = AclBinding(*ids, "User:role", "*", AclOperation.ALL, AclPermissionType.DENY)
    admin = client({"bootstrap.servers": broker.address}).admin
    admin.create_acls([denial])[denial].result()
    checked = deployment.command("check")
    said = " ".join(checked.stdout.split())
    assert checked.returncode == 1 and "retention.ms is over 30 days" in said and "transactions do not work" in said
    assert "authorization failed" in said.lower()


def test_a_refused_token_is_explained(iam, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ANOTHER")
    with pytest.raises(Untrusted, match="kafka-cluster:Connect"):
        client(iam).ping()
    with pytest.raises(TailraceError, match="needs TLS"):
        client(iam | {"security.protocol": "SASL_PLAINTEXT"})


def test_an_idle_client_renews_its_token_even_after_a_failure(iam, monkeypatch):
    fetch, calls = aws_login.MskTokens.fetch, []

    def short_lived(tokens):
        calls.append(time.time())
        if len(calls) == 4:
            raise Unavailable("aws", "the credentials are late")
        return fetch(tokens)[0], time.time() + 2

    monkeypatch.setattr(aws_login.MskTokens, "fetch", short_lived)
    monkeypatch.setattr(aws_login, "RETRY_SECONDS", 2)
    (kafka := client(iam)).ping()
    eventually(lambda: len(calls) > 5)
    kafka.ping()


def test_event_hubs_gets_gzip(monkeypatch):
    monkeypatch.setattr("tailrace.topics.client.Producer", dict)  # so nothing connects
    hosts = "shop.servicebus.windows.net:9093", "servicebus.windows.net.example:9093"
    assert [client({"bootstrap.servers": host}).producer()["compression.type"] for host in hosts] == ["gzip", "lz4"]
    assert kafka_login.is_event_hubs("shop.servicebus.chinacloudapi.cn:9093")

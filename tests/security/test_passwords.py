"""Passwords stay out of errors, however the file is mistyped, and the private Redis keeps its own to itself."""

import traceback
from pathlib import Path

import pytest
import redis

from support.secured import MARK, PASSWORD
from tailrace.config.pipeline_file import read_pipeline
from tailrace.errors import TailraceError
from tailrace.net import redis_login
from tailrace.net.urls import Address
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import Kafka
from tailrace_control.local.server import free_port
from tailrace_control.manage.init import draft
from tailrace_writers.drivers import connect

FILE = "name: p\nsource: {url: 'mysql://127.0.0.1', tables: 'a.*'}\n"
TARGET = "targets: {t: {url: 'mysql://127.0.0.1'}}\n"
MISTAKES = [
    *(
        f"targets: {{t: {{url: '{scheme}://{rest}'}}}}"
        for scheme in (
            "mysql",
            "postgresql",
            "postgresql+psycopg",
            "kafka",
            "opensearch",
            "starrocks",
            "iceberg",
            "clickhouse",
            "nothing",
        )
        for rest in ("u:SECRET/SECRET@HERE", "u:SECRET@SECRET@HERE/x?y=1", "HERE/x?password=SECRET&SECRET")
        if (scheme, rest[0]) != ("postgresql+psycopg", "H")
    ),
    "targets: {t: {url: 'postgresql+psycopg://HERE/x?password=SECRET&SECRET=1'}}",
    "targets: {t: {url: 'u:SECRET@HERE'}}",
    "targets: {t: {url: 'u:SECRET://SECRET@HERE'}}",
    "targets: {t: {url:mysql://u:SECRET@HERE}}",
    "targets: {t: {url: 'opensearch://HERE', options: {password: [SECRET]}}}",
    "targets: {t: {url: 'opensearch://HERE', options: {password: *SECRET}}}",
    "targets: {t: {url: 'opensearch://HERE', options: {password: !SECRET!x y}}}",
    "targets: {t: {url: 'opensearch://HERE', options: {api_key: !!int SECRET}}}",
    "targets: {t: {url: 'postgresql://HERE', options: {password: SECRET}}}",
    "targets: {t: {url: 'hudi:///x', rules: {a.b: {options: {hoodie: {hoodie.x.password: SECRET}}}}}}",
    TARGET + "kafka: u:SECRET@HERE",
    TARGET + "kafka: {bootstrap.servers: 'HERE', sasl.password:SECRET}",
    TARGET + "kafka: {bootstrap.servers: 'HERE', sasl.password=SECRET}",
    TARGET + "kafka: {bootstrap.servers: 'HERE', security.protocol: SASL_SSL, sasl.jaas.config: password=SECRET}",
    TARGET + "redis: redis://:SECRET#SECRET@HERE",
    TARGET + "redis: redis://HERE?password=SECRET",
    TARGET + "redis: redis+sentinel://:SECRET,SECRET@HERE,HERE/main?sentinel_password=SECRET",
    TARGET + "redis: redis+sentinel://:SECRET,SECRET/SECRET@HERE,HERE/main",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_no_error_quotes_a_password(tmp_path, mistake):
    text = FILE + mistake.replace("SECRET", MARK).replace("HERE", f"127.0.0.1:{free_port()}")
    (file := tmp_path / "pipeline.yaml").write_text(text)

    def use():
        if (pipeline := read_pipeline(file)).kafka:
            Kafka(pipeline).ping()
        elif pipeline.redis:
            StatusStore(pipeline).ping()
        else:
            connect(pipeline, "t").problems([])

    with pytest.raises(TailraceError) as raised:
        use()
    assert MARK.lower() not in "".join(traceback.format_exception(raised.value)).lower()


def test_a_password_of_digits_stays_as_it_is_written(tmp_path):
    (file := tmp_path / "pipeline.yaml").write_text(FILE + TARGET + "kafka: {bootstrap.servers: k, sasl.password: 012}")
    assert read_pipeline(file).kafka["sasl.password"] == "012"


def test_a_login_that_redis_quotes_is_cut_off(redis_server):
    client, address = redis_login.connect(redis_server.url)
    with pytest.raises(TailraceError, match="unknown command") as raised, redis_login.faults(address):
        client.execute_command("LOGIN", MARK)
    assert MARK not in str(raised.value)


def test_the_private_redis_has_a_password_that_only_its_owner_can_read(redis_server):
    password = Address.parse(redis_server.url).password.encode()
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", redis_server.port, retry=None) as client:
        client.ping()
    holding = [file for file in redis_server.folder.rglob("*") if file.is_file() and password in file.read_bytes()]
    assert holding and not any(file.stat().st_mode & 0o077 for file in holding)
    assert len(password) >= 32 and password not in Path(f"/proc/{redis_server.pid}/cmdline").read_bytes()


def test_init_takes_a_variable_for_a_password_and_writes_none(source_server, monkeypatch):
    with source_server.connect() as connection, connection.cursor() as cursor:
        cursor.execute("CREATE USER drafter IDENTIFIED BY %s", [PASSWORD])
        cursor.execute("CREATE DATABASE drafted")
        cursor.execute("CREATE TABLE drafted.t (id INT PRIMARY KEY)")
        cursor.execute("GRANT SELECT ON drafted.* TO drafter")
    monkeypatch.setenv("OWN", PASSWORD)
    source = f"mysql://drafter:${{OWN}}@127.0.0.1:{source_server.port}/drafted"
    made = draft(source, [f"postgresql://127.0.0.1/x?password={MARK}&user=app"], None)
    assert source in made.text and "password=${TARGET_PASSWORD}&user=app" in made.text and MARK not in made.text

from contextlib import closing, suppress

import psycopg
import pytest

from support.postgresql import FromPostgreSQL, Scratch


@pytest.fixture
def source(postgres_source_server):
    with closing((database := Scratch(postgres_source_server)).connection):
        yield database


@pytest.fixture
def target(postgres_server):
    with closing((database := Scratch(postgres_server)).connection):
        yield database


@pytest.fixture
def deploy(tmp_path, source, target, kafka_server, redis_server):
    """Makes pipelines from `source` into `target`. A service's uncaught exception fails the test."""
    made = []

    def make(source=source, target=target, **settings):
        settings = {"kafka": kafka_server.address, "redis": redis_server.url, **settings}
        made.append(FromPostgreSQL(tmp_path, source, target, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.kill()
        print(deployment.log[-20_000:])
        with suppress(psycopg.Error):
            deployment.source.drop_slots()
    assert not any("Traceback" in deployment.log for deployment in made)

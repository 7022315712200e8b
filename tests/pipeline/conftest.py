import secrets
from contextlib import closing

import pytest

from support.databases import MySQL, PostgreSQL
from support.deployment import Deployment
from support.feeds import Feed


def _open(database):
    with closing(database.connection):
        yield database


@pytest.fixture
def source(source_server):
    yield from _open(MySQL(source_server))


@pytest.fixture
def mysql(target_server):
    yield from _open(MySQL(target_server))


@pytest.fixture
def postgres(postgres_server):
    yield from _open(PostgreSQL(postgres_server))


@pytest.fixture
def schema(source):
    """An empty one, which the source's connection uses."""
    name = f"s{secrets.token_hex(4)}"
    source.run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4", f"USE {name}")
    return name


@pytest.fixture
def deploy(tmp_path, source, mysql, postgres, kafka_server, redis_server):
    """Makes pipelines, by default into both targets. A service's uncaught exception fails the test."""
    made = []

    def make(*tables, targets=("mysql", "postgres"), **settings):
        chosen = {name: {"mysql": mysql, "postgres": postgres}[name] for name in targets}
        settings = {"kafka": kafka_server.address, "redis": redis_server.url, **settings}
        made.append(Deployment(tmp_path, source, list(tables), chosen, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.kill()
        print(deployment.log[-20_000:])
    assert not any("Traceback" in deployment.log for deployment in made)


@pytest.fixture
def fed(deploy, kafka_server):
    """Makes a feed, and a pipeline that reads it."""

    def make(format, *tables, partitions=1, source=None, **settings):
        feed, deployment = Feed(kafka_server.address, partitions), deploy(*tables, **settings)
        deployment.settings["source"] = {"format": format, "topics": [feed.topic], "tables": tables, **(source or {})}
        deployment.save()
        return feed, deployment

    return make

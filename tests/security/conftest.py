from contextlib import closing

import pytest

from support.certificates import Authority
from support.secured import PASSWORD, SecuredRedis, secure_postgresql, secured_kafka
from tailrace_control.conformance.servers import serve
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.postgresql import PostgreSQLServer


@pytest.fixture(scope="package")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="package")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="package")
def files(authority):
    return authority.issue("localhost")


def _mysql(folder, authority, files):
    settings = {"ssl-ca": authority.file, "ssl-cert": files[0], "ssl-key": files[1], "require-secure-transport": "ON"}
    for server in serve(MySQLServer(folder, settings=settings)):
        with server.connect() as connection, connection.cursor() as cursor:
            for user, needs in {"app": "SSL", "certified": "X509", "anyhow": "NONE"}.items():
                cursor.execute(f"CREATE USER {user} IDENTIFIED BY %s REQUIRE {needs}", [PASSWORD])
                cursor.execute(f"GRANT ALL ON *.* TO {user}")
        yield server


@pytest.fixture(scope="package")
def tls_mysql(tmp_path_factory, authority, files):
    yield from _mysql(tmp_path_factory.mktemp("mysql"), authority, files)


@pytest.fixture(scope="package")
def tls_replica(tmp_path_factory, authority, files):
    yield from _mysql(tmp_path_factory.mktemp("replica"), authority, files)


@pytest.fixture(scope="package")
def tls_postgres(tmp_path_factory, files):
    for server in serve(PostgreSQLServer(tmp_path_factory.mktemp("postgres"))):
        yield secure_postgresql(server, *files)


@pytest.fixture(scope="package")
def tls_kafka(tmp_path_factory, files):
    yield from serve(secured_kafka(tmp_path_factory.mktemp("kafka"), *files))


@pytest.fixture(scope="package")
def tls_redis(tmp_path_factory, authority, files):
    with closing(SecuredRedis(tmp_path_factory.mktemp("redis"), authority, files)) as server:
        yield server

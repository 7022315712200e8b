"""Tokens from the real boto3. A stand-in asks for them as RDS for MySQL does; PostgreSQL has them as passwords."""

import asyncio
import ssl
import sys
import threading
from contextlib import closing
from itertools import count
from urllib.parse import parse_qs

import pytest
import sqlalchemy as sa
from mysql_mimic import MysqlServer
from mysql_mimic.auth import AbstractClearPasswordAuthPlugin, IdentityProvider, NativePasswordAuthPlugin, User

from support.secured import secure_postgresql
from tailrace.errors import TailraceError, Unavailable
from tailrace.net import alchemy_login, aws_login, mysql_login, postgresql_login
from tailrace.net.urls import Address
from tailrace_capture.sources.postgresql.client.connection import Connection as SourceConnection
from tailrace_control.conformance.servers import serve
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer
from tailrace_control.local.server import HOST, free_port
from tailrace_writers.targets.mysql import login as target_login
from tailrace_writers.targets.postgresql.connection import Connection as TargetConnection


def token_for(url):
    return aws_login.password(Address.parse(url), 3306, encrypted=True)


@pytest.mark.parametrize(
    ("place", "region"),
    [
        ("db.abc.us-east-2.rds.amazonaws.com?", "us-east-2"),
        ("db.cluster-abc.us-gov-west-1.rds.amazonaws.com?", "us-gov-west-1"),
        ("db.abc.rds.cn-north-1.amazonaws.com.cn?", "cn-north-1"),
        ("db.internal?aws_region=ap-south-1&", "ap-south-1"),
        ("db.internal?", "eu-west-1"),
    ],
)
def test_a_token_is_signed_for_its_server_and_region(place, region):
    """Signing sends nothing."""
    server, _, query = token_for(f"mysql://cdc@{place}login=aws-iam").partition("/?")
    signed = parse_qs(query)
    assert (server, signed["DBUser"]) == (f"{place.partition('?')[0]}:3306", ["cdc"])
    assert signed["X-Amz-Credential"][0].endswith(f"/{region}/rds-db/aws4_request")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://cdc:word@localhost?login=aws-iam", "no password"),
        ("mysql://localhost?login=aws-iam", "takes a user"),
        ("mysql://cdc@localhost?login=iam", "unknown login"),
        ("mysql://cdc@localhost?aws-region=eu-west-1", "no IAM login"),
        ("mysql://cdc@localhost?login=aws-iam&ssl-mode=PREFERRED", "does not require TLS"),
        ("mysql://cdc@localhost?login=aws-iam&ssl-mode=REQUIRED&aws-region=west", "region"),
        ("postgresql://cdc@localhost?login=aws-iam", "does not require TLS"),
    ],
)
def test_a_wrong_url_is_refused_before_connecting(url, cause):
    address = Address.parse(url)
    with pytest.raises(TailraceError, match=cause):
        if address.scheme == "mysql":
            mysql_login.Transport.of(address).password(address)
        else:
            postgresql_login.conninfo_of(address)


def test_missing_credentials_and_a_missing_extra_are_named(monkeypatch):
    monkeypatch.setattr(aws_login._session(), "get_credentials", lambda: None)
    with pytest.raises(Unavailable, match="no credentials"):
        token_for("mysql://cdc@localhost?login=aws-iam")
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    with pytest.raises(TailraceError, match=r"tailrace\[aws\]"):
        token_for("mysql://cdc@localhost?login=aws-iam")


@pytest.fixture
def issued(monkeypatch):
    """Each token that is signed goes to every function in this list. A number tells those of one second apart."""
    client, numbers, listeners = aws_login._rds("eu-west-1"), count(), []
    sign = client.generate_db_auth_token

    def numbered(*arguments):
        token = f"{sign(*arguments)}&n={next(numbers)}"
        for listener in listeners:
            listener(token)
        return token

    monkeypatch.setattr(client, "generate_db_auth_token", numbered)
    return listeners


@pytest.mark.slow
def test_every_mysql_connection_sends_a_fresh_token(issued, authority, files):
    signed, received = [], []
    issued.append(signed.append)

    class Iam(AbstractClearPasswordAuthPlugin):
        name = "AWSAuthenticationPlugin"

        async def check(self, username, password):
            received.append(password)
            return username

    class Users(IdentityProvider):
        def get_plugins(self):
            return [NativePasswordAuthPlugin(), Iam()]

        async def get_user(self, username):
            return User(username, auth_plugin=Iam.name)

    context, port, loop = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port(), asyncio.new_event_loop()
    context.load_cert_chain(*files)
    server = MysqlServer(identity_provider=Users(), ssl=context)
    loop.run_until_complete(server.start_server(host=HOST, port=port))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    address = Address.parse(f"mysql://cdc@localhost:{port}?login=aws-iam&ssl-ca={authority.file}")
    try:
        for log_in in (mysql_login.log_in, target_login.log_in) * 2:
            log_in(address).close()
    finally:
        loop.call_soon_threadsafe(server.close)
    assert received == signed and len(set(signed)) == 4


@pytest.fixture
def tls_postgres(tmp_path, files):
    for server in serve(PostgreSQLServer(tmp_path / "postgres", settings=AS_SOURCE)):
        yield secure_postgresql(server, *files)


@pytest.mark.slow
def test_every_postgresql_connection_sends_a_fresh_token(issued, authority, tls_postgres):
    def accept_only(token):
        with tls_postgres.connect() as connection:
            connection.execute(f"ALTER ROLE app PASSWORD '{token}'")

    issued.append(accept_only)
    url = f"postgresql://app@localhost:{tls_postgres.port}/postgres?login=aws-iam&sslrootcert={authority.file}"
    address = Address.parse(url)
    engine = alchemy_login.engine(alchemy_login.parse(url.replace(":", "+psycopg:", 1)), poolclass=sa.NullPool)
    for _ in range(2):
        for connection in (
            TargetConnection(address),
            SourceConnection(address),
            SourceConnection(address, replication="database"),
        ):
            with closing(connection):
                assert connection.value("SELECT current_user") == "app"
        with engine.connect() as connection:
            assert connection.scalar(sa.text("SELECT current_user")) == "app"
    issued.clear()
    with pytest.raises(TailraceError, match="rds-db:connect") as refused:
        TargetConnection(address)
    assert "X-Amz" not in str(refused.value)

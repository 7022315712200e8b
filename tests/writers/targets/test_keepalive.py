"""A dead link to a target is given up, and a slow statement is not."""

import os
import socket
from contextlib import closing
from types import SimpleNamespace

import pytest

from support.proxy import Proxy
from tailrace.errors import Unavailable
from tailrace.net.urls import Address
from tailrace.runtime.threads import in_background
from tailrace_writers.sql import keepalive
from tailrace_writers.targets.mysql.connection import Connection as MySQLConnection
from tailrace_writers.targets.postgresql.connection import Connection as PostgreSQLConnection


@pytest.mark.parametrize(
    ("fixture", "connect", "sleep"),
    [("mysql_server", MySQLConnection, "SLEEP"), ("postgres_server", PostgreSQLConnection, "pg_sleep")],
    ids=["mysql", "postgresql"],
)
def test_a_dead_link_is_given_up_and_a_slow_statement_is_not(request, monkeypatch, fixture, connect, sleep):
    server = request.getfixturevalue(fixture)
    with closing(Proxy(server.port)) as proxy:
        address = Address.parse(server.url.replace(f":{server.port}", f":{proxy.port}"))
        monkeypatch.setattr(keepalive, "LOOK_SECONDS", 0.2)
        with closing(connect(address)) as reading, closing(connect(address)) as sending:
            monkeypatch.setattr(keepalive, "QUIET_SECONDS", 0.1)
            assert len(reading.rows(f"SELECT {sleep}(1.5)")) == 1
            proxy.silence()
            with pytest.raises(Unavailable):
                in_background(lambda: reading.rows("SELECT 1")).result(60)
            monkeypatch.setattr(keepalive, "QUIET_SECONDS", 600)  # the next is doubted at once
            with pytest.raises(Unavailable):
                in_background(lambda: sending.rows(f"SELECT '{'x' * 1_000_000}'")).result(60)
        monkeypatch.undo()
        with closing(connect(address)) as fresh:
            assert int(fresh.value("SELECT 1")) == 1


@pytest.mark.parametrize("inodes", [True, False])
def test_a_socket_is_not_mistaken_for_the_next_one_with_its_number(monkeypatch, inodes):
    if not inodes:  # as on macOS
        fstat = os.fstat
        without = SimpleNamespace(**vars(os) | {"fstat": lambda n: SimpleNamespace(st_mode=fstat(n).st_mode, st_ino=0)})
        monkeypatch.setattr(keepalive, "os", without)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        with socket.create_connection(address) as first, socket.create_connection(address) as second:
            assert {each.number for each in keepalive.sockets_to(address[1])} == {first.fileno(), second.fileno()}
            found = keepalive.Socket.of(first.fileno())
            with found.borrowed() as link:
                assert link.getsockname() == first.getsockname()
            os.dup2(second.fileno(), first.fileno())
            with pytest.raises(OSError, match="closed"), found.borrowed():
                pass

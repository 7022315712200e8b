"""ClickHouse for tests: chdb behind an HTTP front in a process of its own, or a real server.

TAILRACE_TEST_CLICKHOUSE names a real server, as a target's section in JSON.
"""

import json
import os
import socket
import sys
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import clickhouse_connect
import pytest

from tailrace.net.urls import Address
from tailrace_control.conformance.rig import eventually
from tailrace_control.local.process import Child
from tailrace_control.local.server import free_port
from tailrace_writers.targets.clickhouse.names import literal, placed, qualified

REAL = os.environ.get("TAILRACE_TEST_CLICKHOUSE")


def is_listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


class Front:
    """`arguments` are those of front.py, such as `password`."""

    def __init__(self, folder, **arguments):
        if not find_spec("chdb"):
            pytest.skip("chdb is not installed; `make smoke` installs it")
        self.port, self._folder = free_port(), Path(folder)
        self.target = {"url": f"clickhouse://default@127.0.0.1:{self.port}"}
        self._arguments = [f"--{name}={value}" for name, value in arguments.items()]
        self.start()

    def start(self):
        script, log = Path(__file__).with_name("front.py"), self._folder / "front.log"
        self._folder.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, str(script), str(self._folder / "data"), str(self.port), *self._arguments]
        self.child = Child(command, log=log)
        eventually(lambda: is_listening(self.port) or not self.child.alive)
        assert self.child.alive, log.read_text()

    def close(self):
        self.child.kill()


@contextmanager
def server(folder):
    """Yield the target's section of a pipeline file."""
    if REAL:
        yield json.loads(REAL)
        return
    with closing(Front(folder)) as front:
        yield front.target


class Reader:
    """A client as a user would have one. It shares no settings with the writer, and reads the Native format."""

    def __init__(self, target):
        at, options = Address.parse(target["url"]), target.get("options", {})
        self.client = clickhouse_connect.get_client(
            host=at.host,
            port=at.port,
            username=options.get("user", at.user),
            password=options.get("password", at.password),
            secure=options.get("tls", "ca_file" in options or at.port == 8443),
            ca_cert=options.get("ca_file"),
            autogenerate_session_id=False,
        )

    def run(self, sql):
        self.client.raw_query(sql)

    def query(self, sql):
        return [tuple(row) for row in self.client.query(sql).result_rows]

    def comment(self, name):
        where = "database = {} AND name = {}".format(*map(literal, placed(name)))
        return next(iter(self.query(f"SELECT comment FROM system.tables WHERE {where}")), [None])[0]

    def data_table(self, name):
        """Return the quoted name of the table behind a view."""
        return "`{}`.`{}`".format(*json.loads(self.comment(name).partition(" ")[2])["data"])

    def dicts(self, name):
        """Return what a plain SELECT gives, with each String as bytes, or None if there is no such table."""
        if self.comment(name) is None:
            return None
        found = self.client.query(f"SELECT * FROM {qualified(name)}", query_formats={"String": "bytes"})
        return list(found.named_results())

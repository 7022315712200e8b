"""A private Elasticsearch, for the tests.

It is the distribution that Elastic publishes for testing plugins, which has security, but no scripting, no update by
query and no `unsigned_long`.
"""

import base64
import hashlib
import json
import os
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from tailrace_control.local.process import Child
from tailrace_control.local.programs import conda_prefix, jars
from tailrace_control.local.server import HOST, Server

_ADMIN = "admin"
_JAVA = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1 -XX:-AlwaysPreTouch"
_SETTINGS = {
    "discovery.type": "single-node",
    "network.host": HOST,
    "cluster.routing.allocation.disk.threshold_enabled": False,
    "xpack.security.enabled": True,
    "xpack.security.autoconfiguration.enabled": False,
}
_ROUNDS = 1000


class ElasticsearchServer(Server):
    """It always asks for a login. Like OpenSearch, it lives in a temporary folder, and under root runs as `nobody`."""

    name = "Elasticsearch"
    port_files = ("port", "transport-port")

    def __init__(self, folder: Path | str, roles: Mapping[str, Any]) -> None:
        """Each of the `roles` gets a user of the same name, who has the server's password."""
        super().__init__(folder, protected=True)
        self._roles = roles
        self._user = "nobody" if os.geteuid() == 0 else None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    @property
    def url(self) -> str:
        """Return the URL, without a login."""
        return f"elasticsearch://{HOST}:{self.port}"

    def request(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """Send a request as the superuser, and return the answer, which may be an error."""
        login = base64.b64encode(self._login(_ADMIN).encode()).decode()
        headers = {"Content-Type": "application/json", "Authorization": f"Basic {login}"}
        with closing(HTTPConnection(HOST, self.port, timeout=120)) as connection:
            connection.request(method, path, json.dumps(body) if body else None, headers)
            return json.load(connection.getresponse())

    def _initialise(self, data: Path) -> None:
        data.mkdir()

    def _spawn(self) -> Child:
        home = self._home()
        ports = {"http.port": self.port, "transport.port": self._port("transport-port")}
        (home / "config/elasticsearch.yml").write_text(json.dumps(_SETTINGS | ports))
        java = conda_prefix("java", public=self._user is not None) / "lib" / "jvm"
        environment = {"ES_JAVA_HOME": str(java), "ES_JAVA_OPTS": _JAVA, "ES_TMPDIR": str(home / "logs")}
        return Child(["bash", home / "bin/elasticsearch"], log=self.log, env=environment, user=self._user, cwd=home)

    def _home(self) -> Path:
        if self._scratch is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="tailrace-elasticsearch-", ignore_cleanup_errors=True)
            root = Path(self._scratch.name)
            with zipfile.ZipFile(jars("elasticsearch")[0]) as archive:
                archive.extractall(root)
            (home,) = root.iterdir()
            users = {_ADMIN: "superuser"} | {role: role for role in self._roles}
            (home / "config/users").write_text("".join(f"{user}:{_hashed(self.password)}\n" for user in users))
            (home / "config/users_roles").write_text("".join(f"{role}:{user}\n" for user, role in users.items()))
            roles = (f"{name}: {json.dumps(role)}\n" for name, role in self._roles.items())
            (home / "config/roles.yml").write_text("".join(roles))
            if self._user:
                for path in (root, *root.rglob("*")):
                    shutil.chown(path, self._user)
        (home,) = Path(self._scratch.name).iterdir()
        return home

    def _answers(self) -> bool:
        try:  # no other server knows the password
            return self.request("GET", "/_cluster/health?timeout=1s").get("status") in ("green", "yellow")
        except (OSError, ValueError, HTTPException):
            return False


def _hashed(password: str) -> str:
    """Return the password as Elasticsearch's file of users has it."""
    salt = secrets.token_bytes(32)
    key = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS, 32)
    return f"{{PBKDF2}}{_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"

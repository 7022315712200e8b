"""A private PostgreSQL, for the demo and the tests."""

import os
import pwd
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import TupleRow

from tailrace_control.local.process import Argv, Child, run
from tailrace_control.local.programs import conda_prefix
from tailrace_control.local.server import HOST, Server

AS_SOURCE = {"wal_level": "logical", "max_replication_slots": 64, "max_wal_senders": 32}

# Under root the server runs as `nobody`, who may be unable to walk the path to its data. It is started inside that
# directory instead, and keeps it open. This name leads there without passing through the directories above.
# Only Linux has such a name, so elsewhere the server is given the path.
_DATA = "/proc/self/fd/9" if sys.platform == "linux" else None
_OPEN_DATA = "exec 9<. && cd /"
_PINS = {"14": "postgresql-14", "18": "postgresql"}
_ENVIRONMENT = {"LC_ALL": "C", "TZ": "UTC"}


class PostgreSQLServer(Server):
    """`settings` are the server's parameters, such as `{"wal_level": "logical"}`."""

    name = "PostgreSQL"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(
        self,
        folder: Path | str,
        version: str = "18",
        settings: Mapping[str, object] | None = None,
        *,
        protected: bool = False,
    ) -> None:
        super().__init__(folder, protected=protected)
        self.version = version
        self.settings = dict(settings or {})

    @property
    def url(self) -> str:
        return f"postgresql://{self._login('postgres')}@{HOST}:{self.port}/postgres"

    @property
    def bin(self) -> Path:
        return conda_prefix(_PINS[self.version], public=self._user is not None) / "bin"

    def connect(self, **options: Any) -> psycopg.Connection[TupleRow]:
        return psycopg.connect(self.url, **{"autocommit": True, **options})

    @property
    def _user(self) -> str | None:
        return "nobody" if os.geteuid() == 0 else None

    @property
    def _cluster_name(self) -> str:
        return self._remembered("cluster-name", lambda: secrets.token_hex(8))

    def _initialise(self, data: Path) -> None:
        data.mkdir(mode=0o700)
        if self._user:
            account = pwd.getpwnam(self._user)
            os.chown(data, account.pw_uid, account.pw_gid)
        options = ["--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"]
        options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"] if int(self.version) >= 17 else []
        options += ["--auth=scram-sha-256", "--pwfile=/dev/stdin"] if self.protected else ["--auth=trust"]
        # The password goes by a pipe, since `nobody` cannot read its file, and anybody can read a command line.
        command: Argv = [
            "/bin/sh",
            "-c",
            f'{_OPEN_DATA} && echo "$PASSWORD" | "$@"',
            "initdb",
            self.bin / "initdb",
            "-D",
            _DATA or data.resolve(),
            *options,
        ]
        run(command, log=self.log, env=_ENVIRONMENT | {"PASSWORD": self.password}, user=self._user, cwd=data)

    def _spawn(self) -> Child:
        # The folder's lock shows that no server runs here. The pid in a stale file may be someone else's by now.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        options = [f"--listen_addresses={HOST}", f"--port={self.port}", "--unix_socket_directories="]
        options += [f"--cluster_name={self._cluster_name}", "--max_prepared_transactions=64"]
        options += [f"--{name}={value}" for name, value in self.settings.items()]
        options += ["-D", _DATA or str(self.data.resolve())]
        return Child(
            ["/bin/sh", "-c", f'{_OPEN_DATA} && exec "$@"', "postgres", self.bin / "postgres", *options],
            log=self.log,
            env=_ENVIRONMENT,
            user=self._user,
            cwd=self.data,
            orphan_signal=signal.SIGQUIT,  # backends leave the process group, so the postmaster has to end them
        )

    def _answers(self) -> bool:
        try:
            with self.connect(connect_timeout=2) as connection:
                return connection.execute("SHOW cluster_name").fetchone() == (self._cluster_name,)
        except psycopg.OperationalError:
            return False

    def kill(self) -> None:
        """SIGKILL the backends too: a busy one would outlive the postmaster, and write to the next server's data."""
        if self.alive:
            self._launched().send_signal(signal.SIGSTOP)  # so that it starts no more of them
            for pid in _children(self.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        super().kill()


def _children(parent: int) -> Iterator[int]:
    if sys.platform != "linux":
        yield from map(int, subprocess.run(["pgrep", "-P", str(parent)], capture_output=True).stdout.split())
        return
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            _state, its_parent, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(its_parent) == parent:
                yield int(process.name)

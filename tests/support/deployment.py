"""A pipeline under test: its file, its services as real processes, and its commands."""

import json
import os
import secrets
import subprocess
import sys

from support.databases import differences
from support.waiting import eventually
from tailrace.board import Board
from tailrace.pipeline_file import read_pipeline
from tailrace_control import waiting
from tailrace_control.local.process import Child
from tailrace_control.status import read_status

TAILRACE = [sys.executable, "-m", "tailrace_control"]
PATIENCE = float(os.environ.get("TAILRACE_TEST_PATIENCE") or 120)  # seconds; lower it to see failures sooner


def least_privileged(source):
    """The URL of a user with no more than the documented grants."""
    source.run(
        "CREATE USER IF NOT EXISTS cdc@'127.0.0.1' IDENTIFIED BY 'pass word'",
        "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO cdc@'127.0.0.1'",
    )
    return f"mysql://cdc:pass%20word@127.0.0.1:{source.server.port}"


class Deployment:
    """`targets` maps names to databases, and `each` is laid over every target's settings."""

    def __init__(self, folder, source, tables, targets, each=None, **settings):
        self.name = f"test{secrets.token_hex(4)}"
        self.folder = folder / self.name
        self.file = self.folder / "pipeline.yaml"
        self.source, self.targets = source, targets
        self.services = ["capture", "router", *targets]
        self.children = {}
        self.settings = {
            "name": self.name,
            "source": {"url": least_privileged(source), "tables": tables},
            "targets": {name: {"url": target.url, **(each or {})} for name, target in targets.items()},
            **settings,
        }
        (self.folder / "crash").mkdir(parents=True)
        self.save()

    def save(self):
        self.file.write_text(json.dumps(self.settings, indent=2))
        self.pipeline = read_pipeline(self.file)

    def apply(self):
        """Returns what it printed."""
        self.save()
        applied = self.command("apply", "--yes")
        assert applied.returncode == 0, applied.stdout + applied.stderr
        return applied.stdout

    def start(self, *services):
        """Those named, or all, unless they run."""
        for service in services or self.services:
            if not (service in self.children and self.children[service].alive):
                target = service.partition("#")[0]  # as in mysql#2, a further process of that service
                command = ["writer", self.file, target] if target in self.targets else [target, self.file]
                environment = {"TAILRACE_CRASH": str(self.folder / "crash")}
                self.children[service] = Child([*TAILRACE, *command], log=self.folder / "log", env=environment)
        return self

    def kill(self, *services):
        for service in services or list(self.children):
            if child := self.children.pop(service, None):
                child.kill()

    def arm(self, point):
        (self.folder / "crash" / point).touch()

    def disarm(self):
        for point in (self.folder / "crash").iterdir():
            point.unlink(missing_ok=True)

    def await_crash(self, point):
        """And start the service again."""
        eventually(lambda: not (self.folder / "crash" / point).exists())
        eventually(lambda: not all(child.alive for child in self.children.values()))
        self.start(*self.children)

    def command(self, name, *arguments, **environment):
        argv = [*TAILRACE, name, self.file, *arguments]
        return subprocess.run(argv, capture_output=True, text=True, env=os.environ | environment, timeout=300)

    def wait(self, seconds=PATIENCE):
        return waiting.wait(lambda: self.pipeline, seconds)

    def catch_up(self, seconds=PATIENCE):
        assert self.wait(seconds) == waiting.Outcome()
        return self

    def assert_equal(self, *schemas, seconds=PATIENCE):
        self.catch_up(seconds)
        for name, target in self.targets.items():
            assert [line for schema in schemas for line in differences(self.source, target, schema)] == [], name

    def status(self):
        return read_status(self.pipeline, Board(self.pipeline))

    def table(self, name, target=None):
        """Its status, or None."""
        return self.status().targets[target or next(iter(self.targets))].tables.get(name)

    def await_state(self, name, state, target=None):
        return eventually(lambda: (table := self.table(name, target)) and table.state == state and table)

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

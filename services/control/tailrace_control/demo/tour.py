"""The demo's steps: start the servers, replicate under load, and compare the targets with the source."""

import re
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rich.console import Console

from tailrace.config.pipeline_file import read_pipeline
from tailrace.runtime.threads import in_background
from tailrace_control.demo import library, shop
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer
from tailrace_control.local.server import start_together
from tailrace_control.run.run import Running, running
from tailrace_control.status.wait import wait

PATIENCE_SECONDS = 300

_FROM_MYSQL = """\
name: demo
source:
  url: mysql://cdc:{source.password}@127.0.0.1:{source.port}
  tables: ["shop.*"]
targets:
  replica:
    url: {replica.url}
  warehouse:
    url: {warehouse.url}
"""
_FROM_POSTGRESQL = """\
name: library
source:
  url: {warehouse.url}
  tables: ["library.*"]
targets:
  replica:
    url: {replica.url}
"""

Database = MySQLServer | PostgreSQLServer


class _Act(NamedTuple):
    sample: ModuleType
    source: Database
    pipeline: str
    targets: dict[str, Database]


def run_demo(console: Console, seconds: float) -> bool:
    """Run the demo, and return whether the targets ended equal to the source."""
    with ExitStack() as cleanup:
        folder = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-demo-", ignore_cleanup_errors=True))
        )
        source, replica = (MySQLServer(folder / name, protected=True) for name in ("source", "replica"))
        warehouse = PostgreSQLServer(folder / "warehouse", settings=AS_SOURCE, protected=True)
        console.print("Starting two MySQL servers and PostgreSQL. The first time, 300 MB of programs are fetched.")
        for server in (source, replica, warehouse):
            cleanup.callback(server.kill)
        for started in start_together([source, replica, warehouse]):
            started.result()
        servers = {"source": source, "replica": replica, "warehouse": warehouse}
        acts = [
            _Act(shop, source, _FROM_MYSQL.format(**servers), {"MySQL": replica, "PostgreSQL": warehouse}),
            _Act(library, warehouse, _FROM_POSTGRESQL.format(**servers), {"MySQL": replica}),
        ]
        return all([_play(console, act, folder, seconds / len(acts)) for act in acts])  # noqa: C419 - each is played


def _play(console: Console, act: _Act, folder: Path, seconds: float) -> bool:
    act.sample.create(act.source)
    file = folder / f"from-{act.source.name.lower()}.yaml"
    file.touch(0o600)
    file.write_text(act.pipeline)
    console.out(f"\nFrom {act.source.name}:\n\n" + re.sub(r":\w+@", ":***@", act.pipeline), highlight=False)
    with running(file, read_pipeline(file), console) as pipeline:
        caught_up = _replicate_under_load(console, pipeline, act, seconds)
    return _prove(console, act) and caught_up


def _replicate_under_load(console: Console, pipeline: Running, act: _Act, seconds: float) -> bool:
    stop = threading.Event()
    trading = in_background(lambda: act.sample.trade(act.source, stop))
    try:
        _catch_up(console, pipeline)
        console.print(f"The copy is done. Now: {act.sample.add_column(act.source)}")
        end = time.monotonic() + seconds
        pipeline.until(lambda: time.monotonic() > end)
    finally:
        stop.set()
    console.print(f"The application has stopped, after {trading.result():,} transactions.")
    return _catch_up(console, pipeline)


def _catch_up(console: Console, pipeline: Running) -> bool:
    waited = in_background(lambda: wait(lambda: pipeline.pipeline, PATIENCE_SECONDS))
    pipeline.until(waited.done)
    for problem in waited.result().held + waited.result().behind:
        console.out(f"Not caught up: {problem}", highlight=False)
    return waited.result().equal


def _prove(console: Console, act: _Act) -> bool:
    equal = True
    for table in act.sample.TABLES:
        rows = _rows(act.source, table)
        for name, target in act.targets.items():
            equal &= (same := _rows(target, table) == rows)
            console.print(
                f"{table} in {name}: " + (f"all {rows.total():,} rows [green]equal" if same else "[red]differs")
            )
    return equal


def _rows(server: Database, table: str) -> Counter[tuple[Any, ...]]:
    connection: Any = server.connect()
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        return Counter(cursor.fetchall())

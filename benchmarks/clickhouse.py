"""A backlog of inserts into ClickHouse, beside what the same engine takes alone from ready-made Arrow batches."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import clickhouse_connect
import pyarrow as pa  # type: ignore[import-untyped]

from benchmarks.meter import Reading
from benchmarks.rig import Replication, Rig
from benchmarks.rows import create, fill, query
from tailrace.model.table import TableName
from tailrace_control.local.process import Child
from tailrace_control.local.server import HOST, free_port, is_free
from tailrace_writers.targets.clickhouse.catalog import FENCE, Catalog
from tailrace_writers.targets.clickhouse.client import Client, to_stream
from tailrace_writers.targets.clickhouse.names import qualified
from tailrace_writers.targets.clickhouse.options import ClickHouseOptions

ROWS = 2_000_000
BATCH_ROWS = 50_000  # about what the writer sends at once
FRONT = Path(__file__).parents[1] / "tests" / "support" / "clickhouse" / "front.py"
CASES: dict[str, dict[str, Any]] = {"sorted by the key": {}, "sorted by a column": {"order_by": ["placed"]}}


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    port, rows = free_port(), round(ROWS * scale)
    command = [sys.executable, str(FRONT), str(rig.folder / "clickhouse"), str(port)]
    with Child(command, log=rig.folder / "clickhouse.log") as front:
        while is_free(port):
            if not front.alive:
                raise RuntimeError("chdb did not start; `make bench ARGS=clickhouse` installs it")
            time.sleep(0.05)
        for number, (name, options) in enumerate(CASES.items()):
            yield {"": name} | _case(rig, f"clickhouse://{HOST}:{port}", f"house{number}", options, rows)


def _case(rig: Rig, url: str, schema: str, options: dict[str, Any], rows: int) -> dict[str, str]:
    """Two pipelines get the same backlog. In the first, the writer starts once that is all in Kafka."""
    (table,), client = create(rig.source, schema, 1), Client(url, ClickHouseOptions())
    names, pipelines = [TableName(f"{schema}{each}", table.partition(".")[2]) for each in "ab"], []
    for name in names:
        target = {"url": url, "rules": {table: {"rename": str(name), "options": options}}}
        pipelines.append(Replication(rig, name.schema, [f"{schema}.*"], targets={"house": target}).prepare())
    fill(rig.source, rows, table)
    with closing(pipelines[0]) as replication:
        replication.start("capture", "router")
        replication.await_rest()
        drained = _timed(replication, client, names[0], rows, "writer")
    with closing(pipelines[1]) as replication:
        whole = _timed(replication, client, names[1], rows)
    wanted = [int(each) for each in query(rig.source, f"SELECT COUNT(*), SUM(CRC32(email)) FROM {table}")[0]]
    if any(client.rows(f"SELECT count(), sum(CRC32(email)) FROM {qualified(name)}") != [wanted] for name in names):
        raise RuntimeError(f"{table} differs in the target")
    alone = _alone(client, url, Catalog(client).find(names[0]).layout.data)
    return {
        "the engine alone, rows/s": f"{alone:,.0f}",
        "the writer, rows/s": f"{drained.rows_per_second:,.0f}",
        "its share": f"{drained.rows_per_second / alone:.2f}",
        "its CPU, µs a row": f"{drained.microseconds['writer']:.1f}",
        "its peak MB": str(drained.megabytes["writer"]),
        "the pipeline, rows/s": f"{whole.rows_per_second:,.0f}",
        "the pipeline's share": f"{whole.rows_per_second / alone:.2f}",
    }


def _timed(replication: Replication, client: Client, name: TableName, rows: int, *services: str) -> Reading:
    """Time the rows from the first insert to the last, since the engine's own figure has no start either."""
    count = f"SELECT count() FROM {qualified(Catalog(client).find(name).layout.data)}"
    replication.start(*services)
    replication.until(lambda: client.rows(count)[0][0])
    first, meter = client.rows(count)[0][0], replication.meter()
    replication.catch_up()
    return meter.read(max(1, rows - first))


def _alone(client: Client, url: str, data: TableName) -> float:
    """Return the rate at which a table like this one takes its rows, in batches that are ready to be sent."""
    twin = qualified(TableName(data.schema, "alone"))
    client.run(f"CREATE TABLE {twin} AS {qualified(data)}", "the benchmark's table")
    for fence in Catalog(client).fences(data):
        client.run(f"ALTER TABLE {twin} DROP CONSTRAINT {FENCE}{fence}", "the benchmark's table")
    rows = pa.concat_tables(client.batches(data, f"SELECT * FROM {qualified(data)} ORDER BY id", "a read", BATCH_ROWS))
    batches = [to_stream(rows.slice(first, BATCH_ROWS)) for first in range(0, len(rows), BATCH_ROWS)]
    driver = clickhouse_connect.get_client(dsn=url, settings={"async_insert": 0})
    began = time.monotonic()
    for batch in batches:
        driver.raw_insert(twin, rows.column_names, batch, fmt="ArrowStream")
    return len(rows) / (time.monotonic() - began)

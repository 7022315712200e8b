"""Copies and backlogs: each tool in turn, on the same servers and data. Medians of the runs."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from statistics import median

import pymysql

from benchmarks.meter import Reading
from benchmarks.peers.tools import FOR_A_BACKLOG, FOR_A_COPY, WARM_UP_SECONDS, Tool, take_turns
from benchmarks.peers.workloads import WORKLOADS, Data
from benchmarks.rig import PATIENCE_SECONDS, Rig
from benchmarks.rows import checksum, query

DATABASES = ("source", "target")
POLL_SECONDS = 0.1
LULL_POLLS = 15


def measure(rig: Rig, scale: float, name: str, runs: Mapping[str, int]) -> Iterator[dict[str, str]]:
    return summary(name, read(rig, WORKLOADS[name](rig, name.replace("-", "_"), scale), runs))


def summary(name: str, readings: Mapping[str, list[Reading]]) -> Iterator[dict[str, str]]:
    rates = {tool: median(each.rows_per_second for each in found) for tool, found in readings.items()}
    for tool, found in readings.items():
        cpu = {process: median(each.microseconds[process] for each in found) for process in found[0].microseconds}
        own = [process for process in cpu if process not in DATABASES]
        yield {
            "workload": name,
            "tool": tool,
            "rows/s": f"{rates[tool]:,.0f}",
            "spread": f"{(max(r := [each.rows_per_second for each in found]) - min(r)) / rates[tool]:.0%}",
            "Tailrace, as a multiple": f"{rates['tailrace'] / rates[tool]:.2f}" if "tailrace" in rates else "",
            "CPU µs/row": f"{sum(cpu[process] for process in own):.1f}" if own else "",
            "peak MB": f"{median(map(own_megabytes, found)):,.0f}" if own else "",
            "CPU by process": ", ".join(f"{process} {micros:.1f}" for process, micros in cpu.items()),
            "MB by process": ", ".join(f"{each} {max(r.megabytes[each] for r in found)}" for each in own),
        }


def own_megabytes(reading: Reading) -> int:
    return sum(megabytes for process, megabytes in reading.megabytes.items() if process not in DATABASES)


def read(rig: Rig, data: Data, runs: Mapping[str, int]) -> dict[str, list[Reading]]:
    """Return the results by tool."""
    turns = take_turns(FOR_A_BACKLOG if data.backlog else FOR_A_COPY, rig, data, runs)
    for tool in turns:
        tool.prepare()
    if data.backlog:
        data.backlog()
    wanted: list[object] = [checksum(rig.source, f"{data.schema}.{table}") for table in data.tables]
    readings: dict[str, list[Reading]] = {}
    for tool in turns:
        reading = _timed(tool, wanted)
        if tool.counts:
            readings.setdefault(tool.name, []).append(reading)
            print(f"{data.schema}, {tool.name}: {reading.rows_per_second:,.0f} rows/s", file=sys.stderr, flush=True)
        query(rig.target, f"DROP DATABASE {tool.schema}")
    query(rig.source, f"DROP DATABASE {data.schema}")
    return readings


def _timed(tool: Tool, wanted: list[object]) -> Reading:
    """Time a run until the tool says that it is done, or else up to the last commit before the target is found equal.

    Comparing costs CPU, so it waits for a lull.
    """
    rig, data, deadline = tool.rig, tool.data, time.monotonic() + (PATIENCE_SECONDS if tool.counts else WARM_UP_SECONDS)
    meter = tool.start()
    try:
        settled = tool.settle()
        reading, position, lull = meter.read(data.rows), None, 0
        if settled:  # any later commit carries no rows, as when the scrub asks for a mark
            if _checksums(rig, tool.schema, data) != wanted:
                raise RuntimeError(f"{tool.name} said that the target was equal, but it is not")
            return reading
        with closing(rig.target.connect()) as connection, connection.cursor() as cursor:
            while time.monotonic() < deadline:
                cursor.execute("SHOW BINARY LOG STATUS")
                if position != (position := cursor.fetchall()):
                    reading, lull = meter.read(data.rows), 0
                if (lull := lull + 1) == LULL_POLLS and _checksums(rig, tool.schema, data) == wanted:
                    return reading
                time.sleep(POLL_SECONDS)
        if not tool.counts:
            return reading
        raise RuntimeError(f"{tool.name} did not make the target equal")
    finally:
        tool.stop()


def _checksums(rig: Rig, schema: str, data: Data) -> list[object]:
    with suppress(pymysql.ProgrammingError, pymysql.OperationalError):  # there are no tables yet
        return [checksum(rig.target, f"{schema}.{table}") for table in data.tables]
    return []

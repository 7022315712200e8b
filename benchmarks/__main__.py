"""Runs benchmarks, each on servers of its own. docs/reference/performance.md has the method."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from benchmarks import (
    adding,
    channels,
    clickhouse,
    feeds,
    hudi,
    iceberg,
    into_postgresql,
    scaling,
    schemas,
    selection,
    tables,
    verifying,
)
from benchmarks.peers import lag, postgresql, postgresql_tools, throughput
from benchmarks.peers.tools import FOR_A_BACKLOG, FOR_A_COPY
from benchmarks.peers.workloads import WORKLOADS
from benchmarks.rig import rig_in

BESIDE_PEERS = {**dict.fromkeys(WORKLOADS, throughput), **dict.fromkeys(lag.LOADS, lag)}
BESIDE_PEERS |= dict.fromkeys(postgresql.WORKLOADS, postgresql)
_ALONE = (
    into_postgresql,
    scaling,
    selection,
    channels,
    tables,
    schemas,
    adding,
    verifying,
    feeds,
    clickhouse,
    hudi,
    iceberg,
)
BENCHMARKS = BESIDE_PEERS | {each.__name__.rpartition(".")[2].replace("_", "-"): each for each in _ALONE}
TOOLS = sorted({tool.name for tool in (*FOR_A_COPY, *FOR_A_BACKLOG)} | {tool.name for tool in postgresql_tools.TOOLS})
SLOW = ("debezium", "replica")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = f"{', '.join(BENCHMARKS)} or all; by default the first {len(BESIDE_PEERS)}, which run beside peers"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument("--scale", type=float, default=1, help="a factor for the number of rows or tables")
    parser.add_argument("--runs", type=int, default=3, help="how many runs a median is taken of")
    parser.add_argument("--slow-runs", type=int, help=f"fewer runs for {' and '.join(SLOW)}, which take longest")
    parser.add_argument("--tools", type=lambda text: text.split(","), default=TOOLS, help=",".join(TOOLS))
    cases = f"those of verifying: {','.join(verifying.CASES)}"
    parser.add_argument("--cases", type=lambda text: text.split(","), default=verifying.CASES, help=cases)
    options = parser.parse_args()
    chosen = list(BENCHMARKS) if options.names == ["all"] else options.names or list(BESIDE_PEERS)
    unknown = (set(chosen) - BENCHMARKS.keys()) | (set(options.tools) - set(TOOLS))
    if unknown := unknown | (set(options.cases) - set(verifying.CASES)):
        parser.error(f"there is no {min(unknown)}")
    runs = {tool: options.slow_runs if tool in SLOW and options.slow_runs else options.runs for tool in options.tools}
    console = Console(width=240, highlight=False)
    for name in chosen:
        measure: Callable[..., Iterator[dict[str, str]]] = BENCHMARKS[name].measure
        if name in BESIDE_PEERS:
            measure = partial(measure, name=name, runs=runs)
        elif BENCHMARKS[name] is verifying:
            measure = partial(measure, cases=options.cases)
        console.print(f"\n{BENCHMARKS[name].__doc__}")
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder, rig_in(Path(folder)) as rig:
            rows = list(measure(rig, options.scale))
        table = Table(*(Column(header, justify="right") for header in rows[0]), box=None)
        for row in rows:
            table.add_row(*row.values())
        console.print(table)


main()

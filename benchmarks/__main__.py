"""Runs benchmarks, each on servers of its own. docs/performance.md has the method."""

import argparse
import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from benchmarks import adding, channels, feeds, hudi, selection, tables, throughput, verifying
from benchmarks.rig import rig_in

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module
    for module in (throughput, selection, channels, tables, adding, verifying, feeds, hudi)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} or all; by default the first"
    )
    parser.add_argument("--scale", type=float, default=1, help="a factor for the number of rows or tables")
    options = parser.parse_args()
    names = list(BENCHMARKS) if options.names == ["all"] else options.names or ["throughput"]
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    console = Console(width=140, highlight=False)
    for module in map(BENCHMARKS.__getitem__, names):
        console.print(f"\n{module.__doc__}")
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder, rig_in(Path(folder)) as rig:
            rows = list(module.measure(rig, options.scale))
        table = Table(*(Column(header, justify="right") for header in rows[0]), box=None)
        for row in rows:
            table.add_row(*row.values())
        console.print(table)


main()

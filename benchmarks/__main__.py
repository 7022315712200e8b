"""End-to-end rows a second and CPU a row, beside what the target can do alone. docs/performance.md has the method."""

import argparse
import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from benchmarks import workloads
from benchmarks.meter import Reading
from benchmarks.rig import OURS, rig_in

WORKLOADS = {"limit": workloads.limit, "copy": workloads.copy, "backlog": workloads.backlog}
PROCESSES = (*OURS, "source", "target")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options = parser.parse_args()
    console, readings = Console(width=140), {}
    with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder, rig_in(Path(folder)) as rig:
        for name in options.only:
            console.print(f"{name}: {options.rows:,} rows")
            readings[name] = WORKLOADS[name](rig, options.rows)
    console.print(_table(readings))


def _table(readings: dict[str, Reading]) -> Table:
    headers = ["rows/s", "of the limit", "µs/row: ours", *PROCESSES, "largest service"]
    table = Table("", *(Column(header, justify="right") for header in headers), box=None)
    table.caption = "CPU microseconds for each row. Ours are the three services and the broker."
    for name, reading in readings.items():
        cpu, limit = reading.microseconds, readings.get("limit")
        share = f"{reading.rows_per_second / limit.rows_per_second:.2f}" if limit else ""
        ours = f"{sum(cpu[process] for process in OURS):.1f}" if "capture" in cpu else ""
        largest = f"{max(reading.megabytes[process] for process in OURS[:3])} MB" if ours else ""
        each = [f"{cpu[process]:.1f}" if process in cpu else "" for process in PROCESSES]
        table.add_row(name, f"{reading.rows_per_second:,.0f}", share, ours, *each, largest)
    return table


main()

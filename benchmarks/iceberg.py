"""The Iceberg writer beside pyiceberg alone, and what it costs to change 1,000 random rows of 10 million."""

import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.meter import peak_megabytes
from benchmarks.rig import Replication, Rig
from benchmarks.rows import create, fill, query
from tailrace.model.table import TableName

ROWS = 2_000_000
LARGE_ROWS = 10_000_000
CHANGED = 1000
ROUNDS = 3
BATCH_ROWS = 500_000


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    rows, folder = round(ROWS * scale), rig.folder / "lake"
    (table,) = create(rig.source, "shop", 1)
    name = TableName(*table.split("."))
    with closing(Replication(rig, "lake", ["shop.*"], f"iceberg://{folder}").prepare()) as replication:
        fill(rig.source, rows, table)
        rates = {}
        meter = replication.start("capture", "router", "writer")
        replication.catch_up()
        rates["whole pipeline"] = meter.read(rows)
        replication.close()

        values = f"SELECT id + {rows}, customer, quantity, price, weight, placed, state, reference, email, note"
        steps = range(0, rows, 1000)
        query(
            rig.source,
            *(
                f"INSERT INTO {table} {values} FROM {table} WHERE id > {n} AND id <= {min(n + 1000, rows)}"
                for n in steps
            ),
        )
        replication.start("capture", "router")
        replication.await_rest()
        meter = replication.start("writer")
        replication.catch_up()
        rates["writer, from a backlog"] = meter.read(rows)
        replication.close()

        alone = _apart(_append_alone, folder, name, rows)
        yield _line("pyiceberg alone", rate=f"{alone:,.0f}")
        for case, reading in rates.items():
            share, memory = f"{reading.rows_per_second / alone:.0%}", f"{reading.megabytes['writer']} MB"
            yield _line(case, rate=f"{reading.rows_per_second:,.0f}", share=share, memory=memory)

        size = max(2 * rows, round(LARGE_ROWS * scale))
        _apart(_grow, folder, name, 2 * rows, size)
        yield from _change(rig, replication, table, size)


def _change(rig: Rig, replication: Replication, table: str, size: int) -> Iterator[dict[str, str]]:
    """The source lacks the rows that `_grow` made, so there a change of one is an insert. The writer cannot tell."""
    folder = rig.folder / "lake"
    replication.start("capture", "router", "writer")
    replication.catch_up()
    for turn in range(ROUNDS):
        rows = (
            f"({id}, 1, {turn}, 1, 1, NOW(), 'changed', '', '', '')" for id in random.sample(range(1, size), CHANGED)
        )
        before = _files(folder)
        query(rig.source, f"REPLACE INTO {table} VALUES {', '.join(rows)}")
        began = time.monotonic()
        replication.catch_up()
        took, written = (
            time.monotonic() - began,
            sum(size for path, size in _files(folder).items() if path not in before),
        )
        yield _line(
            f"{CHANGED:,} of {size:,} rows" + (", building the index" if turn == 0 else ""),
            took=f"{took:.2f} s",
            written=f"{written >> 10:,} kB of {sum(before.values()) >> 20:,} MB",
            memory=f"{peak_megabytes(replication.pids()['writer'])} MB",
        )
    if (found := _apart(_count, folder, TableName(*table.split(".")))) != size:
        raise RuntimeError(f"the target has {found} rows, and should have {size}")


def _line(
    case: str, rate: str = "", share: str = "", took: str = "", written: str = "", memory: str = ""
) -> dict[str, str]:
    return {
        "": case,
        "rows/s": rate,
        "share": share,
        "until visible": took,
        "written": written,
        "writer's peak": memory,
    }


def _files(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it in a process of its own, so that the other benchmarks need neither its imports nor its memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _load(folder: Path, name: TableName) -> Any:
    from pyiceberg.catalog import load_catalog

    return load_catalog("tailrace", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}").load_table(name)


def _append_alone(folder: Path, name: TableName, count: int) -> float:
    table = _load(folder, name)
    rows = table.scan(limit=count).to_arrow().combine_chunks()
    alone = table.catalog.create_table((name.schema, "alone"), table.schema())
    began = time.monotonic()
    for first in range(0, count, BATCH_ROWS):
        alone.append(rows.slice(first, BATCH_ROWS))
    rate = count / (time.monotonic() - began)
    table.catalog.purge_table(alone.name())
    return rate


def _grow(folder: Path, name: TableName, have: int, size: int) -> None:
    """Append rows directly, which is much quicker than through the source, in files too large to be merged."""
    import pyarrow as pa  # type: ignore[import-untyped]

    table = _load(folder, name)
    rows = table.scan(limit=2 * BATCH_ROWS).to_arrow()
    for first in range(have + 1, size + 1, len(rows)):
        ids = pa.array(range(first, min(first + len(rows), size + 1)))
        table.append(rows[: len(ids)].set_column(0, rows.schema.field(0), ids))


def _count(folder: Path, name: TableName) -> int:
    return len(_load(folder, name).scan(selected_fields=("id",)).to_arrow())

"""200 tables into Hudi, of which 10 are busy: which tables get commits, and how long a round of them takes."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.rig import Replication, Rig
from benchmarks.rows import create, fill, query

TABLES = 200
BUSY = 10
ROWS = 1000  # of each busy table, all of which change in each round
ROUNDS = 3


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    from hudi import HudiTable  # the other benchmarks run without it

    tables, lake = create(rig.source, "shop", max(BUSY, round(TABLES * scale))), rig.folder / "lake"
    busy, folders = tables[:BUSY], [lake.joinpath(*table.split(".")) for table in tables]
    fill(rig.source, ROWS * BUSY, *busy)
    with closing(Replication(rig, "lake", ["shop.*"], f"hudi://{lake}")) as replication:
        began = time.monotonic()
        replication.start()
        replication.catch_up()
        live, before, rounds = time.monotonic() - began, list(map(_files, folders)), []
        for _ in range(ROUNDS):
            query(rig.source, "BEGIN", *(f"UPDATE {table} SET quantity = quantity + 1" for table in busy), "COMMIT")
            began = time.monotonic()
            replication.catch_up()
            rounds.append(time.monotonic() - began)
    for table, folder in zip(busy, folders, strict=False):
        found = [(row["id"], row["quantity"]) for batch in HudiTable(str(folder)).read() for row in batch.to_pylist()]
        if sorted(found) != query(rig.source, f"SELECT id, quantity FROM {table} ORDER BY id"):
            raise RuntimeError(f"{table} differs in the target")
    changed = [_files(folder) ^ files for folder, files in zip(folders, before, strict=True)]
    for kind, group in (("busy", changed[:BUSY]), ("idle", changed[BUSY:])):
        yield {
            "": kind,
            "tables": str(len(group)),
            "commits": str(sum(path.suffix == ".deltacommit" for files in group for path, _ in files)),
            "files written": str(sum(map(len, group))),
            "all live": f"{live:.0f} s",
            "a round": f"{sorted(rounds)[ROUNDS // 2]:.1f} s" if kind == "busy" else "",
        }


def _files(folder: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}

"""What the source is given: tables to copy, backlogs, and steady loads."""

import itertools
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from benchmarks import rows
from benchmarks.rig import Rig
from benchmarks.rows import query
from tailrace_control.local.process import Argv, run
from tailrace_control.local.server import HOST

SEED = 1
SYSBENCH_TABLES = 32

_WIDE_KINDS = [
    ("INT", "CRC32(i + {0}) MOD 1000000"),
    ("VARCHAR(20)", "LEFT(MD5(i + {0}), 12)"),
    ("DECIMAL(12, 2)", "CRC32(i - {0}) MOD 1000000 / 100"),
    ("DATETIME", "'2026-01-01' + INTERVAL i + {0} SECOND"),
]
_WIDE = [_WIDE_KINDS[place % 4] for place in range(59)]


@dataclass
class Data:
    """Tables whose key is `id`, in a schema of the source."""

    schema: str
    tables: list[str]
    rows: int  # to copy, or row changes in the backlog
    backlog: Callable[[], object] | None = None
    seeds: Iterator[int] = field(default_factory=lambda: itertools.count(SEED))
    net_change: list[bytes] = field(default_factory=list)  # as statements, once the limit has made them


def copy_of_integer_keys(rig: Rig, schema: str, scale: float) -> Data:
    query(rig.source, f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t {rows.DEFINITION}")
    rows.fill(rig.source, count := round(5_000_000 * scale), f"{schema}.t")
    return Data(schema, ["t"], count)


def copy_of_wide_rows(rig: Rig, schema: str, scale: float) -> Data:
    columns = ", ".join(f"c{place} {type}" for place, (type, _) in enumerate(_WIDE))
    values = ", ".join(value.format(place) for place, (_, value) in enumerate(_WIDE))
    query(rig.source, f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t (id VARCHAR(40) PRIMARY KEY, {columns})")
    key = "CONCAT('order-', LPAD(i, 10, '0'), '-', LEFT(MD5(i), 8))"
    rows.fill(rig.source, count := round(5_000_000 * scale), f"{schema}.t", values=f"{key}, {values}")
    return Data(schema, ["t"], count)


def bulk_inserts(rig: Rig, schema: str, scale: float) -> Data:
    query(rig.source, f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t {rows.DEFINITION}")
    count = round(2_000_000 * scale)
    return Data(schema, ["t"], count, lambda: rows.fill(rig.source, count, f"{schema}.t"))


def oltp_write_only(rig: Rig, schema: str, scale: float) -> Data:
    """Each transaction updates two rows, and deletes and inserts a third."""
    data, transactions = sysbench_tables(rig, schema, scale), round(250_000 * scale)
    argv = sysbench(rig, data, "oltp_write_only", "run", "--threads=4", f"--events={transactions}", "--time=0")
    return Data(schema, data.tables, 4 * transactions, lambda: run(argv, log=rig.folder / "sysbench.log"))


def random_updates(rig: Rig, schema: str, scale: float) -> Data:
    """No key comes twice, so folding saves nothing."""
    query(rig.source, f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t {rows.DEFINITION}")
    rows.fill(rig.source, size := round(1_000_000 * scale), f"{schema}.t")
    keys = random.Random(SEED).sample(range(1, size + 1), size // 2)
    updates = (f"UPDATE {schema}.t SET customer = customer + 1, note = MD5(note) WHERE id = {key}" for key in keys)
    return Data(schema, ["t"], len(keys), lambda: query(rig.source, *updates))


def sysbench_tables(rig: Rig, schema: str, scale: float) -> Data:
    data = Data(schema, [f"sbtest{number + 1}" for number in range(SYSBENCH_TABLES)], round(1_000_000 * scale))
    query(rig.source, f"CREATE DATABASE {schema}")
    run(sysbench(rig, data, "oltp_write_only", "prepare"), log=rig.folder / "sysbench.log")
    return data


def sysbench(rig: Rig, data: Data, *arguments: str) -> Argv:
    """Each call has the next seed: updates that are repeated change nothing, and so never reach the binlog."""
    if not shutil.which("sysbench"):
        sys.exit("this workload needs sysbench on PATH: apt install sysbench")
    server = [f"--mysql-host={HOST}", f"--mysql-port={rig.source.port}", "--mysql-user=root"]
    tables = [
        f"--mysql-db={data.schema}",
        f"--tables={len(data.tables)}",
        f"--table-size={data.rows // len(data.tables)}",
    ]
    return ["sysbench", *server, *tables, "--rand-type=uniform", f"--rand-seed={next(data.seeds)}", *arguments]


WORKLOADS = {
    "copy": copy_of_integer_keys,
    "wide-copy": copy_of_wide_rows,
    "bulk": bulk_inserts,
    "oltp": oltp_write_only,
    "random": random_updates,
}

"""Each workload at a tenth of its size and then in full: how much time and memory grow."""

from collections.abc import Iterator

from benchmarks.peers.throughput import own_megabytes, read
from benchmarks.peers.workloads import WORKLOADS
from benchmarks.rig import Rig


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    for name in ("copy", "bulk", "oltp", "random"):
        seconds, megabytes, rows = [], [], []
        for size, share in (("small", 0.1), ("large", 1)):
            data = WORKLOADS[name](rig, f"{name}_{size}", scale * share)
            (reading,) = read(rig, data, {"tailrace": 1})["tailrace"]
            rows.append(data.rows)
            seconds.append(data.rows / reading.rows_per_second)
            megabytes.append(own_megabytes(reading))
        yield {
            "workload": name,
            "rows": "{:,}, {:,}".format(*rows),
            "seconds": "{:.1f}, {:.1f}".format(*seconds),
            "time grows by": f"{seconds[1] / seconds[0]:.1f}",
            "peak MB": "{:,}, {:,}".format(*megabytes),
            "memory grows by": f"{megabytes[1] / megabytes[0]:.2f}",
        }

"""A service's own probes and metrics. No label names a table, so their number is bounded."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Metric, ProcessCollector, generate_latest

from tailrace.net.http import Request, Response, WebServer
from tailrace.runtime import liveness
from tailrace.runtime.readiness import Readiness
from tailrace.runtime.reports import TableState
from tailrace.runtime.service import Service

Sample = tuple[str, str, dict[str, str], float | None]  # name, help, labels, and the value if it is known


class Exposition:
    """A name that ends in `_total` is a counter."""

    def __init__(self, samples: Callable[[], Iterable[Sample]]) -> None:
        self._samples = samples
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def collect(self) -> Iterable[Metric]:
        metrics: dict[str, Metric] = {}
        for name, help, labels, value in self._samples():
            if value is not None:
                type = "counter" if name.endswith("_total") else "gauge"
                metric = metrics.setdefault(name, Metric(f"tailrace_{name.removesuffix('_total')}", help, type))
                metric.add_sample(f"tailrace_{name}", labels, value)
        return metrics.values()

    def response(self) -> Response:
        return Response(200, generate_latest(self._registry), CONTENT_TYPE_PLAIN_0_0_4)


def expose(service: Service, listen: str, log_in: Callable[[], object] | None = None) -> WebServer:
    """Serve the probes and metrics. `log_in` tries the service's database, if it has one."""
    readiness = Readiness(service, log_in)
    exposition = Exposition(lambda: _samples(service))

    def answer(request: Request) -> Response:
        match request.path:
            case ["metrics"]:
                return exposition.response()
            case ["healthz"] if stuck := liveness.stuck():
                return Response(500, f"stuck: {', '.join(stuck)}\n".encode())
            case ["readyz"] if obstacle := readiness.obstacle():
                return Response(503, f"{obstacle}\n".encode())
            case ["healthz" | "readyz"]:
                return Response(200, b"ok\n")
        return Response(404)

    return WebServer(listen, answer)


def _samples(service: Service) -> Iterator[Sample]:
    stage, _, target = service.name.partition(":")
    labels = {"pipeline": service.file.name, "stage": stage, "target": target}
    report, tables = service.latest()
    yield "service_active", "Whether this process is active, and not standing by.", labels, bool(service.slot)
    yield "service_troubled", "Whether it has a fault or a stall.", labels, bool(service.slot and report.trouble)
    yield "service_faults_total", "Faults after which it began again.", labels, service.faults
    yield "service_rows_total", "Rows that it has passed on.", labels, report.rows
    yield "service_mark", "The number of the last mark that it has passed.", labels, report.mark
    read_to = report.read_to / 1000 or None
    yield "service_read_to_timestamp_seconds", "The time up to which it has read its input.", labels, read_to
    states = Counter(table.state for table in tables.values())
    for state in get_args(TableState):
        yield "service_tables", "Its tables, by state.", labels | {"state": state}, states[state]

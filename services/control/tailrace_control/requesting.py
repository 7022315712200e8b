"""The commands that ask something of running services."""

from difflib import get_close_matches

from tailrace.board import Board
from tailrace.errors import TailraceError
from tailrace.kafka import Kafka
from tailrace.patterns import Patterns
from tailrace.pipeline import Pipeline
from tailrace.requests import Request, Requester


def check_target(pipeline: Pipeline, name: str) -> None:
    if name not in pipeline.targets:
        raise TailraceError("pipeline file", f"there is no target {name}", f"name one of {', '.join(pipeline.targets)}")


def find_table(pipeline: Pipeline, name: str, target: str | None) -> int:
    wanted = Patterns(pipeline.targets[target].tables if target else ["*.*"])
    known = {str(table.name): i for i, table in Board(pipeline).tables("capture").items() if table.name in wanted}
    if name not in known:
        close = [other for other in known if other.endswith(f".{name}")] or get_close_matches(name, known, 1)
        remedy = f"did you mean {close[0]}?" if close else "write schema.table, as tailrace status lists it"
        raise TailraceError("tailrace", f"{target or pipeline.name} has no table {name}", remedy)
    return known[name]


def recopy(pipeline: Pipeline, table: str, target: str | None) -> None:
    if target:
        check_target(pipeline, target)
    _send(pipeline, Request("recopy", target, find_table(pipeline, table, target), reason="tailrace recopy"))


def resume(pipeline: Pipeline, target: str) -> None:
    check_target(pipeline, target)
    _send(pipeline, Request("resume", target))


def _send(pipeline: Pipeline, request: Request) -> None:
    kafka = Kafka(pipeline)
    kafka.ping()
    Requester(kafka).send(request)

"""The steps of a promotion, in order. Each may be repeated, so one that is interrupted is simply run again."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing
from tailrace.errors import TailraceError
from tailrace.model.position import LogPosition
from tailrace.net.urls import Address
from tailrace.runtime.reports import TableReport
from tailrace.topics.client import Kafka
from tailrace.topics.requests import Request, Requester, read_doubts, read_pause, read_plan
from tailrace.topics.scan import Scanner
from tailrace.topics.schema_history import SchemaHistory
from tailrace.topics.state_topic import Part
from tailrace.wire import versioned_json
from tailrace_capture.state.checkpoint import Checkpoint
from tailrace_capture.state.inventory import Inventory
from tailrace_control.promote.completion import Completion
from tailrace_control.promote.tables import ReplicatedTable, replicated_tables
from tailrace_control.promote.used_ids import with_used_ids
from tailrace_control.promote.wanted import wanted_of
from tailrace_control.replay import Replay, ReplayOptions, drain
from tailrace_writers.api.abilities import Promotable
from tailrace_writers.api.guards import Guard, KeepsGuards
from tailrace_writers.api.standby import Wanted
from tailrace_writers.drivers import connect, writer_type
from tailrace_writers.lanes.takeover import is_sealed, seal
from tailrace_writers.state.store import StateStore
from tailrace_writers.state.table_mapping import TableMappings

_REACH = "promotion"
_REASON = "by tailrace promote"


@dataclass(frozen=True)
class Reach:
    """How far the target is complete. It is stored in the target, so that a second run can report it."""

    position: LogPosition
    gtids: str = ""
    commit_time: int = 0
    shortfalls: list[str] = field(default_factory=list)
    seq: int = 0


class Promotion:
    def __init__(self, pipeline: Pipeline, name: str, resources: ExitStack) -> None:
        self._file, self._name, self._own = pipeline, name, resources.enter_context
        settings = pipeline.targets[name]
        if not issubclass(writer_type(settings), Promotable):
            what = "a history" if settings.mode == "history" else f"a {Address.parse(settings.url).scheme}:// target"
            raise TailraceError("pipeline file", f"{name} is {what}", "promote a MySQL or PostgreSQL target")
        self._scanner = self._own(closing(Scanner(Kafka(pipeline))))
        self.pipeline = plan.over(pipeline) if (plan := read_plan(self._scanner.kafka)) else pipeline
        self.paused = read_pause(self._scanner.kafka, name)
        if name not in self.pipeline.targets:
            raise TailraceError("tailrace", f"the target {name} is not in effect", "run: tailrace apply FILE")
        self._routing = Routing(self.pipeline, name)
        self._history = self._own(closing(SchemaHistory(self._scanner.kafka)))
        self._target = self._own(closing(connect(pipeline, name)))
        self._keeper = self._target.writer if isinstance(self._target.writer, KeepsGuards) else None
        self._replay: Replay | None = None
        self._check_deletes()

    def _check_deletes(self) -> None:
        for record in StateStore(self._target).tables.values():
            if record.table and self._routing.rule(record.name).deletes == "soft":
                cause = f"{self._name} keeps the deleted rows of {record.name}, which would pass for live ones"
                raise TailraceError("pipeline file", cause, "promote a target that has no `deletes: soft` rule")

    def tables(self) -> list[ReplicatedTable]:
        settings = self.pipeline.targets[self._name]
        mappings = TableMappings(self._routing, self._history, self.pipeline.mask_secret, settings)
        return replicated_tables(StateStore(self._target), mappings, self._history, self.pipeline)

    def is_copying(self) -> bool:
        return any(record.copy for record in StateStore(self._target).tables.values())

    def sealed_at(self) -> Reach | None:
        if not is_sealed(self._target):
            return None
        if not (found := self._target.load(_REACH).get(_REACH)):
            cause = f"{self._name} was promoted by an earlier pipeline of this name"
            raise TailraceError("target", cause, "remove it from the pipeline file")
        return versioned_json.load(Reach, found.body)

    def prepare_drain(self) -> None:
        """Connect for the next drain, and read the marks so far. This changes nothing, and need not be in the pause."""
        self._replay = self._own(Replay(self._file, self._name, ReplayOptions(forward=True)))

    def drain(self) -> Reach:
        """Apply everything in the topics to the target, and leave it paused."""
        prepared, self._replay = self._replay, None
        replayed = prepared.drain(_REASON) if prepared else drain(self._file, self._name, _REASON)
        mark = replayed.mark
        shortfalls = dict(
            [*self._unpublished(replayed.tables), *self._doubted(replayed.tables), *_unapplied(replayed.tables)]
        )
        lines = [f"{name} is {why}" for name, why in sorted(shortfalls.items())]
        return Reach(LogPosition(mark.log, mark.offset), mark.gtids, mark.commit_time, lines, mark.seq)

    def resume(self) -> bool:
        """Let the writer go on after a drain, unless somebody else had paused it. Return whether it does."""
        if resumes := self.paused in ("", _REASON):
            Requester(self._scanner.kafka).send(Request("resume", self._name))
        return resumes

    def _doubted(self, reports: Mapping[int, TableReport]) -> Iterator[tuple[str, str]]:
        doubts, pipeline_id = read_doubts(self._scanner.kafka), self._history.identity().pipeline
        for table_id, report in reports.items():
            for doubt in doubts.against(pipeline_id, self._name, table_id, report.copied_since)[:1]:
                yield str(report.name), f"not known to be equal: {doubt.cause}"

    def _unpublished(self, reports: Mapping[int, TableReport]) -> Iterator[tuple[str, str]]:
        """Yield the tables with rows that capture has yet to read, which a writer cannot know about."""
        state = Checkpoint.load(self._scanner.state(Part.CAPTURE))
        for table in state.tables if state else ():
            if table.selected and table.name in self._routing.wanted:
                owed = table.owed if table.owed and self._name in (table.owed.targets or [self._name]) else None
                if owed or not table.whole or table.id not in reports:
                    yield str(table.name), "yet to be read from the source" + (f": {owed.reason}" if owed else "")

    def seal(self, reach: Reach) -> None:
        target, earlier = self._target, self._target.load(_REACH).get(_REACH)
        target.begin()
        target.store(_REACH, versioned_json.dump(reach), earlier.revision if earlier else 0)
        target.commit()
        seal(target)

    def stored_inventory(self) -> Inventory | None:
        return Inventory.load(self._scanner.state(Part.CAPTURE))

    def with_used_ids(self, inventory: Inventory) -> Inventory:
        tables = self.tables()
        counting = {t.id: t.source.name for t in tables if any(column.auto_increment for column in t.source.columns)}
        return with_used_ids(inventory, self._scanner, self._history, counting)

    def wanted(self, inventory: Inventory, *, current: bool) -> Wanted:
        return wanted_of(self.tables(), inventory, self._routing, self.guards_set_aside(), current=current)

    def completion(self) -> Completion:
        standby = self._target.need(Promotable).standby(self._file.targets[self._name].url)
        return Completion(self._own(closing(standby)))

    def guards_set_aside(self) -> list[Guard]:
        return self._keeper.guards_set_aside() if self._keeper else []

    def restore_guards(self) -> list[Guard]:
        return self._keeper.restore_guards() if self._keeper else []

    def validate_guards(self) -> list[Guard]:
        return self._keeper.validate_guards() if self._keeper else []


def _unapplied(reports: Mapping[int, TableReport]) -> Iterator[tuple[str, str]]:
    for report in reports.values():
        if report.state != "live" and (report.state != "stale" or not report.whole):
            yield str(report.name), report.state + (f": {report.why}" if report.why else "")

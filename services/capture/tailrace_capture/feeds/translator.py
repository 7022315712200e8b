"""Takes what a feed says in the order that it says it: makes each table fit its messages, and follows statements."""

from tailrace.envelope import Origin
from tailrace.errors import Refused
from tailrace.pipeline import Pipeline
from tailrace.reports import Trouble
from tailrace_capture.feeds.intake import Partition
from tailrace_capture.feeds.roster import Roster, Unanswered
from tailrace_capture.feeds.rows import Opened, Rows
from tailrace_capture.feeds.said import DDL, TRUNCATE, Malformed, Said
from tailrace_capture.feeds.state import FeedProgress, FeedTable
from tailrace_capture.feeds.statements import Statement
from tailrace_capture.kernel.events import encode_source
from tailrace_capture.publisher import Publisher
from tailrace_capture.state import Tracked

MOST_KEPT = 64 << 10  # of a malformed message, in its event


class Translator:
    def __init__(
        self, pipeline: Pipeline, roster: Roster, rows: Rows, publisher: Publisher, progress: FeedProgress
    ) -> None:
        self.uneven = True  # some messages are not for every table
        self._source, self._roster, self._tables = pipeline.source, roster, roster.tables
        self._rows, self._publisher, self._progress = rows, publisher, progress
        self._secretive = any(rule.columns or rule.mask or rule.where for rule in pipeline.rules.values())
        self._adopts = any(target.on_existing == "adopt" for target in pipeline.targets.values())
        self._wary = pipeline.source.on_new_column == "hold"

    def take(self, partition: Partition, offset: int, saids: list[Said]) -> None:
        """The partition's offset has yet to move past this message."""
        if self._wary and len(saids) > 1:  # a table goes on from a whole message
            for said in saids:
                if (tracked := self._tables.by_name.get(said.name)) and self._is_due(tracked, partition, offset):
                    self._holds_for_a_column(tracked, said)
        for said in saids:
            source = encode_source("", said.time, partition.name, offset)
            table = self._rows.open.get(said.name)
            if not (
                table
                and said.op >= 0
                and table.told == (said.types, said.key)
                and partition.topic in table.fed.topics
                and not self.uneven
                and self._rows.add(table, said, source, partition)
            ):
                self._with_care(said, source, partition, offset, first=said is saids[0])

    def malformed(self, partition: Partition, offset: int, error: Malformed, message: bytes, sent: int) -> None:
        """`sent` is when, in microseconds."""
        tracked = self._tables.by_name.get(error.name) if error.name else None
        if (not error.name or error.name in self._tables.patterns) and self._is_due(tracked, partition, offset):
            source = encode_source("", sent, partition.name, offset)
            self._rows.spoil(tracked, source, error.cause, b"" if self._secretive else message[:MOST_KEPT])

    def _is_due(self, tracked: Tracked | None, partition: Partition, offset: int, *, ddl: bool = False) -> bool:
        fed = self._roster.fed[tracked] if tracked else FeedTable()
        floor = self._progress.floor.get(partition.name, 0)
        start = floor if fed.since is None else fed.since.get(partition.name, floor)
        return not fed.trouble and offset >= (max(start, floor) if ddl and not fed.behind else start)

    def _with_care(self, said: Said, source: bytes, partition: Partition, offset: int, *, first: bool) -> None:
        tracked, known = self._tables.by_name.get(said.name), self._rows.open
        if said.op != DDL:
            if (said.name in known and tracked is None) or not self._is_due(tracked, partition, offset):
                return
            if said.name not in self._tables.patterns:
                known[said.name] = None
                return
        try:
            if said.op < 0:
                self._statement(said, source, partition, offset)
            elif not (said.before or said.after):
                self._rows.spoil(tracked, source, f"it has no row of {said.name}")
            elif table := self._fitted(tracked or self._roster.track(said.name), said, partition, first=first):
                table.told = said.types, said.key
                if not self._rows.add(table, said, source, partition):
                    self._rows.spoil(table.tracked, source, "it has two columns whose names differ only in case")
        except (Unanswered, Refused) as error:
            remedy = "start its writer, or resume it"
            trouble = Trouble.of(error) if isinstance(error, Refused) else Trouble(str(error), remedy)
            waiting = [each for each in self._tables.unsettled if not each.announced and each not in self._tables.held]
            for held in [*waiting, *([tracked] if tracked and tracked.announced else [])]:
                self._hold(held, trouble)

    def _hold(self, tracked: Tracked, trouble: Trouble, new_column: str = "") -> None:
        self._roster.hold(tracked, trouble, dict(self._progress.offsets), new_column)
        self._rows.open.pop(tracked.name, None)

    def _holds_for_a_column(self, tracked: Tracked, said: Said) -> bool:
        unknown = tracked.announced and self._roster.deriving(tracked).unknown(self._roster.raw(tracked), said)
        if unknown:
            remedy = "give it a type in the rules and run tailrace apply, or set source.on_new_column: add and resume"
            self._hold(tracked, Trouble(f"the feed has a new column, {unknown[0]}", remedy), unknown[0])
        return bool(unknown)

    def _fitted(self, tracked: Tracked, said: Said, partition: Partition, *, first: bool) -> Opened | None:
        """The table, changed as far as it takes for the message to fit. None if it does not flow."""
        roster, fed = self._roster, self._roster.fed[tracked]
        if partition.topic not in fed.topics:
            fed.topics.add(partition.topic)
            roster.touch(tracked)
        if not tracked.announced:
            self._rows.flush()
            if (self._source.copy_from and tracked.defined) or not roster.introduce(tracked, said):
                return None
        if self._wary and first and self._holds_for_a_column(tracked, said):
            return None
        table, declared = roster.raw(tracked), dict(fed.declared)
        if (fitting := roster.deriving(tracked).next(table, said)) != table or fed.declared != declared:
            self._rows.flush()
            roster.alter(tracked, fitting)
        return self._rows.opened(tracked) if tracked.flowing and not fed.trouble else None

    def _statement(self, said: Said, source: bytes, partition: Partition, offset: int) -> None:
        self._rows.flush()
        self._rows.forget()
        with self._publisher.caused_by(Origin.decode(source)):
            statement = None if said.op == TRUNCATE else Statement(self._roster, said, self._source.timezone)
            names, empties = (statement.names, statement.empties) if statement else ([said.name], True)
            if self._adopts and names and (not statement or empties or statement.alters):
                first = self._tables.by_name.get(names[0])
                if names[0] in self._tables.patterns and self._is_due(first, partition, offset):
                    self._roster.adopt(names[0])
            known = list(filter(None, map(self._tables.by_name.get, names)))
            due = [t for t in known if t.announced and self._is_due(t, partition, offset, ddl=not empties)]
            if empties:
                for tracked in due:
                    self._rows.truncate(tracked, said, partition)
            elif statement and (due or self._is_due(known[0] if known else None, partition, offset, ddl=True)):
                statement.follow(due)

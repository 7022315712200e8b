"""Sends runs of events, their marks and capture's state in one Kafka transaction."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tailrace.crash_points import Point, reach
from tailrace.errors import Unavailable
from tailrace.runtime import chance, clock
from tailrace.runtime.stalls import Stall
from tailrace.topics import state_topic
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import flush, send, transaction
from tailrace.topics.state_topic import Part
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import Mark, Notice, Span
from tailrace_capture.kernel.events import Events
from tailrace_capture.publish.mark_interval import BEHIND_SECONDS, IDLE_SECONDS, MOVING_SECONDS, MarkInterval
from tailrace_capture.state.checkpoint import PROGRESS, Progress

RUN_BYTES = 4 << 20
MOST_NOTICES = 200

Partition = tuple[str, int]


@dataclass
class _Run:
    mark: Mark
    first_seq: int
    events: Events = field(default_factory=Events)
    counts: dict[Partition, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Published:
    number: int
    source_time: int  # in milliseconds: the mark covers what the source had committed by then
    rows: int  # totals since this process began
    size: int


class Publisher:
    """The caller keeps `progress.position` at the end of what it has added, and publishes only there."""

    def __init__(
        self,
        kafka: Kafka,
        producer: Producer,
        progress: Progress,
        before_mark: Callable[[], None],
        after_commit: Callable[[], None],
    ) -> None:
        self._before_mark, self._after_commit = before_mark, after_commit
        self._kafka = kafka
        self._producer = producer
        self.progress = progress
        self.schemas: dict[int, str] = {}  # by table id: the schema whose topic its events go to
        self.fragment_schema_id = 0
        self.bundle_schema_id: int | None = None  # without it, each copied row is a message
        self.stale: Callable[[], list[int]] = list
        self.on_notice: Callable[[Notice], None] = lambda _: None
        self.on_publish: Callable[[bool], None] = lambda _: None  # it is told whether the marks are finished
        self.mended: set[int] = set()  # tables that have had rows read again since the last mark
        self.lag = 0.0
        self.backlog = False  # more has come from the source than one read takes
        self.stall = Stall()
        self.recent = deque([Published(progress.mark_number, progress.mark_time, 0, 0)], maxlen=4096)
        self.rows = self.size = 0  # totals, with what is yet to be published
        self._runs: list[_Run] = []
        self._topics: list[dict[int, str]] = []
        self._entries: dict[tuple[Part, str], object | None] = {}
        self._abandon = progress.unfinished
        self._awaited = progress.unfinished or not progress.mark_number
        self._split_at: int | None = None  # the seq before the open transaction, if it is split
        self._cause: dict[str, str] = {}
        self._urgent = False  # something waits besides copied rows
        self._interval = MarkInterval()
        self._sent_at = 0.0
        self._sent_position = progress.position

    def add(self, events: Events) -> None:
        if not len(events):
            return
        if not self._runs or self._runs[-1].mark.notices:  # notices come after their run's events
            self._open()
        self._runs[-1].events.extend(events)
        self._topics[-1] |= {table_id: self.schemas[table_id] for table_id in events.tables()}
        self._urgent |= not events.copied
        self.progress.seq += len(events)
        self.rows += len(events)
        self.size += events.nbytes

    def announce(self, notice: Notice) -> int:
        """Add a notice, and return the number of the mark that will carry it."""
        if not self._runs or len(self._runs[-1].mark.notices) >= MOST_NOTICES:
            self._open()
        self._urgent = True
        self.progress.seq += 1
        notice.seq, notice.details = self.progress.seq, notice.details | self._cause
        self._runs[-1].mark.notices.append(notice)
        self.on_notice(notice)
        return self._runs[-1].mark.number

    @property
    def is_split(self) -> bool:
        return self._split_at is not None

    def begin_split(self, *, has_begun: bool) -> None:
        """Make the marks unfinished until `end_split`, since notices divide the open source transaction among them.

        A notice cannot be taken back, so these marks are never abandoned: after a crash, the caller must resume within
        the transaction. `has_begun` says that some of it is added already.
        """
        if self.is_split:
            return
        if self._runs and not has_begun:
            self._open()
        self._split_at = -1 if has_begun else self.progress.seq

    def end_split(self) -> None:
        """Have a finished mark follow the transaction's last notice, unless that notice is all of it."""
        if self._split_at is None:
            return
        if self.progress.seq > self._split_at + 1 and (not self._runs or self._runs[-1].mark.notices):
            self._open()
        self._split_at = None

    @contextmanager
    def caused_by(self, origin: Origin) -> Iterator[None]:
        """Name the source's statement in the notices announced meanwhile, so that a replay can stop before it."""
        self._cause = origin.details()
        yield
        self._cause = {}

    def store(self, part: Part, key: str, value: object | None) -> None:
        """Store an entry with the next transaction. A callable `value` is called then, and its result is stored."""
        self._entries[part, key] = value

    def hurry(self) -> int:
        """Have a mark sent soon and stored by every writer.

        Return the number of the first mark that covers everything added so far.
        """
        self._awaited = True
        return self.progress.mark_number + (not self._runs)

    @property
    def full(self) -> bool:
        return self.size - self.recent[-1].size >= RUN_BYTES or len(self._runs) >= MOST_NOTICES

    def resting_for(self) -> float:
        return self._sent_at + self._interval.busy - clock.monotonic()

    def due_in(self) -> float:
        """Return the seconds until the next mark is due. A change that finds the pipeline quiet is sent at once."""
        if self.full:
            return 0
        if self._runs or self._entries or self._awaited:
            only_copied = self._runs and not (self._urgent or self._awaited)
            spacing = BEHIND_SECONDS if self.lag > 2 or self.backlog or only_copied else self._interval.busy
        else:
            spacing = IDLE_SECONDS if self.progress.position == self._sent_position else MOVING_SECONDS
        return self._sent_at + spacing - clock.monotonic()

    def publish(self, *, provisional: bool = False) -> None:
        """Send all that is added. Provisional marks are unfinished, and are abandoned if capture stops after them."""
        self._before_mark()
        self.on_publish(not provisional)
        self._sent_at = clock.monotonic()
        if not self._runs:
            self._open()
        self._close()
        self._runs[-1].mark.awaited = self._awaited
        for run in self._runs:
            run.mark.finished &= not provisional
        self.progress.unfinished = provisional
        written = {schema for topics in self._topics for schema in topics.values()}
        self._kafka.create_change_topics(written, self.schemas.values())
        with self.stall.waiting_for("Kafka"), self._kafka.faults(), transaction(self._producer):
            self._send_events()
            reach(Point.CAPTURE_BEFORE_MARK)
            for run in self._runs:
                send(self._producer, self._kafka.marks, run.mark.encode(), None, 0)
            for (part, key), value in {**self._entries, (Part.CAPTURE, PROGRESS): self.progress}.items():
                state_topic.put(self._kafka, self._producer, part, key, value() if callable(value) else value)
        if any(run.mark.notices for run in self._runs):
            reach(Point.CAPTURE_AFTER_NOTICE)
        if not self._runs[-1].mark.finished:
            reach(Point.CAPTURE_INSIDE_TRANSACTION)
        self._interval.note(clock.monotonic() - self._sent_at)
        last = self._runs[-1].mark
        self.recent.append(Published(last.number, last.time - last.lag, self.rows, self.size))
        self._runs, self._topics, self._entries = [], [], {}
        self._awaited &= not last.finished  # writers inspect their tables only at a finished mark
        self._sent_position, self._urgent = self.progress.position, False
        self._after_commit()

    def _open(self) -> None:
        if self._runs:
            self._close()
        progress = self.progress
        mark = Mark(progress.pipeline, chance.randbits(62) + 1, progress.mark_id, progress.mark_number + 1, 0, 0)
        mark.abandons, self._abandon = self._abandon, False
        progress.mark_id, progress.mark_number = mark.id, mark.number
        self._runs.append(_Run(mark, progress.seq + 1))
        self._topics.append({})

    def _close(self) -> None:
        run, progress = self._runs[-1], self.progress
        mark = run.mark
        mark.time = progress.mark_time = max(progress.mark_time, clock.time_ns() // 10**6)
        mark.seq, mark.events, mark.stale = progress.seq, len(run.events), sorted({*self.stale(), *self.mended})
        self.mended, mark.finished = set(), not self.is_split
        mark.commit_time, mark.lag = progress.commit_time, round(self.lag * 1000)
        (mark.log, mark.offset), mark.gtids = progress.position, progress.gtids

    def _make_room(self) -> None:
        self._producer.poll(0.005)

    def _send_events(self) -> None:
        """Send the events, and record their spans in the marks.

        A partition's messages of one transaction are contiguous, so the last one's offset locates them all.
        """
        reports: list[tuple[KafkaError | None, Message]] = []
        for run, schemas in zip(self._runs, self._topics, strict=True):
            names = {schema: self._kafka.changes(schema) for schema in set(schemas.values())}
            topics = {
                table: (names[schema], self._kafka.partitions(names[schema])) for table, schema in schemas.items()
            }
            run.counts = run.events.produce(
                self._producer.produce,
                run.first_seq,
                topics,
                lambda error, message: reports.append((error, message)),
                self._make_room,
                fragment_schema_id=self.fragment_schema_id,
                bundle_schema_id=self.bundle_schema_id,
            )
        flush(self._producer)
        ends: Counter[Partition] = Counter()
        for error, message in reports:
            if error:
                raise KafkaException(error)
            if (offset := message.offset()) is None or offset < 0:  # as when a later reply acknowledged it
                raise Unavailable("kafka", "the broker did not say where it put a message")
            ends |= {(message.topic() or "", message.partition() or 0): offset + 1}
        if len(reports) != sum(len(run.counts) for run in self._runs):
            raise Unavailable("kafka", "the broker did not acknowledge every message")
        for run in reversed(self._runs):
            ends.subtract(run.counts)
            run.mark.spans = [Span(*partition, ends[partition], count) for partition, count in run.counts.items()]
        if any(first < 0 for first in ends.values()):
            raise Unavailable("kafka", "a new partition has fewer messages than it acknowledged")

"""What a writer's lanes share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline import Target as TargetSettings
from tailrace.config.routing import Routing
from tailrace.errors import Blocked, Corrupt, Missing, Refused, TailraceError
from tailrace.model.table import Table
from tailrace.runtime import chance, threads
from tailrace.runtime.proofs import REPAIR, Doubt
from tailrace.topics.client import Kafka
from tailrace.topics.doubts import Doubts
from tailrace.topics.requests import Requester
from tailrace.topics.schema_history import SchemaHistory
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import connect, owner_of
from tailrace_writers.state.channel_sync import ChannelSync
from tailrace_writers.state.dead_letter_topic import DeadLetterTopic
from tailrace_writers.state.records import Position, TableRecord
from tailrace_writers.state.replay_limits import Cut, Pace
from tailrace_writers.state.store import StateStore, stored_position
from tailrace_writers.state.table_mapping import TableMappings

_DRIFTED = "something else has changed it: rows in the target did not match the changes that came for them"


class TableTrouble(Exception):
    """An error that concerns only these tables, and must not stop the others."""

    def __init__(self, table_ids: list[int], error: TailraceError) -> None:
        super().__init__(table_ids, error)
        self.table_ids = table_ids
        self.error = error


@contextmanager
def blaming(*table_ids: int) -> Iterator[None]:
    try:
        yield
    except (Blocked, Corrupt, Missing, Refused) as error:
        raise TableTrouble(list(table_ids), error) from None


class Interrupted(Exception):
    """The writer is stopping."""


def is_ordered(pipeline: Pipeline) -> bool:
    return any(rule.channel == "critical" for rule in pipeline.rules.values())


@dataclass
class Context:
    name: str
    owner: str
    pipeline_id: str
    settings: TargetSettings
    mappings: TableMappings
    connect: Callable[[], Target]
    kafka: Kafka
    history: SchemaHistory
    send: Callable[..., None]  # sends requests
    state_store: StateStore
    channels: int
    own_channels: dict[int, ChannelSync]  # one for each of this process's channels
    ordered: bool  # some table is critical, so none may step aside and be overtaken
    interrupted: threads.Event
    report_now: Callable[[], None]
    dead_letter_topic: DeadLetterTopic
    can_copy: bool  # False for a feed with no database behind it
    gathered: dict[int, int] = field(default_factory=dict)  # bytes that wait in each channel
    doubts: Doubts | None = None  # a replay has none
    cut: Cut | None = None  # `cut` and `pace` are set only in a replay
    pace: Pace | None = None

    @classmethod
    def of(
        cls,
        pipeline: Pipeline,
        name: str,
        kafka: Kafka,
        history: SchemaHistory,
        pipeline_id: str,
        state_store: StateStore,
        ours: Iterable[int],
    ) -> "Context":
        return cls(
            name=name,
            owner=owner_of(pipeline, name),
            pipeline_id=pipeline_id,
            settings=pipeline.targets[name],
            mappings=TableMappings(Routing(pipeline, name), history, pipeline.mask_secret, pipeline.targets[name]),
            connect=partial(connect, pipeline, name, kafka),
            kafka=kafka,
            history=history,
            send=Requester(kafka).send,
            state_store=state_store,
            channels=kafka.partitions(kafka.routed),
            own_channels={channel: ChannelSync(state_store.channels[channel]) for channel in ours},
            ordered=is_ordered(pipeline),
            interrupted=threads.Event(),
            report_now=lambda: None,
            dead_letter_topic=DeadLetterTopic(kafka, name),
            can_copy=pipeline.source.can_copy,
        )

    @property
    def wanted(self) -> Patterns:
        return self.mappings.routing.wanted

    @property
    def shared(self) -> bool:
        """Whether other processes have some of the channels."""
        return len(self.own_channels) < self.channels

    def table(self, table_id: int, version: int) -> Table:
        """Return the table's definition as it is published, before this target's rules."""
        return self.history.definition(table_id, version).table

    def doubt(self, records: Iterable[TableRecord]) -> None:
        """Record that these tables have drifted, so that they are not live until they are proven equal."""
        if self.doubts is None:
            return
        drifted = partial(Doubt, self.pipeline_id, self.name, finder="drift", cause=_DRIFTED, remedy=REPAIR)
        if raised := [drifted(r.id, token=chance.token_hex(8), copied_since=r.copied_since) for r in records]:
            for doubt in raised:
                self.doubts.note_sending(doubt)
            self.send(*raised)

    def position(self, target: Target, channel: int) -> Position:
        """Return how far a channel has committed. The position of another process's channel is read from the target."""
        if sync := self.own_channels.get(channel):
            return sync.position
        return stored_position(target, channel) or Position(self.pipeline_id, channel)

    def is_ahead(self, record: TableRecord) -> bool:
        """Whether the table has caught up by itself, and shows later changes than the rest of its channel."""
        sync = self.own_channels.get(record.channel)
        return sync is not None and record.seq > sync.position.seq and self.cut is None

    def record(self, target: Target, table_id: int) -> TableRecord | None:
        """Return the table's current record, whichever process has the table."""
        if self.shared:
            self.state_store.refresh(target, table_id)
        return self.state_store.tables.get(table_id)

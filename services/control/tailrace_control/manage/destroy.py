"""`destroy`: removes what a pipeline has stored, and none of the targets' rows."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException

from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline_file import read_pipeline
from tailrace.errors import TailraceError, Unavailable
from tailrace.runtime.leases import at_work
from tailrace.runtime.service import REPORT_SECONDS
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.schema_history import Identity
from tailrace_capture.source import source_of, source_type
from tailrace_control.admission.stored_identity import StoredIdentity
from tailrace_control.private_servers import PrivateServers, data_folder
from tailrace_writers.api.guards import KeepsGuards
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import connect
from tailrace_writers.lanes.takeover import SEAL, clear_the_way
from tailrace_writers.schema.loops import forget_hops
from tailrace_writers.sql.guards import PREFIX as GUARDS
from tailrace_writers.state.claims import namesake
from tailrace_writers.state.store import StateStore


class Destruction:
    """Private servers are not started: all that they hold goes with their folder."""

    def __init__(self, file: Path, *, leave_source: bool = False) -> None:
        self._file = file
        pipeline = self._pipeline = read_pipeline(file, source=False, targets=())
        self.name = pipeline.name
        self._private = PrivateServers(file, pipeline.model_copy(update={"kafka": None, "redis": None}))
        self._kafka = Kafka(pipeline) if pipeline.kafka else None
        self._status_store = StatusStore(pipeline) if pipeline.redis else None
        self._in_source = "" if leave_source else _possessions(file, pipeline)

    def running(self) -> list[str]:
        found = [f"its private {server.name}" for server in self._private.servers if server.owned]
        if self._status_store and not found and not at_work(self._status_store):
            time.sleep(2 * REPORT_SECONDS)  # if Redis has just lost the leases, they are renewed by then
        return found + (at_work(self._status_store) if self._status_store else [])

    def preview(self) -> Iterator[str]:
        if self._in_source:
            yield f"in the source, {self._in_source}"
        yield from (f"the topic {topic}" for topic in self._topics())
        if self._status_store and (keys := self._status_store.stored_keys()):
            yield f"{len(keys)} keys in Redis"
        if self._private.folder.exists():
            yield f"the folder {self._private.folder}"
        yield f"its positions in _tailrace.state of {', '.join(self._pipeline.targets)}, whose tables and rows stay"

    def carry_out(self) -> list[str]:
        """Remove everything, and return notes for the user.

        A slot that is left behind fills the source's disk, so nothing is removed unless the source can be reached or
        is given up. The topics go next, since a pipeline without them starts afresh whatever else is left.
        """
        identity = StoredIdentity(self._pipeline).identity or Identity("")
        notes = list(self._release_source(identity)) if self._in_source else []
        self._delete_topics()
        self._remove_folder()
        if self._status_store:
            self._status_store.clear()
        return notes + [note for name in self._pipeline.targets for note in self._release(name, identity)]

    def _release_source(self, identity: Identity) -> Iterator[str]:
        try:
            source = source_of(read_pipeline(self._file, targets=()))
            if identity.source in ("", *(server.fingerprint for server in source.servers())):
                source.release(identity.pipeline)
            else:
                yield f"the pipeline read another source; drop these in the old one: {self._in_source}"
        except TailraceError as error:
            remedy = "if the source is gone for good, run: tailrace destroy FILE --leave-source"
            cause = f"nothing was destroyed, since the source cannot be cleaned up: {error.cause}"
            raise TailraceError(error.side, cause, "; or, ".join(filter(None, [error.remedy, remedy]))) from None

    def _topics(self) -> list[str]:
        """Return the pipeline's topics, the state topic first."""
        if not (kafka := self._kafka):
            return []
        with kafka.faults():
            present = kafka.admin.list_topics(timeout=10).topics
        return sorted(filter(kafka.owns, present), key=lambda topic: (topic != kafka.state, topic))

    def _delete_topics(self) -> None:
        if not self._kafka or not (topics := self._topics()):
            return
        for topic, deleted in self._kafka.admin.delete_topics(topics, request_timeout=TIMEOUT).items():
            try:
                deleted.result()
            except KafkaException as failure:
                if failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    remedy = "allow this client to delete topics, or delete it by hand; then run: tailrace destroy FILE"
                    raise TailraceError("kafka", f"cannot delete {topic}: {failure.args[0].str()}", remedy) from None
        deadline = time.monotonic() + TIMEOUT
        while topics := self._topics():
            if time.monotonic() > deadline:
                raise Unavailable(
                    "kafka",
                    f"{topics[0]} is still there",
                    "stop whatever creates it again, then run: tailrace destroy FILE",
                )
            time.sleep(0.05)

    def _remove_folder(self) -> None:
        folder = self._private.folder
        shutil.rmtree(data_folder(self._file, self.name) / "rows", ignore_errors=True)
        try:
            if folder.exists():
                shutil.rmtree(folder)
        except OSError as error:
            cause = f"cannot remove {folder}: {error.strerror or 'it is a link'}"
            raise TailraceError("tailrace", cause, "remove it by hand, then run: tailrace destroy FILE") from None

    def _release(self, name: str, identity: Identity) -> Iterator[str]:
        try:
            with closing(connect(read_pipeline(self._file, source=False, targets=[name]), name)) as target:
                if other := namesake(target, self._pipeline, name, identity):
                    yield f"{name} is left as it is: {other.cause}"
                    return
                trash = remove_entries(target)
                yield from _restore_guards(target, name)
        except TailraceError as error:
            yield f"{name} keeps its positions, which a new pipeline ignores: {error.cause}"
            yield f"if foreign keys or triggers of {name} were set aside, run destroy again to put them back"
        else:
            if trash:
                yield f"{name} has {trash} dropped tables under _tailrace_trash names, which will no longer expire"


def _restore_guards(target: Target, name: str) -> Iterator[str]:
    """Put back what adopted tables had. One that fails stays in the store, so that another run can try again."""
    if not (isinstance(writer := target.writer, KeepsGuards) and (aside := writer.guards_set_aside())):
        return
    failed = [*writer.restore_guards(), *writer.validate_guards()]
    yield f"{name} has {len(aside) - len(failed)} of its {len(aside)} foreign keys and triggers back"
    for guard in failed:
        yield f"the {guard} is not back as it was: {guard.failure}\n  fix: remove that cause, then run destroy again"


def _possessions(file: Path, unfilled: Pipeline) -> str:
    """Name what the pipeline keeps in its source. Its variables are needed only if one of them hides its kind."""
    if unfilled.source.format:
        return ""
    url = unfilled.source.url if "://" in unfilled.source.url else read_pipeline(file, targets=()).source.url
    return source_type(url.partition("://")[0].lower())(unfilled).possessions()


def remove_entries(target: Target) -> int:
    """Remove the pipeline's state from a target, and return how many of its entries were for tables in the trash."""
    clear_the_way(target, StateStore(target).channels)  # a transaction left prepared would keep its locks for good
    forget_hops(target)
    entries = {key: entry for key, entry in target.load().items() if key != SEAL and not key.startswith(GUARDS)}
    target.begin()
    for key, entry in entries.items():
        target.store(key, None, entry.revision)
    target.commit()
    return sum(key.startswith("trash/") for key in entries)

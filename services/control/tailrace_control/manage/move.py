"""`move`: binds a target to the server that its URL now names."""

from contextlib import closing

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.runtime.bindings import Binding, addresses_of
from tailrace.runtime.leases import at_work
from tailrace.runtime.reports import writer_service
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.schema_history import Identity
from tailrace_control.admission.stored_identity import StoredIdentity
from tailrace_control.manage.destroy import remove_entries
from tailrace_writers.api.abilities import Fencing
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import connect, is_the_source
from tailrace_writers.lanes.takeover import check_unsealed
from tailrace_writers.state.claims import has_tables, is_in_use
from tailrace_writers.state.store import StateStore


class Move:
    """`pipeline` lacks its private servers if it has yet to run."""

    def __init__(self, pipeline: Pipeline, name: str) -> None:
        self._pipeline, self._name = pipeline, name
        self._stored = StoredIdentity(pipeline)
        if self._stored.read_error:
            raise self._stored.read_error
        self._identity = self._stored.identity or Identity("")

    def preview(self) -> str:
        with closing(connect(self._pipeline, self._name)) as target:
            state_store = self._inspect(target)
            if self._can_go_on(target, state_store):
                return f"{self._name} goes on from the positions that it has on that server"
        if state_store.channels and target.keeps_state:
            return (
                f"{self._name} is filled anew, and the positions of another pipeline of this name are removed from it"
            )
        return f"{self._name} is filled anew, from the topics or from the source"

    def carry_out(self) -> None:
        with closing(connect(self._pipeline, self._name)) as target:
            state_store = self._inspect(target)
            if state_store.channels and not self._can_go_on(target, state_store):
                target.prepare()
                remove_entries(target)
            servers = (target.identity(),) if isinstance(target.writer, Fencing) else ()
        self._stored.bind(self._name, Binding(addresses_of(self._pipeline, self._name), servers))

    def _inspect(self, target: Target) -> StateStore:
        state_store = StateStore(target)
        running = at_work(StatusStore(self._pipeline), writer_service(self._name)) if self._pipeline.redis else []
        if running or is_in_use(target, state_store.channels.values()):
            cause = f"a writer of {self._pipeline.name}/{self._name} is running" + "".join(
                f": {each}" for each in running[:1]
            )
            raise TailraceError("tailrace", cause, f"stop it, then run: tailrace move FILE {self._name}")
        if target.identity() in (self._identity.source, *self._identity.standbys):
            raise is_the_source(self._name)
        check_unsealed(target)
        return state_store

    def _can_go_on(self, target: Target, state_store: StateStore) -> bool:
        ours = all(position.pipeline == self._identity.pipeline for position in state_store.channels.values())
        return ours and has_tables(target, state_store)

"""Takes one safeguard out of the services, to show that the simulation notices."""

from dataclasses import replace

from simulation.postgresql_plug_in import PostgreSQLReader
from simulation.source_plug_in import MemoryReader
from tailrace.config.pipeline import Pipeline
from tailrace_capture.copying.chunks import ChunkedCopy
from tailrace_capture.copying.rereads import Rereads
from tailrace_capture.copying.windows import Windows
from tailrace_router import dispatch
from tailrace_writers.connection.session import Session


def fence():
    """A writer stores its position whatever revision the target has."""
    store = Session.store

    def store_blindly(self, key, body, expected):
        found = self.load(key).get(key)
        return store(self, key, body, found.revision if found else expected)

    Session.store = store_blindly


def barrier():
    """A channel takes a table over without waiting for the channel that had it."""
    steps = dispatch.barrier
    dispatch.barrier = lambda *arguments: ((channel, replace(step, after=[])) for channel, step in steps(*arguments))


def live_channel():
    """A table stays in the channel that copied it."""
    Pipeline.keeps_transactions_whole = False


def watermark():
    """A copy reads without waiting until the source shows all that the log has passed."""
    MemoryReader.await_visible = lambda *_: None


def sparse_update():
    """A chunk leaves out a row that a sparse update touched, and nothing reads that row again."""
    Windows.note_sparse = lambda *_: None


def sparse_move():
    """A row is not read again when a sparse update changes its key, although the targets may lack the old row."""
    note = Rereads._note
    Rereads._note = lambda self, change: note(self, replace(change, link=0))


def copy_end():
    """A copy ends with its last chunk, while some of its rows have yet to be read again."""

    def finish_at_once(self):
        self.context.tables.finish_copy(self.tracked)
        return True

    ChunkedCopy._finish = finish_at_once


def unseen_commit():
    """A snapshot is taken to show every transaction that was in the log when it began."""
    begin = PostgreSQLReader.begin_snapshot

    def begin_blindly(self, table, *, lock):
        last = len(self._database.log)
        return begin(self, table, lock=lock)._replace(shows=lambda origin: int(origin.transaction) <= last)

    PostgreSQLReader.begin_snapshot = begin_blindly


SAFEGUARDS = {
    remove.__name__.replace("_", "-"): remove
    for remove in (fence, barrier, live_channel, watermark, sparse_update, sparse_move, copy_end, unseen_commit)
}

"""The source for `postgresql-memory://` URLs. Its rows go through the real pgoutput kernel, so they are as sparse."""

from capture.postgresql import forgery
from simulation import world
from simulation.postgresql_database import KEPT
from simulation.source_plug_in import MemoryLog, MemoryReader, MemorySource
from tailrace.runtime import clock
from tailrace_capture.dialect import Dialect
from tailrace_capture.sources.postgresql.catalog.reading import CHARSETS
from tailrace_capture.sources.postgresql.kernel.pgoutput import StreamDecoder
from tailrace_capture.sources.postgresql.kernel.rows import Binding

_YEAR_2000 = 946_684_800_000_000  # the server counts microseconds from then


class PostgreSQLSource(MemorySource):
    def open(self, startup, resources):
        return PostgreSQLLog(world.current.source, startup, resources)


class PostgreSQLLog(MemoryLog):
    dialect = Dialect(CHARSETS, collation=None, columns_in=lambda _: [])

    def _reader(self):
        return PostgreSQLReader(self._database)

    def _events(self, commit, codec, before, after):
        """A table with a key has the default replica identity, and one without has FULL."""
        table, offset = codec.definition.table, self.position.offset
        old, new = (row and [str(value).encode() for value in row] for row in (before, after))
        if old and new and old[KEPT] == new[KEPT]:
            new[KEPT] = forgery.UNCHANGED
        if old and table.key:
            old = None if new and old[0] == new[0] else [old[0], *[None] * (len(old) - 1)]
        places, decoder = range(len(table.columns)), StreamDecoder(offset, b"")
        decoder.bind(1, Binding(codec, places, {0} if table.key else places, {0}))
        messages = [
            forgery.begin(offset, offset + 1, clock.time_ns() // 1000 - _YEAR_2000),
            forgery.change(1, bool(before) and old, new, full=not table.key),
        ]
        assert decoder.advance(forgery.fetching(map(forgery.packet, messages))) is None
        return decoder.take_open()


class PostgreSQLReader(MemoryReader):
    def can_walk(self, table):
        return self._database.sorts_keys and super().can_walk(table)

    def begin_snapshot(self, table, *, lock):
        last, unseen = len(self._database.log), set(self._database.unseen)

        def shows(origin):
            return (xid := int(origin.transaction)) <= last and xid not in unseen

        return super().begin_snapshot(table, lock=lock)._replace(shows=shows)

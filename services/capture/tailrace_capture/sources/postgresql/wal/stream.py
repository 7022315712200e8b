"""One replication connection, and how far it has been read."""

import select
import struct
import time

from psycopg import pq

from tailrace.model.position import WAL, LogPosition
from tailrace.runtime import liveness
from tailrace_capture.copying.reader import Passed
from tailrace_capture.kernel.events import encode_source
from tailrace_capture.sources.postgresql.client.connection import Connection
from tailrace_capture.sources.postgresql.client.errors import lost
from tailrace_capture.sources.postgresql.kernel.pgoutput import StreamDecoder
from tailrace_capture.sources.postgresql.kernel.signals import Signal
from tailrace_capture.sources.postgresql.progress import Published
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.setup.slot import reader_name

REPORT_SECONDS = 2.0
TIMEOUT_SECONDS = 20  # the server ends a stream that says nothing for this long, and itself speaks twice as often
_EPOCH = 946_684_800_000_000  # the server counts microseconds from the year 2000


class Stream:
    """The stream of the transactions whose commits begin at `start` or later. `last` may be published in part."""

    def __init__(
        self, source: Connection, names: Names, pipeline_id: str, start: int, secret: str, last: Published | None = None
    ) -> None:
        skipped = (last.lsn, last.changes) if last and not last.end else ()
        self.decoder = StreamDecoder(start, secret.encode(), *skipped)
        self._start, self._confirmed = start, 0
        self._reported = self._heard = time.monotonic()
        connection = self._connection = source.another(
            replication="database", application_name=reader_name(pipeline_id)
        )
        connection.query(
            f"SET wal_sender_timeout = '{TIMEOUT_SECONDS}s'; SET statement_timeout = 0; SET lock_timeout = 0"
        )
        options = f"proto_version '1', publication_names '{names.inserts},{names.changes}', messages 'true'"
        connection.send(f"START_REPLICATION SLOT {names.slot} LOGICAL {LogPosition(WAL, start)} ({options})")
        if not (result := connection.next_result()) or result.status != pq.ExecStatus.COPY_BOTH:
            raise lost(str(connection.address))
        self._link = connection.open()

    @property
    def position(self) -> LogPosition:
        return LogPosition(WAL, self.decoder.position)

    def passed(self) -> Passed:
        return Passed(self.position, lambda: 0)

    def source_here(self) -> bytes:
        return encode_source("", time.time_ns() // 1000, *self.position)

    def advance(self) -> Signal | None:
        """Decode up to a signal, or return None if all that has arrived is decoded."""
        with self._connection.faults():
            while (signal := self.decoder.advance(self._link.get_copy_data)) is None:
                if self.decoder.ended:
                    self._connection.next_result()  # which raises the server's reason
                    raise lost(str(self._connection.address))
                if not self.receive(0):
                    break
            return signal

    def receive(self, seconds: float, *wakers: int) -> bool:
        """Wait until bytes arrive or a waker is readable, and return whether bytes did. It also answers the server."""
        liveness.beat()
        with self._connection.faults():
            if self.decoder.reply_wanted or time.monotonic() - self._reported > REPORT_SECONDS:
                self._report()
            socket = self._link.socket
            if socket in select.select([socket, *wakers], [], [], max(0, seconds))[0]:
                self._link.consume_input()
                self._heard = time.monotonic()
                return True
            if time.monotonic() - self._heard > TIMEOUT_SECONDS:
                raise self._connection.silence()
        return False

    def confirm(self, position: LogPosition) -> None:
        """Let the server discard the log before that position."""
        self._confirmed = position.offset
        with self._connection.faults():
            self._report()

    def first_transaction(self) -> tuple[int, int] | None:
        """Return where and when the first transaction commits, or None if none does at the start."""
        while True:
            with self._connection.faults():
                size, view = self._link.get_copy_data(1)
            data = bytes(view)
            if size < 0:
                self._connection.next_result()
                raise lost(str(self._connection.address))
            if not size:
                self.receive(1)
            elif data[:1] == b"k" and struct.unpack_from(">Q", data, 1)[0] > self._start:
                return None
            elif data[:1] == b"w" and data[25:26] == b"B":
                lsn, committed = struct.unpack_from(">Qq", data, 26)
                return lsn, committed + _EPOCH

    def close(self) -> None:
        self._connection.close()

    def _report(self) -> None:
        """A server that has been quiet is asked to answer."""
        now, confirmed = time.monotonic(), self._confirmed
        quiet, clock = now - self._heard > REPORT_SECONDS, time.time_ns() // 1000 - _EPOCH
        self._link.put_copy_data(struct.pack(">cQQQq?", b"r", confirmed, confirmed, confirmed, clock, quiet))
        self._connection.flush()
        self._reported, self.decoder.reply_wanted = now, False

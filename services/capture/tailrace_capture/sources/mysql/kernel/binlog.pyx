"""A dump connection's bytes to events and signals: the steps that `walk` leaves to Python."""

from libc.stdint cimport uint64_t

from tailrace._bytes cimport Buffer, Reader, left, read_byte, read_little, take, take_reader
from tailrace_capture.sources.mysql.kernel cimport _log as log
from tailrace_capture.sources.mysql.kernel._log cimport Query, is_intact, read_query
from tailrace_capture.kernel.codec cimport take_bytes
from tailrace_capture.sources.mysql.kernel.compression cimport inflate
from tailrace_capture.sources.mysql.kernel.gtids cimport take_runs
from tailrace_capture.kernel._buffers cimport rest_of
from tailrace_capture.sources.mysql.kernel.packets cimport LONG_LOOP_BYTES, feed_packets, peek_packet, server_error
from tailrace_capture.sources.mysql.kernel.transactions cimport ANNOUNCED, GROUPED, IDLE
from tailrace_capture.sources.mysql.kernel.walk cimport (
    BAD_CHECKSUM, BEYOND_LABELS, COMMIT, DESCRIPTION, FULL, GO, HUNGRY, MALFORMED, MAYBE_MERGED, NEW_MAP, NOT_AN_EVENT,
    OUT_OF_PLACE, PAYLOAD, PREPARE, REACHED, REFILL, ROTATE, SPILL, STALE_BINDING, STATEMENT, UNFINISHED, UNKNOWN,
    Step, Walk,
)

from tailrace.errors import Corrupt
from tailrace_capture.sources.mysql import binlog_events
from tailrace_capture.sources.mysql.kernel.queries import read_statement

cdef dict FAULTS = {
    MALFORMED: "is truncated or corrupt",
    BAD_CHECKSUM: "fails its checksum",
    OUT_OF_PLACE: "does not belong where it is",
}


cdef class BinlogDecoder(Walk):
    cdef bint mariadb
    cdef str xid  # of the open XA transaction
    cdef readonly str announced_file

    def feed(self, data):
        feed_packets(&self.packets, data)

    def advance(self):
        cdef Step step
        while True:
            if self.packets.bytes.size - self.packets.start + self.payload.events.size < LONG_LOOP_BYTES:
                step = self.run()
            else:
                with nogil:
                    step = self.run()
            if self.ledger.records.bytes.failed:
                raise MemoryError
            if step == HUNGRY:
                return None
            signal = self.attend(step)
            if signal is not None:
                return signal

    def expect_row_ids(self):
        self.bindings.row_ids = True

    def forget(self):
        self.bindings.forget()

    def stop_at(self, str file not None, uint64_t offset):
        self.place.stop_at(file, offset)

    def take_committed(self):
        self.full = False
        return self.ledger.take_committed()

    def take_open(self):
        return self.ledger.take_open()

    def take_gtids(self):
        return take_runs(&self.ledger.runs)

    def source(self):
        return rest_of(self.ledger.source(self.place.name))

    @property
    def position(self):
        return self.place.file, self.place.settled

    @property
    def in_transaction(self):
        return self.ledger.phase != IDLE

    @property
    def transactions(self):
        return self.ledger.ended

    @property
    def commit_time(self):
        return self.ledger.commit_time

    @property
    def committed_bytes(self):
        return self.ledger.committed.size

    cdef object attend(self, Step step):
        """Returns a signal, or None to go on."""
        cdef Reader body = self.event.body
        if step == REACHED:
            self.place.stop_at(None, 0)
            return binlog_events.Reached()
        elif step == FULL:
            self.full = False
            return binlog_events.Full()
        elif step == SPILL:
            return binlog_events.Spill()
        elif step == COMMIT:
            return binlog_events.Commit()
        elif step == UNKNOWN:
            return binlog_events.Unknown(self.event.type)
        elif step == NEW_MAP:
            take(&body, 8)
            self.bindings.add(body)
        elif step == STALE_BINDING:
            return self.bindings.bind(self.rows.binding, self.mariadb)
        elif step == BEYOND_LABELS:
            return self.bindings.refuse_value(self.rows.binding, self.rows.column)
        elif step == MAYBE_MERGED:
            signal = self.bindings.maybe_merged(self.rows.binding)
            self.end_rows(GO)
            return signal
        elif step == STATEMENT:
            return self.on_statement()
        elif step == PREPARE:
            return self.on_prepare(body)
        elif step == ROTATE:
            self.on_rotate(body)
        elif step == DESCRIPTION:
            self.on_description(body)
        elif step == UNFINISHED:
            return self.on_unfinished()
        elif step == PAYLOAD:
            if not self.payload.begin(&self.packets, body):
                raise self.fault(MALFORMED)
        elif step == REFILL:
            self.refill()
        elif step == NOT_AN_EVENT:
            peek_packet(&self.packets, &body)
            if body.at[0] == 0xFE and left(&body) < 9:
                raise binlog_events.ServerError(0, "the source ended the binlog stream")
            raise server_error(body) if body.at[0] == 0xFF else self.fault(MALFORMED)
        elif step != GO:
            raise self.fault(step)
        return None

    cdef object fault(self, Step step):
        return Corrupt(
            "source",
            f"the binlog event after {self.place.file}:{self.place.read} {FAULTS[step]}",
            "check that a transaction begins at the start position, and the file with mysqlbinlog",
        )

    cdef object on_statement(self):
        cdef Query query
        cdef Buffer inflated = Buffer(NULL, 0, 0, False)
        cdef bint alone = self.ledger.phase == ANNOUNCED, sound = True
        cdef bytes text
        read_query(&query, &self.event)
        if self.event.type == log.COMPRESSED_QUERY:
            sound = inflate(&inflated, query.text)
        text = take_bytes(&inflated) if self.event.type == log.COMPRESSED_QUERY else rest_of(query.text)
        if not sound:
            raise self.fault(MALFORMED)
        if text.startswith((b"XA START ", b"XA END ")):
            self.xid = text.split(maxsplit=2)[-1].decode("ascii", "replace")
            self.ledger.phase = GROUPED
            self.done(GO)
            return None
        if not alone and text.startswith(b"XA COMMIT "):
            return self.attend(self.commit())
        ends = alone or text == b"ROLLBACK" or text.startswith(b"XA ROLLBACK ")
        statement = read_statement(
            text,
            rest_of(query.schema),
            rest_of(query.status),
            ends_transaction=ends,
            seconds=self.event.seconds,
            error_code=query.error_code,
            thread_specific=self.event.flags & log.THREAD_SPECIFIC != 0,
            mariadb=self.mariadb,
        )
        if ends:
            self.ledger.end()
        self.done(GO)
        return statement

    cdef object on_prepare(self, Reader body):
        """The xid is taken from XA END, since this event has only 32 bits of its format id."""
        cdef bint one_phase = read_byte(&body) != 0
        xid, self.xid = self.xid, None
        if one_phase:
            return self.attend(self.commit())
        if xid is None:
            raise self.fault(OUT_OF_PLACE)
        self.ledger.end()
        self.done(GO)
        return binlog_events.Prepare(xid, self.place.file, self.ledger.start)

    cdef int on_rotate(self, Reader body) except -1:
        self.event_end = read_little(&body, 8)
        if not left(&body):
            raise self.fault(MALFORMED)
        self.ledger.source(self.place.name)  # while its file is still the current one
        self.place.rotate(rest_of(body).decode("utf-8", "replace"), self.event_end)
        if not self.event.flags & log.ARTIFICIAL:
            self.announced_file = self.place.file
        self.done(GO)
        return 0

    cdef int on_description(self, Reader body) except -1:
        take(&body, 2)
        cdef bytes version = rest_of(take_reader(&body, 50))
        if not left(&body):
            raise self.fault(MALFORMED)
        self.event.has_checksum = body.end[-1] != 0
        if not is_intact(&self.event):
            raise self.fault(BAD_CHECKSUM)
        self.checksums = self.event.has_checksum
        self.mariadb = b"MariaDB" in version
        self.rows.mark_whole = not version.startswith(b"5.")
        self.done(GO)
        return 0

    cdef object on_unfinished(self):
        """The file ends inside a transaction, which the source lost in a crash."""
        self.ledger.abandon()
        if self.ledger.watched:
            return binlog_events.Statement(b"ROLLBACK", "", True, self.ledger.gtid.commit_time)
        return None

    cdef int refill(self) except -1:
        if not self.payload.expected and self.payload.start == self.payload.events.size:
            self.payload.close()
            self.done(GO)
        elif not self.payload.refill():
            raise self.fault(MALFORMED)
        return 0

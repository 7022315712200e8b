"""A dump connection's bytes to events and signals.

`run` handles events without Python until one needs it, and says which `Step` that is. An event stays first in its
buffer until it is `done`, so a step may also prepare something and have the same event read again.
"""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcmp, memset, strlen

from tailrace._bytes cimport Buffer, Reader, left, read_byte, read_little, reader, release, take, take_reader
from tailrace._envelope cimport OP_UPDATE
from tailrace_capture.kernel cimport _log as log
from tailrace_capture.kernel._log cimport Event, Query, is_intact, read_event, read_query
from tailrace_capture.kernel.bindings cimport Binding, Bindings
from tailrace_capture.kernel.codec cimport take_bytes
from tailrace_capture.kernel.compression cimport Payload, inflate
from tailrace_capture.kernel.gtids cimport Gtid, read_gtid, read_mariadb_gtid, read_tagged_gtid, take_runs
from tailrace_capture.kernel.packets cimport (
    LONG_LOOP_BYTES, Packets, drop_packet, feed_packets, peek_packet, rest_of, server_error
)
from tailrace_capture.kernel.place cimport Place
from tailrace_capture.kernel.rows cimport BROKEN, SOUND, RowsEvent, Verdict, Workspace, put_rows, release_workspace
from tailrace_capture.kernel.transactions cimport ANNOUNCED, GROUPED, IDLE, Transactions

from tailrace.errors import Corrupt
from tailrace_capture import signals
from tailrace_capture.kernel.queries import read_statement

cdef enum Step:
    GO, HUNGRY, REACHED, FULL, SPILL, COMMIT, UNKNOWN  # need only their signal
    NEW_MAP, STALE_BINDING, BEYOND_LABELS, STATEMENT, PREPARE, ROTATE, DESCRIPTION, UNFINISHED, PAYLOAD, REFILL
    NOT_AN_EVENT, MALFORMED, BAD_CHECKSUM, OUT_OF_PLACE

cdef enum:  # a rows event's flags
    ENDS_STATEMENT = 1
    NO_FOREIGN_KEY_CHECKS = 2

cdef dict FAULTS = {
    MALFORMED: "is truncated or corrupt",
    BAD_CHECKSUM: "fails its checksum",
    OUT_OF_PLACE: "does not belong where it is",
}


@cython.final
cdef class BinlogDecoder:
    cdef Packets packets
    cdef Payload payload
    cdef Place place
    cdef Transactions ledger
    cdef Bindings bindings
    cdef Workspace workspace
    cdef size_t spill_bytes
    cdef bint full
    cdef bint checksums
    cdef bint mariadb
    cdef Event event  # the first one, like the next two
    cdef uint64_t event_end
    cdef RowsEvent rows
    cdef str xid

    def __cinit__(self, lookup, str file not None, uint64_t offset, bint checksums, size_t spill_bytes=8 << 20):
        self.payload = Payload()
        self.place = Place(file, offset)
        self.ledger = Transactions()
        self.ledger.start = offset
        self.bindings = Bindings(lookup)
        self.spill_bytes = spill_bytes
        self.checksums = checksums
        self.rows.mark_whole = True

    def __dealloc__(self):
        release(&self.packets.bytes)
        release_workspace(&self.workspace)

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

    # Without Python

    cdef Step run(self) noexcept nogil:
        cdef Step step = GO
        while step == GO:
            if self.place.settled >= self.place.stop:
                return REACHED
            if self.full:
                return FULL
            step = self.peek()
            if step == GO:
                step = self.handle()
        return step

    cdef inline Step peek(self) noexcept nogil:
        cdef Reader r
        if self.payload.open:
            r = reader(self.payload.events.data + self.payload.start, self.payload.events.size - self.payload.start)
            return GO if read_event(&self.event, r, False) else REFILL
        if not peek_packet(&self.packets, &r):
            return HUNGRY
        if read_byte(&r) != 0:
            return NOT_AN_EVENT
        if not read_event(&self.event, r, self.checksums) or self.event.size != left(&r):
            return MALFORMED
        self.event_end = self.place.end_of(&self.event)
        return GO

    cdef inline Step done(self, Step step) noexcept nogil:
        if self.payload.open:  # the events inside have no offsets of their own
            self.payload.start += self.event.size
        else:
            drop_packet(&self.packets)
        self.place.read = self.event_end
        if self.ledger.phase == IDLE and self.event_end > self.place.settled:
            self.place.settled = self.event_end
        return step

    cdef inline Step handle(self) noexcept nogil:
        cdef uint8_t type = self.event.type
        if log.WRITE_ROWS <= type < log.WRITE_ROWS + 3 or log.WRITE_ROWS_V1 <= type < log.WRITE_ROWS_V1 + 3:
            return self.on_rows()
        if type == log.PARTIAL_UPDATE_ROWS or log.COMPRESSED_WRITE_ROWS_V1 <= type < log.COMPRESSED_WRITE_ROWS + 3:
            return self.on_rows()
        if type == log.FORMAT_DESCRIPTION:  # it says itself whether it has a checksum
            return DESCRIPTION if self.ledger.phase == IDLE else UNFINISHED
        if not is_intact(&self.event):
            return BAD_CHECKSUM
        if type == log.TABLE_MAP:
            return self.on_table_map()
        if type in (log.QUERY, log.EXECUTE_LOAD_QUERY, log.COMPRESSED_QUERY):
            return self.on_query()
        if type == log.XID:
            return self.commit()
        if type in (log.GTID, log.ANONYMOUS_GTID, log.TAGGED_GTID, log.MARIADB_GTID):
            return self.on_gtid()
        if type in (log.HEARTBEAT, log.HEARTBEAT_V2) or (type == log.GTID_LIST and self.event.flags & log.ARTIFICIAL):
            return self.on_heartbeat()
        if type == log.XA_PREPARE:
            return PREPARE if self.ledger.phase != IDLE else OUT_OF_PLACE
        if type == log.TRANSACTION_PAYLOAD:
            return OUT_OF_PLACE if self.payload.open else PAYLOAD
        if type in (log.ROTATE, log.STOP) and self.ledger.phase != IDLE:
            return UNFINISHED
        if type == log.ROTATE:
            return ROTATE
        if changes_no_rows(type) or self.event.flags & log.MAY_BE_IGNORED:
            return self.done(GO)
        if self.ledger.phase == ANNOUNCED:  # an incident is a transaction of its own
            self.ledger.end()
        return self.done(UNKNOWN)

    cdef inline Step on_gtid(self) noexcept nogil:
        cdef Gtid gtid
        cdef bint sound
        memset(&gtid, 0, sizeof(Gtid))
        if self.ledger.phase == GROUPED:
            return OUT_OF_PLACE
        if self.event.type == log.MARIADB_GTID:
            sound = read_mariadb_gtid(&gtid, self.event.body, self.event.server_id)
        elif self.event.type == log.TAGGED_GTID:
            sound = read_tagged_gtid(&gtid, self.event.body)
        else:
            sound = read_gtid(&gtid, self.event.body, self.event.type == log.ANONYMOUS_GTID)
        if not sound:
            return MALFORMED
        if self.ledger.phase == ANNOUNCED:  # it held only events that may be ignored
            self.ledger.end()
        self.begin(&gtid)
        return self.done(GO)

    cdef inline void begin(self, Gtid* gtid) noexcept nogil:
        if not gtid.commit_time:
            gtid.commit_time = self.event.seconds * 1000000LL
        self.ledger.begin(gtid, self.event_end - min(self.event_end, <uint64_t>self.event.size))
        self.bindings.end_statement()

    cdef inline Step commit(self) noexcept nogil:
        if self.ledger.phase == IDLE:
            return OUT_OF_PLACE
        if self.ledger.watched:
            self.ledger.end()
            return self.done(COMMIT)
        self.full = self.ledger.records.bytes.size > max(self.spill_bytes, self.ledger.committed.size)
        self.ledger.commit()
        return self.done(GO)

    cdef inline Step on_query(self) noexcept nogil:
        cdef Query query
        cdef Gtid anonymous
        if not read_query(&query, &self.event):
            return MALFORMED
        if self.ledger.phase == IDLE:
            memset(&anonymous, 0, sizeof(Gtid))
            self.begin(&anonymous)
        if says(query.text, b"BEGIN"):
            self.ledger.phase = GROUPED
            return self.done(GO)
        return self.commit() if says(query.text, b"COMMIT") else STATEMENT

    cdef inline Step on_table_map(self) noexcept nogil:
        cdef Reader body = self.event.body
        cdef uint64_t table_id = read_little(&body, 6)
        cdef Binding* binding
        if take(&body, 2) == NULL:
            return MALFORMED
        if self.ledger.phase == IDLE:
            return OUT_OF_PLACE
        binding = self.bindings.find(body)
        if binding == NULL:
            return NEW_MAP
        self.ledger.phase = GROUPED
        self.ledger.records.bytes.failed |= not self.bindings.give_id(table_id, binding)
        return self.done(GO)

    cdef inline Step on_rows(self) noexcept nogil:
        cdef Reader body = self.event.body
        cdef uint64_t table_id = read_little(&body, 6)
        cdef uint64_t flags = read_little(&body, 2)
        cdef Binding* binding = self.bindings.by_id(table_id)
        cdef Step step = GO
        self.rows.binding = binding
        if body.failed:
            return MALFORMED
        if binding == NULL:
            if table_id & 0xFFFFFF != 0xFFFFFF:  # else it has no rows, and only ends a statement
                return OUT_OF_PLACE
        elif self.ledger.phase == IDLE:
            return OUT_OF_PLACE
        elif binding.generation != self.bindings.generation:
            return STALE_BINDING
        elif binding.layout != NULL:
            step = self.decode_rows(body, flags)
            if step != GO and step != SPILL:
                return step
        if flags & ENDS_STATEMENT:
            self.bindings.end_statement()
        return self.done(step)

    cdef inline Step decode_rows(self, Reader body, uint64_t flags) noexcept nogil:
        cdef uint8_t type = self.event.type
        cdef int first = (
            log.COMPRESSED_WRITE_ROWS if type >= log.COMPRESSED_WRITE_ROWS
            else log.COMPRESSED_WRITE_ROWS_V1 if type >= log.COMPRESSED_WRITE_ROWS_V1
            else log.WRITE_ROWS if type >= log.WRITE_ROWS
            else log.WRITE_ROWS_V1
        )
        cdef uint64_t extra
        cdef Verdict verdict
        if not is_intact(&self.event):
            return BAD_CHECKSUM
        if first in (log.WRITE_ROWS, log.COMPRESSED_WRITE_ROWS):
            extra = read_little(&body, 2)
            take(&body, extra - 2)
        self.rows.compressed = type >= log.COMPRESSED_WRITE_ROWS_V1
        self.rows.has_diffs = type == log.PARTIAL_UPDATE_ROWS
        self.rows.envelope.op = OP_UPDATE if self.rows.has_diffs else type - first
        self.rows.envelope.foreign_key_checks = not flags & NO_FOREIGN_KEY_CHECKS
        self.rows.envelope.source = self.ledger.source(self.place.name)
        verdict = put_rows(&self.ledger.records, &self.rows, body, &self.workspace)
        if verdict != SOUND:
            return MALFORMED if verdict == BROKEN else BEYOND_LABELS
        return SPILL if self.ledger.records.bytes.size - self.ledger.committed.size > self.spill_bytes else GO

    cdef inline Step on_heartbeat(self) noexcept nogil:
        """MariaDB says where a dump by GTID has skipped to with a made-up GTID list."""
        if self.event.type == log.GTID_LIST:
            self.place.skip_to(self.event.low_end)
        elif not self.place.hear(&self.event):
            return MALFORMED
        self.event_end = self.place.read
        return self.done(GO)

    # With Python

    cdef object attend(self, Step step):
        """Returns a signal, or None to go on."""
        cdef Reader body = self.event.body
        if step == REACHED:
            self.place.stop_at(None, 0)
            return signals.Reached()
        elif step == FULL:
            self.full = False
            return signals.Full()
        elif step == SPILL:
            return signals.Spill()
        elif step == COMMIT:
            return signals.Commit()
        elif step == UNKNOWN:
            return signals.Unknown(self.event.type)
        elif step == NEW_MAP:
            take(&body, 8)
            self.bindings.add(body)
        elif step == STALE_BINDING:
            return self.bindings.bind(self.rows.binding, self.mariadb)
        elif step == BEYOND_LABELS:
            return self.bindings.refuse_value(self.rows.binding, self.rows.column)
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
                raise signals.ServerError(0, "the source ended the binlog stream")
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
        return signals.Prepare(xid, self.place.file, self.ledger.start)

    cdef int on_rotate(self, Reader body) except -1:
        self.event_end = read_little(&body, 8)
        if not left(&body):
            raise self.fault(MALFORMED)
        self.ledger.source(self.place.name)  # while its file is still the current one
        self.place.rotate(rest_of(body).decode("utf-8", "replace"), self.event_end)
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
        if self.place.read > 4:  # it was sent again, for a dump that begins further on
            self.event_end = self.place.read
        self.done(GO)
        return 0

    cdef object on_unfinished(self):
        """The file ends inside a transaction, which the source lost in a crash."""
        self.ledger.abandon()
        if self.ledger.watched:
            return signals.Statement(b"ROLLBACK", "", True, self.ledger.gtid.commit_time)
        return None

    cdef int refill(self) except -1:
        if not self.payload.expected and self.payload.start == self.payload.events.size:
            self.payload.close()
            self.done(GO)
        elif not self.payload.refill():
            raise self.fault(MALFORMED)
        return 0


cdef inline bint says(Reader text, const char* word) noexcept nogil:
    return left(&text) == strlen(word) and not memcmp(text.at, word, strlen(word))


cdef inline bint changes_no_rows(uint8_t type) noexcept nogil:
    return type in (
        log.STOP, log.INTVAR, log.APPEND_BLOCK, log.DELETE_FILE, log.RAND, log.USER_VAR, log.BEGIN_LOAD_QUERY,
        log.IGNORABLE, log.ROWS_QUERY, log.PREVIOUS_GTIDS, log.TRANSACTION_CONTEXT, log.VIEW_CHANGE,
        log.ANNOTATE_ROWS, log.CHECKPOINT, log.GTID_LIST, log.START_ENCRYPTION,
    )

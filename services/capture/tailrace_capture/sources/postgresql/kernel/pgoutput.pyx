"""The messages of a replication stream with pgoutput's protocol 1, to events."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memchr

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_blob, put_long, read_big, read_byte, reader, release, take, take_reader
)
from tailrace._envelope cimport OP_DELETE, OP_INSERT, OP_UPDATE
from tailrace_capture.kernel._buffers cimport KEPT_BYTES, rest_of
from tailrace_capture.kernel._records cimport Envelope, Extent, Records, extent_of
from tailrace_capture.kernel.events cimport take_after, take_first
from tailrace_capture.sources.postgresql.kernel.rows cimport BROKEN, NULL_IN_REQUIRED, SOUND, Binding, Verdict

import struct
from array import array

from tailrace.errors import Corrupt
from tailrace.model.position import WAL
from tailrace_capture.sources.postgresql.kernel import signals

cdef enum:
    SPILL_BYTES = 1 << 20
    TURN_MESSAGES = 20_000

cdef int64_t EPOCH = 946_684_800_000_000  # the server counts microseconds from the year 2000
cdef bytes LOG = WAL.encode()
cdef object COMMITTED = signals.Committed(), SPILL = signals.Spill()


cdef class StreamDecoder:
    cdef readonly uint64_t position, begun_lsn, changes, committed_lsn, committed_end
    cdef readonly int64_t begun_time, committed_time
    cdef readonly bint in_transaction, ended
    cdef public bint reply_wanted
    cdef public uint64_t received
    cdef bytes prefix
    cdef uint64_t skipped_lsn, skipped_changes
    cdef dict bindings
    cdef object pending  # the message to read again
    cdef bint stops_at_commit
    cdef uint32_t xid
    cdef Records records
    cdef Extent committed
    cdef Buffer origin, values, xids

    def __cinit__(self, uint64_t position, bytes prefix not None, uint64_t skipped_lsn=0, uint64_t skipped_changes=0):
        self.position, self.prefix, self.bindings = position, prefix, {}
        self.skipped_lsn, self.skipped_changes = skipped_lsn, skipped_changes

    def __dealloc__(self):
        release(&self.records.bytes)
        release(&self.origin)
        release(&self.values)
        release(&self.xids)

    def bind(self, uint32_t oid, Binding binding):
        self.bindings[oid] = binding

    def forget(self):
        self.bindings.clear()

    def source(self):
        return rest_of(reader(self.origin.data, self.origin.size))

    def take_committed(self):
        cdef Extent extent = self.committed
        self.committed = Extent(0, 0, 0)
        return take_first(&self.records, extent)

    def take_open(self):
        return take_after(&self.records, self.committed)

    def take_xids(self):
        taken = array("I", rest_of(reader(self.xids.data, self.xids.size)))
        self.xids.size = 0
        return taken

    def advance(self, fetch):
        cdef const uint8_t[::1] view
        cdef Py_ssize_t size
        cdef size_t count = 0
        signal = None
        while signal is None:
            data, self.pending = self.pending, None
            if data is None:
                size, data = fetch(1)
                if size <= 0:
                    self.ended = size < 0
                    break
                self.received += size
            view = data
            count += 1
            self.stops_at_commit |= count > TURN_MESSAGES
            signal = self.read_packet(reader(&view[0], view.shape[0]))
            if isinstance(signal, (signals.Unbound, signals.Misfit)):
                self.pending = data
            elif signal is None and count > 2 * TURN_MESSAGES:
                signal = SPILL if self.in_transaction else COMMITTED
        if self.records.bytes.failed or self.origin.failed or self.xids.failed:
            raise MemoryError
        self.stops_at_commit = self.in_transaction
        return signal

    cdef object read_packet(self, Reader r):
        cdef uint8_t kind = read_byte(&r)
        cdef uint64_t end = read_big(&r, 8)
        take(&r, 16 if kind == c'w' else 8)
        if kind == c'w':
            return self.read_message(r)
        self.reply_wanted |= read_byte(&r) != 0
        if kind != c'k' or r.failed:
            raise unreadable()
        if not self.in_transaction:  # all that committed before `end` has been sent
            self.position = max(self.position, end)
        return None

    cdef object read_message(self, Reader r):
        cdef uint8_t kind = read_byte(&r)
        if kind == c'B' and not self.in_transaction:
            return self.begin(r)
        if kind == c'C' and self.in_transaction:
            return self.commit(r)
        if kind == c'R':
            return self.relation(r)
        if kind == c'M':
            return self.message(r)
        if kind in b"IUDT" and self.in_transaction:
            if self.is_skipped():
                return None
            return self.truncate(r) if kind == c'T' else self.change(r, kind)
        if kind in b"YOA":  # types, origins and the stray aborts of streamed transactions say nothing that is needed
            return None
        raise unreadable()

    cdef bint is_skipped(self) noexcept:
        """Count the change if it is one of those that were published before."""
        cdef bint skipped = self.begun_lsn == self.skipped_lsn and self.changes < self.skipped_changes
        self.changes += skipped
        return skipped

    cdef object begin(self, Reader r):
        cdef char[12] xid
        self.begun_lsn = read_big(&r, 8)
        self.begun_time = <int64_t>read_big(&r, 8) + EPOCH
        self.xid = <uint32_t>read_big(&r, 4)
        if r.failed:
            raise unreadable()
        self.in_transaction, self.changes, self.origin.size = True, 0, 0
        put_blob(&self.origin, xid, snprintf(xid, sizeof(xid), "%u", self.xid))
        put_long(&self.origin, self.begun_time)
        put_blob(&self.origin, <const char*>LOG, len(LOG))
        put_long(&self.origin, <int64_t>self.begun_lsn)
        return None

    cdef object commit(self, Reader r):
        cdef uint64_t lsn, end
        read_byte(&r)  # flags
        lsn = read_big(&r, 8)
        end = read_big(&r, 8)
        if r.failed or lsn != self.begun_lsn:
            raise unreadable()
        self.committed_lsn, self.committed_end, self.committed_time = lsn, end, self.begun_time
        self.position, self.in_transaction = max(self.position, end), False
        self.committed = extent_of(&self.records)
        put(&self.xids, &self.xid, sizeof(self.xid))
        return COMMITTED if self.stops_at_commit or self.committed.size > SPILL_BYTES else None

    cdef object relation(self, Reader r):
        try:
            relation = signals.Relation.parse(rest_of(r))
        except (ValueError, struct.error):
            raise unreadable() from None
        self.bindings.pop(relation.oid, None)
        return relation

    cdef object message(self, Reader r):
        cdef bint transactional = read_byte(&r) & 1
        cdef const uint8_t* end
        cdef Reader prefix, content
        take(&r, 8)  # its position
        end = <const uint8_t*>memchr(r.at, 0, left(&r))
        if end == NULL:
            raise unreadable()
        prefix = take_reader(&r, end - r.at)
        take(&r, 1)
        content = take_reader(&r, read_big(&r, 4))
        if r.failed:
            raise unreadable()
        if not (transactional and self.in_transaction) or rest_of(prefix) != self.prefix or self.is_skipped():
            return None
        self.changes += 1
        return signals.Message(rest_of(content))

    cdef object truncate(self, Reader r):
        cdef uint64_t count = read_big(&r, 4)
        read_byte(&r)  # options
        if r.failed or left(&r) != 4 * count:
            raise unreadable()
        self.changes += 1
        return signals.Truncate(tuple([read_big(&r, 4) for _ in range(count)]))

    cdef object change(self, Reader r, uint8_t kind):
        cdef uint32_t oid = <uint32_t>read_big(&r, 4)
        cdef Envelope envelope
        cdef Binding binding
        cdef Verdict verdict
        if r.failed:
            raise unreadable()
        if (found := self.bindings.get(oid, False)) is False:
            return signals.Unbound(oid)
        if found is not None:
            binding = found
            envelope.op = OP_INSERT if kind == c'I' else OP_UPDATE if kind == c'U' else OP_DELETE
            envelope.link, envelope.copy, envelope.foreign_key_checks = 0, 0, True
            envelope.source = reader(self.origin.data, self.origin.size)
            verdict = binding.put_change(&self.records, envelope, r, &self.values)
            if self.values.capacity > KEPT_BYTES:
                release(&self.values)
            if verdict == BROKEN:
                raise unreadable()
            if verdict != SOUND:
                del self.bindings[oid]
                return signals.Misfit(oid, binding.culprit if verdict == NULL_IN_REQUIRED else None)
        self.changes += 1
        return SPILL if self.records.bytes.size - self.committed.size > SPILL_BYTES else None


cdef object unreadable():
    return Corrupt("source", "the replication stream has a message that is not pgoutput's", "report it as a bug")

"""The router's per-event work. Rows are never decoded."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.list cimport PyList_GET_ITEM
from libc.stdint cimport int64_t, uint8_t, uint64_t

from tailrace._bytes cimport Buffer, Reader, fail, left, put_blob, read_blob, read_byte, read_long, reader, release
from tailrace._envelope cimport (
    OP_BUNDLE, OP_CASCADE, OP_COPY, OP_DELETE, OP_FRAGMENT, Head, read_details, read_head, skip_value,
)

from tailrace.errors import Corrupt
from tailrace.wire.routed import Frame

cdef extern from *:
    void __builtin_prefetch(const void*) nogil

cdef size_t FRAME_BYTES = 800_000


def distribute(list messages, dict queues):
    cdef list errors = [], offsets = None, values = None
    cdef size_t size = 0
    topic = partition = None
    for message in messages:
        if message.error() is not None:
            errors.append(message.error())
            continue
        if message.partition() != partition or message.topic() != topic:
            topic, partition = message.topic(), message.partition()
            offsets, values = queues.get((topic, partition)) or (None, None)
        if offsets is not None:
            value = message.value() or b""
            offsets.append(message.offset())
            values.append(value)
            size += len(value)
    return size, errors


cdef inline Reader over(bytes value):
    return reader(PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value))


cdef inline void fetch_ahead(list values, Py_ssize_t index) noexcept:
    """Events lie all over the heap, so a loop over them would mostly wait for memory."""
    cdef const char* value
    if index + 8 < len(values):
        value = <const char*>PyList_GET_ITEM(values, index + 8)
        __builtin_prefetch(value)
        __builtin_prefetch(value + 64)


def in_order(list values, int64_t first_seq, Py_ssize_t count):
    if count < 0 or count > len(values) and count > sum(map(len, values)):
        raise Corrupt("kafka", "a mark counts more events than it names")
    cdef list events = [None] * count
    cdef dict pieces = {}
    cdef Py_ssize_t placed = 0, index
    cdef Reader r
    cdef Head head
    cdef bytes value
    for index, value in enumerate(values):
        fetch_ahead(values, index)
        r = over(value)
        head = read_head(&r)
        if r.failed:
            raise Corrupt("kafka", "a message is not an event of its mark")
        if head.op == OP_BUNDLE:
            placed += unbundle(&r, events, first_seq)
            continue
        if head.op == OP_FRAGMENT:
            value = join(&r, pieces.setdefault(head.seq, []))
        if value is not None:
            placed += place(events, first_seq, head.seq, value)
    if placed != count:
        raise Corrupt("kafka", "some of a mark's events are missing")
    return events


cdef inline int place(list events, int64_t first_seq, int64_t seq, bytes event) except -1:
    if seq < first_seq or seq - first_seq >= len(events):
        raise Corrupt("kafka", "a message is not an event of its mark")
    if events[seq - first_seq] is not None:
        raise Corrupt("kafka", "two events have one seq")
    events[seq - first_seq] = event
    return 1


cdef Py_ssize_t unbundle(Reader* r, list events, int64_t first_seq) except -1:
    """Place the bundle's events, and return how many they are."""
    cdef int64_t count = read_long(r), placed = 0
    cdef Reader event, start
    cdef Head head
    while placed < count:
        read_blob(r)  # its key
        event = start = read_blob(r)
        head = read_head(&start)
        if r.failed or start.failed or head.op != OP_COPY:
            raise Corrupt("kafka", "a bundle holds something other than copied rows")
        placed += place(events, first_seq, head.seq, PyBytes_FromStringAndSize(<const char*>event.at, left(&event)))
    return placed


cdef bytes join(Reader* r, list pieces):
    """The whole event, once this fragment completes it."""
    cdef int64_t index = read_long(r), count = read_long(r)
    cdef Reader piece = read_blob(r)
    if r.failed or index != len(pieces):
        raise Corrupt("kafka", "a fragment is out of place")
    pieces.append(PyBytes_FromStringAndSize(<const char*>piece.at, left(&piece)))
    return b"".join(pieces) if len(pieces) == count else None


cdef class OpenFrame:
    cdef Head first
    cdef int64_t last_seq
    cdef Py_ssize_t count
    cdef Buffer payload
    cdef bint unwanted, follows, skipped

    def __dealloc__(self):
        release(&self.payload)

    cdef bint takes(self, const Head* head, size_t size):
        return (
            head.version == self.first.version
            and head.copy == self.first.copy
            and (head.op == OP_CASCADE) == (self.first.op == OP_CASCADE)
            and self.payload.size + size <= FRAME_BYTES
        )

    cdef void add(self, const Head* head, Reader event):
        if not self.count:
            self.first = head[0]
        put_blob(&self.payload, event.at, left(&event))
        self.last_seq = head.seq
        self.count += 1

    cdef close(self, list frames):
        if self.payload.failed:
            raise MemoryError
        if self.count:
            payload = PyBytes_FromStringAndSize(<const char*>self.payload.data, self.payload.size)
            first = self.first
            cascades = first.op == OP_CASCADE
            frames.append(
                Frame(first.table_id, first.version, first.copy, first.seq, self.last_seq, self.count, cascades, payload)
            )
        self.count = self.payload.size = 0


def pack(list events, unwanted, followers):
    cdef list frames = [], following = []
    cdef dict tables = {}
    cdef list skipped = []
    cdef OpenFrame frame = None, other, cascade = None
    cdef int64_t table_id = 0
    cdef Reader r
    cdef Head head
    cdef bytes event
    cdef Py_ssize_t index
    for index, event in enumerate(events):
        fetch_ahead(events, index)
        r = over(event)
        head = read_head(&r)
        if r.failed:
            raise Corrupt("kafka", "a message is not an event")
        if frame is None or head.table_id != table_id:
            table_id = head.table_id
            frame = tables.get(table_id)
            if frame is None:
                frame = tables[table_id] = OpenFrame()
                frame.unwanted, frame.follows = table_id in unwanted, table_id in followers
                if frame.follows:
                    following.append(frame)
        if head.op == OP_CASCADE:
            for other in following:
                if other is not frame:
                    other.close(frames)
            cascade = frame
        elif frame.unwanted:
            if not frame.skipped:
                frame.skipped = True
                skipped.append(table_id)
            continue
        elif frame.follows and cascade is not None:
            cascade.close(frames)
            cascade = None
        if frame.count and not frame.takes(&head, len(event)):
            frame.close(frames)
        frame.add(&head, over(event))
    for frame in tables.values():
        frame.close(frames)
    return frames, skipped


def scatter(frame, wires, key, size_t channels):
    cdef bytes payload = frame.payload, steps = bytes(wires)
    cdef bytes in_key = bytes([place in key for place in range(len(steps))][: max(key) + 1])
    cdef list pieces = [OpenFrame() for _ in range(channels)], scattered = [], closed
    cdef Reader events = over(payload), event, r
    cdef Head head
    cdef uint64_t digest
    while left(&events):
        event = r = read_blob(&events)
        head = read_head(&r)
        digest = hash_key(&r, head.op, steps, in_key)
        if events.failed or r.failed:
            raise Corrupt("kafka", "an event does not fit its table")
        (<OpenFrame>pieces[digest % channels]).add(&head, event)
    for channel in range(channels):
        closed = []
        (<OpenFrame>pieces[channel]).close(closed)
        scattered += [(channel, piece) for piece in closed]
    return scattered


cdef uint64_t hash_key(Reader* r, int64_t op, bytes wires, bytes in_key):
    """FNV-1a, of a delete's before-image or of another event's after-image."""
    cdef const uint8_t* wire = wires
    cdef const uint8_t* keyed = in_key
    cdef const uint8_t* at
    cdef uint64_t digest = 14695981039346656037ULL
    cdef Py_ssize_t i
    read_details(r)
    if op != OP_DELETE and read_long(r):
        for i in range(len(wires)):
            skip_value(r, wire[i])
    if not read_long(r):
        fail(r)
    for i in range(len(in_key)):
        at = r.at
        skip_value(r, wire[i])
        while keyed[i] and not r.failed and at < r.at:
            digest = (digest ^ at[0]) * 1099511628211ULL
            at += 1
    return digest ^ digest >> 32


def count_spanning(list events, dict channels):
    cdef Py_ssize_t transactions = 0, spanning = 0, index
    cdef int64_t table_id = -1, offset, begun_at = -1
    cdef dict pairs = {}
    cdef set others = set()
    cdef Reader r
    cdef Head head
    cdef bytes event
    first = channel = home = None
    for index, event in enumerate(events):
        fetch_ahead(events, index)
        r = over(event)
        head = read_head(&r)
        if head.op == OP_COPY or head.copy:
            continue
        if head.table_id != table_id:
            table_id = head.table_id
            channel = channels.get(table_id)
        if channel is None:
            continue
        offset = read_source_offset(&r)
        if offset != begun_at:
            begun_at, first, home = offset, table_id, channel
            transactions += 1
            others.clear()
        elif channel != home and table_id not in others:
            spanning += not others
            others.add(table_id)
            pair = first, table_id
            pairs[pair] = pairs.get(pair, 0) + 1
    return transactions, spanning, pairs


cdef inline int64_t read_source_offset(Reader* r):
    """After the head."""
    read_long(r)  # link
    read_byte(r)  # foreign_key_checks
    read_blob(r)  # table
    read_blob(r)  # source.transaction
    read_long(r)  # source.commit_time
    read_blob(r)  # source.log
    return read_long(r)

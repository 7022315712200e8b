"""The router's per-event work. Rows are never decoded."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from libc.stdint cimport int64_t

from tailrace._bytes cimport Buffer, Reader, left, put_blob, read_blob, read_long, reader, release
from tailrace._envelope cimport OP_CASCADE, OP_FRAGMENT, Head, read_head

from tailrace.errors import Corrupt
from tailrace.routed import Frame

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


def in_order(list values, int64_t first_seq, Py_ssize_t count):
    if not 0 <= count <= len(values):
        raise Corrupt("kafka", "a mark counts more events than it names")
    cdef list events = [None] * count
    cdef dict pieces = {}
    cdef Py_ssize_t placed = 0
    cdef Reader r
    cdef Head head
    cdef bytes value
    for value in values:
        r = over(value)
        head = read_head(&r)
        if r.failed or head.seq < first_seq or head.seq - first_seq >= count:
            raise Corrupt("kafka", "a message is not an event of its mark")
        if head.op == OP_FRAGMENT:
            value = join(&r, pieces.setdefault(head.seq, []))
            if value is None:
                continue
        if events[head.seq - first_seq] is not None:
            raise Corrupt("kafka", "two events have one seq")
        events[head.seq - first_seq] = value
        placed += 1
    if placed != count:
        raise Corrupt("kafka", "some of a mark's events are missing")
    return events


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
    cdef bint unwanted, follows

    def __dealloc__(self):
        release(&self.payload)

    cdef bint takes(self, const Head* head, size_t size):
        return (
            head.version == self.first.version
            and head.copy == self.first.copy
            and (head.op == OP_CASCADE) == (self.first.op == OP_CASCADE)
            and self.payload.size + size <= FRAME_BYTES
        )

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
    cdef OpenFrame frame = None, other, cascade = None
    cdef int64_t table_id = 0
    cdef Reader r
    cdef Head head
    cdef bytes event
    for event in events:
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
            continue
        elif frame.follows and cascade is not None:
            cascade.close(frames)
            cascade = None
        if frame.count and not frame.takes(&head, len(event)):
            frame.close(frames)
        if not frame.count:
            frame.first = head
        put_blob(&frame.payload, PyBytes_AS_STRING(event), len(event))
        frame.last_seq = head.seq
        frame.count += 1
    for frame in tables.values():
        frame.close(frames)
    return frames

"""Takes events apart and puts them together, for those of a feed that must be completed before they are folded."""

from libc.stdint cimport int64_t, uint8_t

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_blob, put_byte, put_long, read_blob, read_byte, read_long, reader, release, take
)
from tailrace._envelope cimport (
    BRANCH_NULL, BRANCH_VALUE, OP_UNREADABLE, Details, Head, read_details, read_head, skip_value
)
from tailrace_writers.kernel.fold cimport Layout

from tailrace.errors import Corrupt

Cells = list[bytes | None]


def survey(bytes payload not None):
    cdef Reader events = reader(<const char*>payload, len(payload)), event
    cdef Details details
    cdef bint unreadable = False, sparse = False, halved = False
    with nogil:
        while left(&events):
            event = read_blob(&events)
            unreadable |= read_head(&event).op == OP_UNREADABLE
            details = read_details(&event)
            sparse |= left(&details.absent_after) != 0
            halved = details.link == 1
    return unreadable, sparse, halved


def split(bytes payload not None):
    cdef Reader events = reader(<const char*>payload, len(payload)), event
    found = []
    while left(&events):
        event = read_blob(&events)
        if events.failed:
            raise Corrupt()
        found.append((<const char*>event.at)[:left(&event)])
    return found


def take_apart(Layout layout not None, bytes event not None):
    cdef Reader r = reader(<const char*>event, len(event))
    cdef Head head = read_head(&r)
    cdef Details details = read_details(&r)
    before = read_cells(layout, &r, details.absent_before) if read_long(&r) else None
    after = read_cells(layout, &r, details.absent_after) if read_long(&r) else None
    if r.failed or left(&r):
        raise Corrupt()
    return head.seq, head.op, details.link, before, after


def cells_of(Layout layout not None, bytes row not None):
    cdef Reader r = reader(<const char*>row, len(row))
    return read_cells(layout, &r, reader(r.at, 0))


cdef list read_cells(Layout layout, Reader* r, Reader absent):
    cdef const uint8_t* start
    cdef uint8_t bits = 0
    cdef size_t i
    cdef list cells = []
    for i in range(layout.width):
        if i % 8 == 0:
            bits = read_byte(&absent)  # zero, once an empty bitmap has run out
        start = r.at
        skip_value(r, layout.wires[i])
        if r.failed:
            raise Corrupt()
        cells.append(None if bits >> i % 8 & 1 else (<const char*>start)[:r.at - start])
    return cells


def put_together(bytes event not None, int64_t op, list before, list after, str cause="", bytes message not None=b""):
    cdef Reader r = reader(<const char*>event, len(event))
    cdef const uint8_t* start = r.at
    cdef Buffer out = Buffer(NULL, 0, 0, False)
    cdef bytes said = cause.encode()
    try:
        take(&r, 5)
        for _ in range(3):  # seq, table_id and version
            read_long(&r)
        put(&out, start, r.at - start)
        read_long(&r)
        put_long(&out, op)
        start = r.at
        read_long(&r)  # copy
        read_long(&r)  # link
        read_byte(&r)  # foreign_key_checks
        read_blob(&r)  # table
        for _ in range(2):  # source
            read_blob(&r)
            read_long(&r)
        put(&out, start, r.at - start)
        put_long(&out, BRANCH_VALUE if said else BRANCH_NULL)
        if said:
            put_blob(&out, <const char*>said, len(said))
            put_blob(&out, <const char*>message, len(message))
        put_absent(&out, before)
        put_absent(&out, after)
        put_cells(&out, before)
        put_cells(&out, after)
        if r.failed:
            raise Corrupt()
        if out.failed:
            raise MemoryError
        return (<const char*>out.data)[:out.size]
    finally:
        release(&out)


cdef int put_absent(Buffer* out, list cells) except -1:
    cdef size_t count = len(cells) if cells is not None and None in cells else 0, i
    cdef uint8_t bits = 0
    put_long(out, (count + 7) // 8)
    for i in range(count):
        bits |= (cells[i] is None) << i % 8
        if i % 8 == 7 or i == count - 1:
            put_byte(out, bits)
            bits = 0
    return 0


cdef int put_cells(Buffer* out, list cells) except -1:
    cdef bytes cell
    put_long(out, BRANCH_NULL if cells is None else BRANCH_VALUE)
    for cell in cells or ():
        if cell is None:
            put_long(out, BRANCH_NULL)
        else:
            put(out, <const char*>cell, len(cell))
    return 0

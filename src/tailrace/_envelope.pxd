"""Reads an event's envelope (schemas/event.avsc) and steps over its values. The numbers match `tailrace.wire.events`."""

from libc.stdint cimport int64_t

from tailrace._bytes cimport Reader, fail, read_blob, read_byte, read_long, take


cdef enum:
    OP_INSERT, OP_UPDATE, OP_DELETE, OP_COPY, OP_CASCADE, OP_UNREADABLE, OP_FRAGMENT, OP_BUNDLE

cdef enum:
    WIRE_VARINT, WIRE_FOUR, WIRE_EIGHT, WIRE_BLOB

cdef enum:
    BRANCH_NULL, BRANCH_VALUE, BRANCH_RAW


cdef struct Head:  # what events, fragments and bundles all begin with
    int64_t seq
    int64_t table_id
    int64_t version
    int64_t op
    int64_t copy


cdef struct Details:
    int64_t link
    bint foreign_key_checks
    Reader absent_before
    Reader absent_after


cdef inline Head read_head(Reader* r) noexcept nogil:
    cdef Head head
    if read_byte(r) != 0:
        fail(r)
    take(r, 4)  # the schema id
    head.seq = read_long(r)
    head.table_id = read_long(r)
    head.version = read_long(r)
    head.op = read_long(r)
    head.copy = read_long(r)
    return head


cdef inline Details read_details(Reader* r) noexcept nogil:
    """What follows the head, leaving the reader at the union that holds `before`."""
    cdef Details details
    details.link = read_long(r)
    details.foreign_key_checks = read_byte(r) != 0
    read_blob(r)  # table
    read_blob(r)  # source.transaction
    read_long(r)  # source.commit_time
    read_blob(r)  # source.log
    read_long(r)  # source.offset
    if read_long(r):  # problem
        read_blob(r)
        read_blob(r)
    details.absent_before = read_blob(r)
    details.absent_after = read_blob(r)
    return details


cdef inline void skip_value(Reader* r, int wire) noexcept nogil:
    """Step over one column: its union branch and its value."""
    cdef int64_t branch = read_long(r)
    if branch == BRANCH_VALUE:
        if wire == WIRE_VARINT:
            read_long(r)
        elif wire == WIRE_BLOB:
            read_blob(r)
        else:
            take(r, 4 if wire == WIRE_FOUR else 8)
    elif branch == BRANCH_RAW and wire == WIRE_VARINT:
        read_blob(r)
    elif branch == BRANCH_RAW and wire == WIRE_BLOB:
        read_blob(r)
        if read_long(r):
            read_blob(r)
    elif branch != BRANCH_NULL:
        fail(r)

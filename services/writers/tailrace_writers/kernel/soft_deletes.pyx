"""Adds the times of deletion and of syncing to rows, and turns a batch's removals into rows that are marked."""

from libc.stdint cimport int64_t, uint8_t

from tailrace._bytes cimport (
    Buffer, Reader, fail, left, put, put_blob, put_long, read_blob, read_byte, read_long, reader, release
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_VALUE, OP_COPY, read_details, read_head, skip_value
from tailrace_writers.kernel.fold cimport Batch, Change, Layout, Row

from tailrace.errors import Corrupt


cdef inline void put_time(Buffer* out, int64_t time) noexcept nogil:
    put_long(out, BRANCH_VALUE if time else BRANCH_NULL)
    if time:
        put_long(out, time)


cdef inline void put_row(Buffer* out, Layout layout, Reader* row, int64_t deleted, int64_t now) noexcept nogil:
    """Copy a row's columns up to its times, and add those."""
    cdef const uint8_t* start = row.at
    cdef size_t i
    for i in range(layout.width - layout.keeps_deleted - layout.has_synced_at):
        skip_value(row, layout.wires[i])
    put(out, start, row.at - start)
    if layout.keeps_deleted:
        put_time(out, deleted)
    if layout.has_synced_at:
        put_time(out, now)


cdef bytes finished(Buffer* out, bint corrupt):
    if out.failed:
        raise MemoryError
    if corrupt:
        raise Corrupt()
    return (<const char*>out.data)[:out.size] if out.size else b""


def with_times(Layout layout not None, bytes payload not None, int64_t now):
    cdef Reader events = reader(<const char*>payload, len(payload)), event
    cdef Buffer out = Buffer(NULL, 0, 0, False), one = Buffer(NULL, 0, 0, False)
    cdef const uint8_t* start
    cdef int64_t branch
    cdef int image
    try:
        with nogil:
            while left(&events):
                event = read_blob(&events)
                start, one.size = event.at, 0
                read_head(&event)
                read_details(&event)
                put(&one, start, event.at - start)
                for image in range(2):
                    branch = read_long(&event)
                    put_long(&one, branch)
                    if branch:
                        put_row(&one, layout, &event, 0, now)
                if event.failed or left(&event):
                    fail(&events)
                put_blob(&out, one.data, one.size)
        out.failed |= one.failed
        return finished(&out, events.failed)
    finally:
        release(&out)
        release(&one)


def incomplete(Batch batch not None):
    cdef size_t i
    return [i for i in range(batch.size) if batch.changes[i].row.count < 0 and not batch.changes[i].whole]


def inserted(Batch batch not None):
    cdef size_t i
    return [i for i in range(batch.size) if not batch.changes[i].existed]


def removals(Batch batch not None):
    cdef size_t i
    return [i for i in range(batch.size) if batch.changes[i].row.count < 0]


cdef int64_t commit_time(Reader event) noexcept nogil:
    read_head(&event)
    read_long(&event)  # link
    read_byte(&event)  # foreign_key_checks
    read_blob(&event)  # table
    read_blob(&event)  # source.transaction
    return read_long(&event)


def marked(Batch batch not None, dict stored, int64_t now):
    cdef Batch result = Batch(batch.layout)
    cdef Buffer out = Buffer(NULL, 0, 0, False)
    cdef Change change
    cdef Change* twin
    cdef Reader row
    cdef bytes image
    cdef bint fresh
    cdef size_t i
    result.payloads, result.certain = list(batch.payloads), batch.certain
    try:
        for i in range(batch.size):
            change = batch.changes[i]
            if change.row.count < 0:
                if change.whole or stored is None:
                    row = reader(change.row.at, change.row.size)
                elif i in stored:
                    image = stored[i]
                    row = reader(<const char*>image, len(image))
                else:
                    continue
                out.size = 0
                put_row(&out, batch.layout, &row, commit_time(change.event) or now, now)
                image = finished(&out, row.failed)
                result.payloads.append(image)
                change.row = Row(image, len(image), 1)
            twin = result.find(change.row, &fresh)
            if twin == NULL:
                raise MemoryError
            change.hash = twin.hash
            twin[0] = change
        return result
    finally:
        release(&out)


def written(Layout layout not None, list rows not None, int64_t seq):
    cdef Buffer out = Buffer(NULL, 0, 0, False), head = Buffer(NULL, 0, 0, False)
    cdef Batch batch = Batch(layout)
    cdef bytes row, zeros = bytes(12)
    try:
        put(&head, <const char*>zeros, 5)  # the wire prefix
        put_long(&head, seq)
        put(&head, <const char*>zeros, 2)  # table_id and version
        put_long(&head, OP_COPY)
        put(&head, <const char*>zeros, 12)  # the fields up to `after`, each 0, false, empty or null
        put_long(&head, BRANCH_VALUE)
        for row in rows:
            put_long(&out, head.size + len(row))
            put(&out, head.data, head.size)
            put(&out, <const char*>row, len(row))
        out.failed |= head.failed
        batch.add(finished(&out, False))
        return batch
    finally:
        release(&out)
        release(&head)

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from tailrace._bytes cimport Buffer, Reader
from tailrace._envelope cimport skip_value


cdef struct Row:  # one whole image, inside a payload
    const uint8_t* at
    size_t size
    int64_t count


cdef struct Change:
    Row row  # with a key, the last image and a count of 1 or -1; without, the sum of the signs
    Row first  # as the target should have it, if that is known
    Reader event  # the last one
    uint64_t hash
    bint existed
    bint whole  # only for a removal from a table that keeps deleted rows: `row` has the last values


cdef class Layout:
    cdef readonly object table
    cdef readonly dict encoders
    cdef bytes _wires
    cdef bytes _in_key
    cdef const uint8_t* wires
    cdef const uint8_t* in_key
    cdef size_t width
    cdef size_t key_reach  # how many columns it takes to have seen the whole key; 0 without one
    cdef readonly bint keeps_deleted
    cdef bint has_synced_at
    cdef bint whole_deletes


cdef class Rows:
    cdef readonly Layout layout
    cdef object owner
    cdef Buffer store
    cdef Row* rows
    cdef size_t size

    cdef int append(self, Row row) except -1


cdef class Batch:
    cdef readonly Layout layout
    cdef readonly bint certain
    cdef readonly size_t rewrites
    cdef bint sparse
    cdef list payloads
    cdef Buffer store
    cdef Change* changes
    cdef size_t size
    cdef uint32_t* slots
    cdef size_t slot_count

    cdef int fold_event(self, Reader event) noexcept nogil
    cdef Row read_image(self, Reader* r) noexcept nogil
    cdef bint lacks_key(self, Reader absent) noexcept nogil
    cdef uint64_t hash_key(self, Row row) noexcept nogil
    cdef bint same_key(self, Row one, Row other) noexcept nogil
    cdef int record(self, Row row, int sign, Row first, bint existed, Reader event) noexcept nogil
    cdef int remove(self, Row row, bint whole, Reader event) noexcept nogil
    cdef Change* find(self, Row row, bint* fresh) noexcept nogil
    cdef Change* at(self, size_t index) except NULL
    cdef bint grow(self) noexcept nogil
    cdef Rows select(self, bint removed, bint new, bint existing)


cdef inline bint split(Row row, const uint8_t* wires, size_t count, Reader* cells) noexcept nogil:
    """A reader for each of the first `count` columns. False if the row is corrupt."""
    cdef Reader r
    cdef size_t i
    r.at, r.end, r.failed = row.at, row.at + row.size, False
    for i in range(count):
        cells[i] = r
        skip_value(&r, wires[i])
        cells[i].end = r.at
    return not r.failed

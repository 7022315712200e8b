"""Sorts rows by key, so that the target visits each page of its table once."""

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport calloc, free, qsort
from libc.string cimport memcmp

from tailrace._bytes cimport Buffer, Reader, left, put, put_byte, read_blob, read_long, release
from tailrace._envelope cimport BRANCH_VALUE, WIRE_BLOB, WIRE_VARINT
from tailrace_writers.kernel.fold cimport Layout, Rows, split

cdef enum:
    RANK_BYTES = 28  # of a key; rows that agree in so many keep their order

cdef struct Place:
    uint8_t[RANK_BYTES] rank
    unsigned int index


cdef int compare(const void* one, const void* other) noexcept nogil:
    cdef const Place* a = <const Place*>one
    cdef const Place* b = <const Place*>other
    return memcmp(a.rank, b.rank, RANK_BYTES) or (a.index > b.index) - (a.index < b.index)


cdef inline void put_rank(Buffer* out, Reader cell, int wire) noexcept nogil:
    """Bytes that sort as the value does, or nearly: a wrong order costs only time."""
    cdef uint64_t number
    cdef int shift
    if read_long(&cell) != BRANCH_VALUE:
        return
    if wire == WIRE_VARINT:
        number = <uint64_t>read_long(&cell) ^ (1ULL << 63)
        for shift in range(56, -8, -8):
            put_byte(out, <uint8_t>(number >> shift))
    elif wire == WIRE_BLOB:
        cell = read_blob(&cell)
        put(out, cell.at, min(left(&cell), <size_t>RANK_BYTES))
        put_byte(out, 0)


def in_key_order(Rows rows not None):
    cdef Layout layout = rows.layout
    cdef list key = [layout.table.positions[column] for column in layout.table.key]
    cdef Rows ordered = Rows(layout)
    cdef Buffer rank = Buffer(NULL, 0, 0, False)
    cdef Place* places = <Place*>calloc(rows.size + 1, sizeof(Place))
    cdef Reader* cells = <Reader*>calloc(layout.key_reach + 1, sizeof(Reader))
    cdef bint rising = True
    cdef size_t i, j, column
    try:
        if places == NULL or cells == NULL:
            raise MemoryError
        for i in range(rows.size):
            rank.size = 0
            split(rows.rows[i], layout.wires, layout.key_reach, cells)
            for column in key:
                put_rank(&rank, cells[column], layout.wires[column])
            for j in range(min(rank.size, <size_t>RANK_BYTES)):
                places[i].rank[j] = rank.data[j]
            places[i].index = i
            rising = rising and (not i or compare(&places[i - 1], &places[i]) < 0)
        if rising:
            return rows
        with nogil:
            qsort(places, rows.size, sizeof(Place), compare)
        ordered.owner = rows.owner
        for i in range(rows.size):
            ordered.append(rows.rows[places[i].index])
        return ordered
    finally:
        free(places)
        free(cells)
        release(&rank)

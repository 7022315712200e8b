"""Turns rows into columns in Arrow's memory layout. It does not need pyarrow, which only wraps the buffers."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from tailrace._bytes cimport Buffer, Reader, fail, left, put, put_byte, read_blob, read_byte, read_long, reader
from tailrace._bytes cimport release, reserve, take_reader
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE, read_head, skip_value
from tailrace_writers.kernel.fold cimport Batch, Change

from tailrace.errors import Corrupt, RefusedRow
from tailrace.model.table import Kind
from tailrace.wire.events import Wire, is_decimal, wire_of


cdef enum:
    SIGNED, UNSIGNED, BOOLEAN, FLOAT, BYTES, BIG_SIGNED, BIG_UNSIGNED


cdef int form_of(type):
    if type.kind is Kind.BOOLEAN:
        return BOOLEAN
    if type.kind is Kind.DECIMAL:
        return BIG_SIGNED
    if type.kind is Kind.BIT or is_decimal(type):
        return BIG_UNSIGNED
    if wire_of(type) is Wire.VARINT:
        return UNSIGNED if type.kind is Kind.INTEGER and type.unsigned else SIGNED
    return BYTES if wire_of(type) is Wire.BLOB else FLOAT


cdef inline void put_bit(Buffer* b, size_t index, bint value) noexcept nogil:
    if not index & 7:
        put_byte(b, 0)
    if value and not b.failed:
        b.data[index >> 3] |= 1 << (index & 7)


cdef inline void put_little(Buffer* b, uint64_t value, size_t width) noexcept nogil:
    cdef uint8_t* room = reserve(b, 8)
    cdef size_t i
    if room != NULL:
        for i in range(8):
            room[i] = <uint8_t>(value >> 8 * i)
        b.size += width


cdef inline bint put_reversed(Buffer* b, Reader number, size_t width, bint signed) noexcept nogil:
    """Store a big-endian number as a little-endian one of `width` bytes. Return False if it does not fit."""
    cdef uint8_t sign = 0xFF if signed and left(&number) and number.at[0] & 0x80 else 0
    cdef uint8_t* room = reserve(b, width)
    cdef size_t i
    while left(&number) > width and number.at[0] == sign:
        number.at += 1
    if room == NULL or left(&number) > width:
        return False
    memset(room, sign, width)
    for i in range(left(&number)):
        room[i] = number.end[-1 - <Py_ssize_t>i]
    b.size += width
    return not signed or room[width - 1] & 0x80 == sign & 0x80


cdef inline bytes as_bytes(Buffer* b):
    if b.failed:
        raise MemoryError
    return (<const char*>b.data)[:b.size] if b.size else b""


@cython.final
cdef class ColumnBuilder:
    cdef object column, regular
    cdef dict regular_cells
    cdef int form, wire
    cdef size_t width
    cdef readonly size_t size, nulls
    cdef Buffer valid, offsets, values

    def __cinit__(self, column, size_t width, regular):
        self.column, self.width, self.regular, self.regular_cells = column, width, regular, {}
        self.form, self.wire = form_of(column.type), wire_of(column.type)
        if self.form in (SIGNED, UNSIGNED) and not 0 < width <= 8:
            raise ValueError(width)
        put_little(&self.offsets, 0, 4)

    def __dealloc__(self):
        release(&self.valid)
        release(&self.offsets)
        release(&self.values)

    def buffers(self):
        offsets = [as_bytes(&self.offsets)] if self.form == BYTES else []
        return [as_bytes(&self.valid), *offsets, as_bytes(&self.values)]

    cdef int add(self, Reader* r) except -1:
        cdef Reader cell = r[0]
        cdef int64_t branch = read_long(r)
        if branch == BRANCH_RAW:
            r[0] = cell
            skip_value(r, self.wire)
            return 0 if r.failed else self.add_irregular((<const char*>cell.at)[:r.at - cell.at])
        if branch == BRANCH_VALUE:
            self.add_value(r)
        elif branch == BRANCH_NULL:
            self.add_null()
        else:
            fail(r)
        put_bit(&self.valid, self.size, branch == BRANCH_VALUE)
        self.size += 1
        if self.form == BYTES:
            if self.values.size > INT32_MAX:
                raise RefusedRow("target", f"{self.column.name} holds over 2 GB in one batch", "leave the column out")
            put_little(&self.offsets, self.values.size, sizeof(int32_t))
        return 0

    cdef int add_irregular(self, bytes cell) except -1:
        """Python is asked once for each distinct value, since a zero date can be in every row."""
        cdef bytes regular = self.regular_cells.get(cell)
        cdef Reader r
        if regular is None:
            regular = self.regular_cells[cell] = self.regular(self.column, cell)
        r = reader(<const char*>regular, len(regular))
        if read_long(&r) == BRANCH_RAW:
            raise TypeError(f"`irregular` must return None or an ordinary value for {self.column.name}")
        r = reader(<const char*>regular, len(regular))
        self.add(&r)
        if r.failed:
            raise Corrupt()
        return 0

    cdef inline void add_null(self) noexcept nogil:
        cdef uint8_t* room
        self.nulls += 1
        if self.form == BOOLEAN:
            put_bit(&self.values, self.size, False)
        elif self.form != BYTES and (room := reserve(&self.values, self.width)) != NULL:
            memset(room, 0, self.width)
            self.values.size += self.width

    cdef inline void add_value(self, Reader* r) noexcept nogil:
        cdef int64_t number, beyond
        cdef Reader part
        if self.form in (SIGNED, UNSIGNED):
            number = read_long(r)
            beyond = number >> (8 * self.width - 1)  # the sign bit, and all above it
            if beyond and beyond != (-1 if self.form == SIGNED else 1):
                fail(r)
            put_little(&self.values, number, self.width)
        elif self.form == BOOLEAN:
            put_bit(&self.values, self.size, read_byte(r) != 0)
        elif self.form in (BIG_SIGNED, BIG_UNSIGNED):
            if not put_reversed(&self.values, read_blob(r), self.width, self.form == BIG_SIGNED):
                fail(r)
        else:
            part = take_reader(r, self.width) if self.form == FLOAT else read_blob(r)
            put(&self.values, part.at, left(&part))


def fill(Batch batch not None, list builders not None, *, bint removed, bint present):
    cdef Change* change
    cdef Reader r
    cdef size_t i, place
    cdef int64_t _
    if <size_t>len(builders) > batch.layout.width or not all([b is None or type(b) is ColumnBuilder for b in builders]):
        raise TypeError("the builders do not match the batch's columns")
    for i in range(batch.size):
        change = &batch.changes[i]
        if present if change.row.count > 0 else removed:
            for _ in range(max(change.row.count, -change.row.count)):
                r = reader(change.row.at, change.row.size)
                for place in range(<size_t>len(builders)):
                    if builders[place] is None:
                        skip_value(&r, batch.layout.wires[place])
                    else:
                        (<ColumnBuilder>builders[place]).add(&r)
                if r.failed:
                    raise Corrupt()


def seq_column(Batch batch not None, *, bint removed, bint present):
    cdef Buffer found = Buffer(NULL, 0, 0, False)
    cdef Change* change
    cdef Reader event
    cdef size_t i
    cdef int64_t seq, _
    try:
        for i in range(batch.size):
            change = &batch.changes[i]
            if present if change.row.count > 0 else removed:
                event = change.event
                seq = read_head(&event).seq
                for _ in range(max(change.row.count, -change.row.count)):
                    put(&found, &seq, sizeof(seq))
        return as_bytes(&found)
    finally:
        release(&found)

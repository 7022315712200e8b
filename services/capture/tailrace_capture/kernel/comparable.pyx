"""Whole rows in the forms that verify compares: as the text that checksums are made of, and as plain values."""

cimport cython
from cpython.conversion cimport PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport strlen

from tailrace._bytes cimport Buffer, Reader, left, put, put_byte, read_big, read_blob, read_long, reader, release
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE, read_details, skip_value
from tailrace.shaping._values cimport (
    BITS, BOOLEAN, DATE, DATETIME, DECIMAL, DOUBLE, FLOAT, LONG, TIME, Form, form_of, print_digits, print_moment,
    print_wide, read_double, read_wide,
)
from tailrace_capture.kernel._buffers cimport rest_of
from tailrace_capture.kernel._records cimport Record, next_record
from tailrace_capture.kernel.events cimport Events

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import sha256

from tailrace.compare import sql
from tailrace.compare.values import plain
from tailrace.errors import Corrupt
from tailrace.model.table import BINARY, TEXTUAL, Kind
from tailrace.wire.events import wire_of
from tailrace.wire.values import decode

cdef object FIRST_DAY = date(1970, 1, 1), NAIVE = datetime(1970, 1, 1), AWARE = datetime(1970, 1, 1, tzinfo=UTC)


cdef struct Field:
    Form form
    int wire
    int size
    int scale
    bint hashed
    bint textual
    bint binary
    bint zoned
    bint number


@cython.final
cdef class ComparableRows:
    cdef tuple columns
    cdef Field* fields
    cdef Reader* cells
    cdef size_t count
    cdef Buffer out

    def __cinit__(self, table):
        cdef size_t place
        self.columns, self.count = tuple(table.columns), len(table.columns)
        self.fields = <Field*>calloc(self.count + 1, sizeof(Field))
        self.cells = <Reader*>calloc(self.count + 1, sizeof(Reader))
        if self.fields == NULL or self.cells == NULL:
            raise MemoryError
        for place in range(self.count):
            type = self.columns[place].type
            self.fields[place] = Field(
                form_of(type), wire_of(type), type.size if type.kind is Kind.BIT else 0, type.scale,
                type.kind in sql.LONG, type.kind in TEXTUAL, type.kind in BINARY, type.kind is Kind.TIMESTAMP,
                type.kind is Kind.NUMBER,
            )

    def __dealloc__(self):
        free(self.fields)
        free(self.cells)
        release(&self.out)

    def texts(self, Events events not None):
        cdef Record record
        cdef size_t at = 0, place
        cdef list texts = []
        while next_record(&events.records, &at, &record):
            self.split(record.body)
            self.out.size = 0
            for place in range(self.count):
                put(&self.out, b",", place != 0)
                self.print_cell(&self.fields[place], self.cells[place])
            texts.append(self.printed())
        return texts

    def values(self, Events events not None):
        cdef Record record
        cdef size_t at = 0, place
        cdef list rows = []
        while next_record(&events.records, &at, &record):
            self.split(record.body)
            rows.append(tuple([self.value(place) for place in range(self.count)]))
        return rows

    cdef int split(self, Reader body) except -1:
        """Find the cells of an event that has only a new row."""
        cdef size_t place
        for _ in range(4):  # table_id, version, op and copy
            read_long(&body)
        read_details(&body)
        if read_long(&body) != BRANCH_NULL or read_long(&body) != BRANCH_VALUE:
            raise Corrupt(cause="an event is not a copied row")
        for place in range(self.count):
            self.cells[place] = body
            skip_value(&body, self.fields[place].wire)
            self.cells[place].end = body.at
        if body.failed or left(&body):
            raise Corrupt(cause="an event does not fit its table's definition")
        return 0

    cdef bytes printed(self):
        if self.out.failed:
            raise MemoryError
        return rest_of(reader(self.out.data, self.out.size))

    cdef int print_cell(self, const Field* field, Reader cell) except -1:
        cdef Buffer* out = &self.out
        cdef int64_t branch = read_long(&cell), number
        cdef Reader data
        cdef bytes digest
        cdef int bit
        if branch == BRANCH_NULL:
            put_byte(out, c'N')
        elif field.form == DATE or field.form == DATETIME or field.form == TIME:
            print_time(out, field, cell, branch == BRANCH_RAW)
        elif branch == BRANCH_RAW:
            put_byte(out, c'?')
        elif field.hashed:
            digest = sha256(rest_of(read_blob(&cell))).hexdigest().encode()
            put(out, <const char*>digest, len(digest))
        elif field.textual:
            data = read_blob(&cell)
            print_digits(out, left(&data), 1, c':')
            put(out, data.at, left(&data))
        elif field.form == LONG:
            number = read_long(&cell)
            put(out, b"-", number < 0)
            print_digits(out, -<uint64_t>number if number < 0 else <uint64_t>number, 1, 0)
        elif field.form == DECIMAL or field.form == BOOLEAN:
            print_wide(out, read_wide(&cell, field.form), field.scale, 0)
        elif field.number:
            data = read_blob(&cell)
            put(out, data.at, left(&data))
        elif field.form == FLOAT or field.form == DOUBLE:
            print_real(out, read_double(&cell, field.form))
        elif field.form == BITS and field.size <= 64:
            data = read_blob(&cell)
            number = read_big(&data, left(&data))
            for bit in range(field.size - 1, -1, -1):
                put_byte(out, c'0' + (number >> bit & 1))
        else:
            put_byte(out, c'?')
        return 0

    cdef object value(self, size_t place):
        cdef const Field* field = &self.fields[place]
        cdef Reader cell = self.cells[place], data
        cdef int64_t branch = read_long(&cell)
        if branch == BRANCH_NULL:
            return None
        if branch == BRANCH_VALUE:
            if field.form == LONG:
                return read_long(&cell)
            if field.textual:
                data = read_blob(&cell)
                return (<const char*>data.at)[:left(&data)].decode("utf-8")
            if field.binary:
                return rest_of(read_blob(&cell))
            if field.form == FLOAT or field.form == DOUBLE:
                return read_double(&cell, field.form) or 0.0  # without the sign of a zero
            if field.form == DATE:
                return FIRST_DAY + timedelta(read_long(&cell))
            if field.form == DATETIME:
                return (AWARE if field.zoned else NAIVE) + timedelta(0, 0, read_long(&cell))
        column = self.columns[place]
        if branch == BRANCH_VALUE and field.form == DECIMAL and left(&cell) <= 32 and 0 <= field.scale <= 65:
            self.out.size = 0
            print_wide(&self.out, read_wide(&cell, DECIMAL), field.scale, 0)
            return plain(column, Decimal(self.printed().decode()))
        return plain(column, decode(column, rest_of(self.cells[place])))


cdef int print_real(Buffer* out, double value) except -1:
    cdef char* text = PyOS_double_to_string(value, c'r', 0, 0, NULL)
    put(out, text, strlen(text))
    PyMem_Free(text)
    return 0


cdef void print_time(Buffer* out, const Field* field, Reader cell, bint raw) noexcept nogil:
    """A fraction of a second has no zeros at its end."""
    cdef size_t start = out.size, point
    cdef Reader text
    if raw:
        text = read_blob(&cell)
        put(out, text.at, left(&text))
    else:
        print_moment(out, read_long(&cell), field.form, 6)
    point = start
    while point < out.size and out.data[point] != c'.':
        point += 1
    while out.size > point and (out.data[out.size - 1] == c'0' or out.size == point + 1):
        out.size -= 1
    put(out, b"+00", 3 * field.zoned)

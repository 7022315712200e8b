"""Avro rows to MySQL statements, for a utf8mb4 session in UTC with backslash escapes."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport isfinite
from libc.stdint cimport SIZE_MAX, int64_t, uint8_t
from libc.stdlib cimport calloc, free

from tailrace._bytes cimport (
    Buffer, Reader, fail, left, put, put_byte, read_big, read_blob, read_byte, read_long, release
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW
from tailrace_writers.kernel._mysql_text cimport parser_keeps, put_json_expression, put_quoted
from tailrace_writers.kernel._spelling cimport (
    BIT, BOOLEAN, BYTES, DATE, DATETIME, DECIMAL, DOUBLE, ENUM, FLOAT, INTEGER, JSON, TIME, TIMESTAMP, Codec,
    put_decimal, put_integer, put_real, put_temporal, put_text, put_unsigned, read_real,
)
from tailrace_writers.kernel.fold cimport Layout, Row, Rows, split

from collections import namedtuple

from tailrace.errors import Corrupt
from tailrace_writers.kernel.codecs import ambiguous_key, codec_of, unique_columns, unstorable

Statement = namedtuple("Statement", "sql enum_errors spills")
Spill = namedtuple("Spill", "variable column data binary")

cdef enum Outcome:
    WRITTEN, CORRUPT, NOT_FINITE, NO_TEXT, AMBIGUOUS, FAR_DATE

cdef struct Field:
    const char* lead
    size_t lead_size
    size_t position
    Codec codec
    int scale
    bint as_text
    bint unique

cdef struct Spilled:
    size_t field
    Reader data
    bint binary

cdef struct Job:  # all that changes while statements are made, so that threads can share a template
    Buffer out
    Buffer spills
    Reader* cells
    size_t spill_above
    size_t enum_errors
    size_t field
    size_t row
    int64_t repeats


cdef inline void put_string(Job* job, Reader data, bint binary) noexcept nogil:
    cdef Spilled spilled
    if left(&data) > job.spill_above:
        put_text(&job.out, "@tailrace_")
        put_unsigned(&job.out, job.field, 1)
        spilled.field, spilled.data, spilled.binary = job.field, data, binary
        put(&job.spills, &spilled, sizeof(Spilled))
        return
    if binary:
        put_text(&job.out, "_binary")
    put_quoted(&job.out, data)


cdef inline Outcome put_raw(Job* job, const Field* field, Reader* r, bint matching) noexcept nogil:
    cdef Reader data = read_blob(r)
    if field.codec in (DATE, DATETIME, TIMESTAMP):
        if left(&data) < 10 or data.at[4] != c'-' or data.end[-1] == c'C':  # an infinity, a year past 9999, or BC
            return FAR_DATE
        put_quoted(&job.out, data)
    elif field.codec == ENUM and not left(&data):
        put_text(&job.out, "''" if matching else "0")
        job.enum_errors += not matching
    elif not field.as_text:
        put_string(job, data, True)
    elif read_long(r):
        if field.unique:
            return AMBIGUOUS
        put_string(job, read_blob(r), False)
    else:
        return NO_TEXT
    return WRITTEN


cdef inline Outcome put_value(Job* job, const Field* field, Reader* r, bint matching) noexcept nogil:
    cdef Buffer* out = &job.out
    cdef int64_t branch = read_long(r)
    cdef Reader data
    cdef double real
    if branch == BRANCH_NULL:
        put(out, b"NULL", 4)
    elif branch == BRANCH_RAW:
        if field.codec in (INTEGER, BOOLEAN, BIT, TIME, JSON, BYTES):
            return CORRUPT
        if field.codec == DECIMAL:
            return NOT_FINITE
        return put_raw(job, field, r, matching)
    elif field.codec == INTEGER:
        put_integer(out, read_long(r))
    elif field.codec == BOOLEAN:
        put_byte(out, c'1' if read_byte(r) else c'0')
    elif field.codec == DECIMAL:
        put_decimal(out, r, field.scale)
    elif field.codec in (FLOAT, DOUBLE):
        real = read_real(r, field.codec == FLOAT)
        if not isfinite(real):
            return NOT_FINITE
        put_real(out, real)
    elif field.codec in (DATE, DATETIME, TIMESTAMP, TIME):
        put_byte(out, c"'")
        put_temporal(out, r, field.codec)
        put_byte(out, c"'")
    else:
        data = read_blob(r)
        if field.codec == BIT:
            if left(&data) > 8:
                fail(r)
            put_unsigned(out, read_big(&data, left(&data)), 1)
        elif field.codec == JSON and not field.as_text and not parser_keeps(data):
            put_json_expression(out, data)
        else:
            put_string(job, data, field.codec == BYTES)
    return WRITTEN


@cython.final
cdef class Template:
    cdef Layout layout
    cdef list columns
    cdef list glue
    cdef bytes separator
    cdef bint matching
    cdef Field* fields  # one more than there are columns: the last has only a lead, which ends the row
    cdef size_t count
    cdef size_t reach

    def __cinit__(self, Layout layout not None, columns, glue, str separator, *, as_text=(), bint matching=False):
        cdef bytes lead
        cdef Field* field
        self.layout = layout
        self.columns = [layout.table.column(column) for column in columns]
        self.glue = [piece.encode() for piece in glue]
        self.separator = separator.encode()
        self.matching = matching
        self.count = len(self.columns)
        if len(self.glue) != len(self.columns) + 1:
            raise ValueError("glue goes before each column and after the last")
        self.fields = <Field*>calloc(self.count + 1, sizeof(Field))
        if self.fields == NULL:
            raise MemoryError
        for i, lead in enumerate(self.glue):
            self.fields[i].lead, self.fields[i].lead_size = lead, len(lead)
        unique = unique_columns(layout.table)
        for i, column in enumerate(self.columns):
            field = &self.fields[i]
            field.position = layout.table.positions[column.id]
            field.codec = <Codec><int>codec_of(column.type)
            field.scale = column.type.scale
            field.as_text = column.id in as_text
            field.unique = column.id in unique
            self.reach = max(self.reach, field.position + 1)

    def __dealloc__(self):
        free(self.fields)

    def statements(
        self, Rows rows not None, str head, str tail, *,
        size_t max_bytes, size_t max_rows=SIZE_MAX, size_t large=SIZE_MAX,
    ):
        cdef bytes opening = head.encode(), closing = tail.encode()
        cdef const char* separator = self.separator
        cdef size_t separator_size = len(self.separator)
        cdef Outcome outcome
        cdef Job job = Job(Buffer(NULL, 0, 0, False), Buffer(NULL, 0, 0, False), NULL, 0, 0, 0, 0, 0)
        if rows.layout is not self.layout:
            raise ValueError("the rows are of another layout")
        try:
            job.cells = <Reader*>calloc(self.reach + 1, sizeof(Reader))
            if job.cells == NULL:
                raise MemoryError
            while job.row < rows.size:
                job.out.size = job.spills.size = job.enum_errors = 0
                put(&job.out, <const char*>opening, len(opening))
                with nogil:
                    outcome = self.fill(&job, rows, separator, separator_size, max_bytes, max_rows, large)
                put(&job.out, <const char*>closing, len(closing))
                yield self.finish(&job, outcome)
        finally:
            free(job.cells)
            release(&job.out)
            release(&job.spills)

    cdef Outcome fill(
        self, Job* job, Rows rows, const char* separator, size_t separator_size,
        size_t max_bytes, size_t max_rows, size_t large,
    ) noexcept nogil:
        cdef size_t written = 0
        cdef Outcome outcome
        cdef Row row
        while job.row < rows.size and not job.out.failed:
            row = rows.rows[job.row]
            if written:
                if written >= max_rows or job.out.size + row.size > max_bytes or row.size > large:
                    break
                put(&job.out, separator, separator_size)
            job.spill_above = large // (self.count + 1) if row.size > large else SIZE_MAX
            outcome = self.put_row(job, row)
            if outcome != WRITTEN:
                return outcome
            written += 1
            job.repeats += 1
            if self.matching or job.repeats >= row.count:
                job.row += 1
                job.repeats = 0
            if row.size > large:
                break
        return WRITTEN

    cdef Outcome put_row(self, Job* job, Row row) noexcept nogil:
        cdef const Field* field
        cdef Reader cell
        cdef Outcome outcome
        cdef size_t i
        if not split(row, self.layout.wires, self.reach, job.cells):
            return CORRUPT
        for i in range(self.count):
            field = &self.fields[i]
            job.field = i
            cell = job.cells[field.position]
            put(&job.out, field.lead, field.lead_size)
            outcome = put_value(job, field, &cell, self.matching)
            if cell.failed or outcome != WRITTEN:
                return CORRUPT if cell.failed else outcome
        put(&job.out, self.fields[self.count].lead, self.fields[self.count].lead_size)
        return WRITTEN

    cdef object finish(self, Job* job, Outcome outcome):
        cdef Spilled* spilled = <Spilled*>job.spills.data
        cdef size_t i
        if job.out.failed or job.spills.failed:
            raise MemoryError
        if outcome == CORRUPT:
            raise Corrupt()
        if outcome == AMBIGUOUS:
            raise ambiguous_key(self.columns[job.field])
        if outcome != WRITTEN:
            what = "an infinity or NaN" if outcome == NOT_FINITE else "bytes that are not text in its character set"
            what = "a date outside the years 1 to 9999" if outcome == FAR_DATE else what
            raise unstorable(self.columns[job.field], f"{what}, which this server cannot store")
        spills = []
        for i in range(job.spills.size // sizeof(Spilled)):
            data = PyBytes_FromStringAndSize(<const char*>spilled[i].data.at, left(&spilled[i].data))
            spills.append(Spill(f"@tailrace_{spilled[i].field}", self.columns[spilled[i].field], data, spilled[i].binary))
        return Statement(PyBytes_FromStringAndSize(<const char*>job.out.data, job.out.size), job.enum_errors, spills)

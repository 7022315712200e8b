"""Avro rows to PostgreSQL's text forms: COPY lines, or one array for each column.

Text is read by each column's own type, so it is safe for a table whose types are wider than ours. Binary COPY is not.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_byte, read_big, read_blob, read_byte, read_long, reader, release, reserve
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW
from tailrace_writers.kernel._spelling cimport (
    BIT, BOOLEAN, BYTES, DATE, DATETIME, DECIMAL, DOUBLE, ENUM, FLOAT, INTEGER, JSON, TEXT, TIME, TIMESTAMP, Codec,
    put_decimal, put_integer, put_real, put_temporal, put_text, read_real,
)
from tailrace_writers.kernel.fold cimport Layout, Row, Rows, split

from tailrace.errors import Corrupt, RefusedRow
from tailrace_writers.kernel.codecs import ambiguous_key, codec_of, unique_columns

cdef enum Outcome:
    WRITTEN, IS_NULL, CORRUPT, ZERO_DATE, HAS_NUL, NO_TEXT, AMBIGUOUS

cdef enum Nul:
    HOLD, STRIP, REPLACE

cdef struct Field:
    size_t position
    Codec codec
    int size
    int scale
    bint zero_is_null
    bint native  # from PostgreSQL, which reads back every value that it prints
    bint xml  # the server drops a first newline each time that it prints a value
    bint unique
    bint has_empty_label
    Nul nul

cdef struct Job:  # all that changes while rows are encoded, so that threads can share an encoder
    Buffer* outs  # one for COPY, else one for each field
    Reader* cells
    bint arrays
    size_t field
    size_t row
    int64_t repeats


cdef inline Outcome put_string(Buffer* out, Reader text, const Field* field, bint in_array) noexcept nogil:
    cdef size_t size = left(&text), i = 0
    cdef uint8_t* room = reserve(out, 3 * size)
    cdef uint8_t byte
    cdef bint escaped = False  # the byte before began one of JSON's escapes
    if room == NULL:
        return WRITTEN
    while i < size:
        byte = text.at[i]
        i += 1
        if byte == c'\\' and field.codec == JSON and not escaped:
            if size - i >= 5 and memcmp(text.at + i, b"u0000", 5) == 0:
                byte = 0
                i += 5
            else:
                escaped = True
        else:
            escaped = False
        if byte == 0:
            if field.nul == HOLD:
                return HAS_NUL
            if field.nul == REPLACE:
                room[0], room[1], room[2] = 0xEF, 0xBF, 0xBD
                room += 3
        elif byte == c'\\' or (byte == c'"' and in_array):
            room[0], room[1] = c'\\', byte
            room += 2
        elif byte <= c'\r' and not in_array and byte in b"\t\n\r":
            room[0], room[1] = c'\\', c't' if byte == c'\t' else c'n' if byte == c'\n' else c'r'
            room += 2
        else:
            room[0] = byte
            room += 1
    out.size = room - out.data
    return WRITTEN


cdef inline void put_hex(Buffer* out, Reader data) noexcept nogil:
    cdef const char* digits = "0123456789abcdef"
    cdef uint8_t* room
    cdef size_t i
    put_text(out, "\\\\x")
    room = reserve(out, 2 * left(&data))
    if room != NULL:
        for i in range(left(&data)):
            room[2 * i], room[2 * i + 1] = digits[data.at[i] >> 4], digits[data.at[i] & 15]
        out.size += 2 * left(&data)


cdef inline Outcome put_value(Buffer* out, const Field* field, Reader* r, bint in_array) noexcept nogil:
    cdef int64_t branch = read_long(r)
    cdef Reader data
    cdef uint64_t bits
    cdef int bit
    if branch == BRANCH_NULL:
        return IS_NULL
    if branch == BRANCH_RAW:
        if field.native and field.codec in (DATE, DATETIME, TIMESTAMP, DECIMAL):
            return put_string(out, read_blob(r), field, in_array)
        if field.codec in (DATE, DATETIME, TIMESTAMP):
            data = read_blob(r)
            if left(&data) in (8, 9) and not memcmp(data.at, <const char*>"-infinity" + 9 - left(&data), left(&data)):
                put(out, data.at, left(&data))  # a feed from PostgreSQL has these two
                return WRITTEN
            return IS_NULL if field.zero_is_null else ZERO_DATE
        if field.codec not in (TEXT, ENUM):
            return CORRUPT
        data = read_blob(r)
        if not read_long(r):
            return NO_TEXT if left(&data) else AMBIGUOUS if field.unique and field.has_empty_label else WRITTEN
        if field.unique and (left(&data) or field.has_empty_label):
            return AMBIGUOUS
    if field.codec == INTEGER:
        put_integer(out, read_long(r))
    elif field.codec in (TEXT, ENUM, JSON):
        data = read_blob(r)
        if field.xml and left(&data) and data.at[0] == c'\n':
            put_string(out, reader(data.at, 1), field, in_array)
        return put_string(out, data, field, in_array)
    elif field.codec == DECIMAL:
        put_decimal(out, r, field.scale)
    elif field.codec in (FLOAT, DOUBLE):
        put_real(out, read_real(r, field.codec == FLOAT))
    elif field.codec == BOOLEAN:
        put_byte(out, c't' if read_byte(r) else c'f')
    elif field.codec == BYTES:
        put_hex(out, read_blob(r))
    elif field.codec == BIT:
        data = read_blob(r)
        if left(&data) > 8 or field.size > 64:
            return CORRUPT
        bits = read_big(&data, left(&data))
        for bit in range(field.size - 1, -1, -1):
            put_byte(out, c'0' + (bits >> bit & 1))
    else:
        put_temporal(out, r, field.codec)
        if field.codec == TIMESTAMP:
            put_text(out, "+00")
    return WRITTEN


@cython.final
cdef class Encoder:
    cdef Layout layout
    cdef list columns
    cdef bint matching
    cdef Field* fields
    cdef size_t count
    cdef size_t reach

    def __cinit__(self, Layout layout not None, columns, *, zero_dates="hold", nul="hold", bint matching=False):
        cdef Field* field
        self.layout = layout
        self.columns = [layout.table.column(column) for column in columns]
        self.matching = matching
        self.count = len(self.columns)
        self.fields = <Field*>calloc(self.count + 1, sizeof(Field))
        if self.fields == NULL:
            raise MemoryError
        unique = unique_columns(layout.table)
        for i, column in enumerate(self.columns):
            field = &self.fields[i]
            field.position = layout.table.positions[column.id]
            field.codec = <Codec><int>codec_of(column.type)
            field.size = column.type.size if field.codec == BIT else 0
            field.scale, field.native = column.type.scale, bool(column.type.native)
            field.xml = column.type.native == "xml"
            in_key = column.id in layout.table.key  # where a NULL, or a shortened text, would merge rows
            field.unique, field.has_empty_label = column.id in unique, "" in column.type.labels
            field.zero_is_null = zero_dates == "null" and not in_key
            field.nul = REPLACE if nul == "replace" else STRIP if nul == "strip" and not in_key else HOLD
            self.reach = max(self.reach, field.position + 1)

    def __dealloc__(self):
        free(self.fields)

    def lines(self, Rows rows not None, size_t max_bytes):
        for _, (data,) in self.chunks(rows, max_bytes, False):
            yield data

    def arrays(self, Rows rows not None, size_t max_bytes):
        return self.chunks(rows, max_bytes, True)

    def chunks(self, Rows rows not None, size_t max_bytes, bint arrays):
        cdef size_t outputs = self.count if arrays else 1, first, i
        cdef Job job = Job(NULL, NULL, arrays, 0, 0, 0)
        cdef Outcome outcome
        if rows.layout is not self.layout:
            raise ValueError("the rows are of another layout")
        try:
            job.cells = <Reader*>calloc(self.reach + 1, sizeof(Reader))
            job.outs = <Buffer*>calloc(outputs + 1, sizeof(Buffer))
            if job.cells == NULL or job.outs == NULL:
                raise MemoryError
            while job.row < rows.size:
                first = job.row
                with nogil:
                    outcome = self.fill(&job, rows, max_bytes)
                if outcome != WRITTEN:
                    raise self.error(outcome, self.columns[job.field])
                chunk = []
                for i in range(outputs):
                    if arrays:
                        put_byte(&job.outs[i], c'}')
                    if job.outs[i].failed:
                        raise MemoryError
                    chunk.append(PyBytes_FromStringAndSize(<const char*>job.outs[i].data, job.outs[i].size))
                    release(&job.outs[i])
                yield range(first, job.row), chunk
        finally:
            for i in range(outputs if job.outs != NULL else 0):
                release(&job.outs[i])
            free(job.outs)
            free(job.cells)

    cdef Outcome fill(self, Job* job, Rows rows, size_t max_bytes) noexcept nogil:
        cdef size_t taken = 0
        cdef Outcome outcome
        cdef Row row
        while job.row < rows.size and (not taken or taken < max_bytes):
            row = rows.rows[job.row]
            outcome = self.put_row(job, row, not taken)
            if outcome != WRITTEN:
                return outcome
            taken += row.size + 1
            job.repeats += 1
            if job.arrays or job.repeats >= row.count:
                job.row += 1
                job.repeats = 0
        return WRITTEN

    cdef Outcome put_row(self, Job* job, Row row, bint first) noexcept nogil:
        cdef Buffer* out = job.outs
        cdef Reader cell
        cdef Outcome outcome
        cdef size_t i, start
        if not split(row, self.layout.wires, self.reach, job.cells):
            return CORRUPT
        for i in range(self.count):
            job.field = i
            if job.arrays:
                out = &job.outs[i]
                put_byte(out, c'{' if first else c',')
            start = out.size
            if job.arrays:
                put_byte(out, c'"')
            cell = job.cells[self.fields[i].position]
            outcome = put_value(out, &self.fields[i], &cell, job.arrays)
            if cell.failed or outcome == CORRUPT:
                return CORRUPT
            if outcome != WRITTEN:
                if outcome == AMBIGUOUS or (outcome != IS_NULL and not self.matching):
                    return outcome
                out.size = start
                put_text(out, "NULL" if job.arrays else "\\N")
            elif job.arrays:
                put_byte(out, c'"')
            if not job.arrays:
                put_byte(out, c'\t' if i + 1 < self.count else c'\n')
        return WRITTEN

    cdef object error(self, Outcome outcome, column):
        if outcome == CORRUPT:
            return Corrupt()
        if outcome == AMBIGUOUS:
            return ambiguous_key(column)
        in_key = column.id in self.layout.table.key
        remedy = "correct the value in the source, then run: tailrace recopy FILE TABLE --target TARGET"
        if outcome == ZERO_DATE:
            what, option = "a zero or impossible date", "" if in_key else "`zero_dates: null`"
        elif outcome == HAS_NUL:
            what, option = "a NUL character", "`nul: replace`" if in_key else "`nul: strip` or `nul: replace`"
        else:
            what, option = "bytes that are not text in its character set", ""
        if option:
            remedy = f"set {option} in the target's options, or {remedy}"
        return RefusedRow("target", f"column {column.name} holds {what}, which PostgreSQL cannot store", remedy)

"""The lines of COPY's text format, to events."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memchr

from tailrace._bytes cimport Buffer, Reader, left, put, put_byte, read_byte, reader, release, take, take_reader
from tailrace._envelope cimport BRANCH_NULL, OP_COPY
from tailrace_capture.kernel._buffers cimport rest_of
from tailrace_capture.kernel._records cimport (
    Envelope, Extent, Record, Records, Span, begin_record, cut_back, end_record, extent_of, next_record
)
from tailrace_capture.kernel.codec cimport Layout, TableCodec
from tailrace_capture.kernel.events cimport take_first
from tailrace_capture.sources.postgresql.kernel._values cimport is_word, put_printed

from tailrace.errors import Corrupt


cdef class CopyDecoder:
    cdef TableCodec codec
    cdef bytes source
    cdef Envelope envelope
    cdef Records records
    cdef Buffer unescaped
    cdef Span* spans
    cdef size_t last_start  # of the last record
    cdef readonly bytes last_key

    def __cinit__(self, TableCodec codec not None, int64_t copy, bytes source not None):
        self.codec = codec
        self.source = source
        self.envelope.op, self.envelope.copy, self.envelope.foreign_key_checks = OP_COPY, copy, True
        self.envelope.source = reader(<const char*>source, len(source))
        self.spans = <Span*>calloc(codec.layout.count + 1, sizeof(Span))
        if self.spans == NULL:
            raise MemoryError

    def __dealloc__(self):
        release(&self.records.bytes)
        release(&self.unescaped)
        free(self.spans)

    def feed(self, fetch, size_t most_bytes):
        cdef const uint8_t[::1] line
        cdef Py_ssize_t size = 1
        while size > 0 and self.records.bytes.size < most_bytes:
            size, data = fetch(1)
            if size > 0:
                line = data
                self.add(reader(&line[0], line.shape[0]))
        return size

    def take(self):
        cdef Record last
        cdef size_t at = self.last_start
        if self.records.count and next_record(&self.records, &at, &last):
            self.last_key = rest_of(last.key)
        return take_first(&self.records, extent_of(&self.records))

    cdef int add(self, Reader line) except -1:
        cdef const Layout* layout = &self.codec.layout
        cdef Extent extent = extent_of(&self.records)
        cdef Buffer* out = &self.records.bytes
        cdef const uint8_t* end
        cdef Reader field
        cdef bint fits = True
        cdef size_t i
        begin_record(&self.records, layout, &self.envelope)
        put(out, b"\0\0\0\2", 4)  # nothing absent, no before, an after
        for i in range(layout.count):
            end = <const uint8_t*>memchr(line.at, c'\t' if i + 1 < layout.count else c'\n', left(&line))
            if end == NULL:
                fits = False
                break
            field = take_reader(&line, end - line.at)
            take(&line, 1)
            self.spans[i].start = out.size
            if is_word(field, "\\N", 2):
                put_byte(out, BRANCH_NULL)
            else:
                fits &= put_printed(out, &layout.columns[i], self.unescape(field))
            self.spans[i].size = out.size - self.spans[i].start
        if out.failed or self.unescaped.failed:
            raise MemoryError
        if not fits or left(&line) or (layout.count and memchr(field.at, c'\t', left(&field)) != NULL):
            cut_back(&self.records, extent)
            name = self.codec.definition.table.name
            raise Corrupt("source", f"a query's reply does not fit the definition of {name}")
        end_record(&self.records, layout, extent.size, OP_COPY, out, self.spans, False)
        self.last_start = extent.size
        return 0

    cdef Reader unescape(self, Reader field) noexcept nogil:
        """The server escapes only the backslash and six control characters."""
        cdef const char* letters = "btnvfr"
        cdef const uint8_t* found = <const uint8_t*>memchr(field.at, c'\\', left(&field))
        cdef const char* letter
        cdef uint8_t byte
        if found == NULL:
            return field
        self.unescaped.size = 0
        while found != NULL:
            put(&self.unescaped, field.at, found - field.at)
            field.at = found + 1
            byte = read_byte(&field)
            letter = <const char*>memchr(letters, byte, 6)
            put_byte(&self.unescaped, byte if letter == NULL else 8 + (letter - letters))
            found = <const uint8_t*>memchr(field.at, c'\\', left(&field))
        put(&self.unescaped, field.at, left(&field))
        return field if field.failed else reader(self.unescaped.data, self.unescaped.size)

"""A query's reply, in the text protocol, to events."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from tailrace._bytes cimport (
    Buffer, Reader, fail, left, put, put_blob, put_byte, put_long, reader, release
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_VALUE
from tailrace_capture.kernel cimport codec as forms
from tailrace_capture.sources.mysql.kernel._moments cimport put_date, put_datetime, put_time
from tailrace_capture.sources.mysql.kernel._numbers cimport put_unsigned
from tailrace_capture.kernel._printed cimport (
    Moment, expect, put_floating, put_printed_decimal, read_clock, read_date, read_digits, skip_if,
)
from tailrace_capture.kernel._records cimport (
    Envelope, Extent, Record, Records, Span, begin_record, cut_back, end_record, extent_of, next_record
)
from tailrace_capture.kernel.charset cimport put_text
from tailrace_capture.kernel.codec cimport ColumnCodec, Layout, TableCodec, put_labels
from tailrace_capture.sources.mysql.kernel.doubles cimport read_printed_double
from tailrace_capture.kernel.events cimport take_first
from tailrace_capture.sources.mysql.kernel.jsonb cimport put_printed_json
from tailrace_capture.kernel._buffers cimport rest_of
from tailrace_capture.sources.mysql.kernel.packets cimport (
    FULL_PACKET, LONG_LOOP_BYTES, Packets, drop_packet, feed_packets, peek_packet, read_packed, read_packed_blob,
    server_error,
)

from tailrace.errors import Corrupt

cdef enum:  # first bytes
    SQL_NULL = 0xFB
    END = 0xFE
    ERROR = 0xFF

cdef enum Outcome:
    HUNGRY, ENDED, REFUSED, MISFIT


cdef class ResultDecoder:
    cdef TableCodec codec
    cdef bytes source
    cdef Envelope envelope
    cdef Packets packets
    cdef Records records
    cdef Span* spans
    cdef size_t preamble  # how many packets come before the rows
    cdef size_t seen  # how many of those have come
    cdef size_t last_start  # of the last record
    cdef readonly bytes last_key

    def __cinit__(self, TableCodec codec not None, int op, int64_t copy, bytes source not None, deprecate_eof=False):
        self.codec = codec
        self.source = source
        self.envelope.op, self.envelope.copy, self.envelope.foreign_key_checks = op, copy, True
        self.envelope.source = reader(<const char*>source, len(source))
        self.preamble = 1 + codec.layout.count + (not deprecate_eof)
        self.spans = <Span*>calloc(codec.layout.count + 1, sizeof(Span))
        if self.spans == NULL:
            raise MemoryError

    def __dealloc__(self):
        release(&self.packets.bytes)
        release(&self.records.bytes)
        free(self.spans)

    def feed(self, data):
        cdef const Layout* layout = &self.codec.layout
        cdef size_t count = self.records.count, at
        cdef Outcome outcome
        cdef Reader packet
        cdef Record last
        feed_packets(&self.packets, data)
        if len(data) < LONG_LOOP_BYTES:
            outcome = self.run(layout)
        else:
            with nogil:
                outcome = self.run(layout)
        if self.records.bytes.failed:
            raise MemoryError
        at = self.last_start
        if self.records.count != count and next_record(&self.records, &at, &last):
            self.last_key = rest_of(last.key)
        if outcome == REFUSED and peek_packet(&self.packets, &packet):
            raise server_error(packet)
        if outcome == MISFIT:
            name = self.codec.definition.table.name
            raise Corrupt("source", f"a query's reply does not fit the definition of {name}")
        return outcome == ENDED

    def take(self):
        return take_first(&self.records, extent_of(&self.records))

    @property
    def nbytes(self):
        return self.records.bytes.size

    cdef Outcome run(self, const Layout* layout) noexcept nogil:
        """The packet that stops it stays first, so that another call ends the same way."""
        cdef Reader packet
        while peek_packet(&self.packets, &packet):
            if not left(&packet):
                return MISFIT
            if packet.at[0] == ERROR:
                return REFUSED
            if self.seen < self.preamble:
                if not self.seen and read_packed(&packet) != layout.count:
                    return MISFIT
                self.seen += 1
            elif packet.at[0] == END and left(&packet) < FULL_PACKET:  # else it is the length of a huge value
                return ENDED
            elif not self.put_row(layout, packet):
                return MISFIT
            drop_packet(&self.packets)
        return HUNGRY

    cdef bint put_row(self, const Layout* layout, Reader row) noexcept nogil:
        cdef Extent extent = extent_of(&self.records)
        cdef Buffer* out = &self.records.bytes
        cdef size_t i
        begin_record(&self.records, layout, &self.envelope)
        put(out, b"\0\0\0\2", 4)  # nothing absent, no before, an after
        for i in range(layout.count):
            self.spans[i].start = out.size
            if skip_if(&row, SQL_NULL):
                put_byte(out, BRANCH_NULL)
            elif not put_printed(out, &layout.columns[i], read_packed_blob(&row)):
                fail(&row)
            self.spans[i].size = out.size - self.spans[i].start
        if row.failed or left(&row):
            cut_back(&self.records, extent)
            return False
        end_record(&self.records, layout, extent.size, self.envelope.op, out, self.spans, False)
        self.last_start = extent.size
        return True


cdef bint put_printed(Buffer* out, const ColumnCodec* column, Reader text) noexcept nogil:
    """One value as `select_list` has the server send it. False if the column can hold no such value."""
    cdef forms.Form form = column.form
    cdef Moment moment = Moment(0, 0, 0, 0, 0, 0, 0)
    cdef bint negative, fits = True
    cdef uint64_t number
    if form == forms.TEXT:
        put_text(out, column.encoding, text)
        return True
    if form in (forms.BYTES, forms.PADDED_BYTES, forms.BIT):
        put_long(out, BRANCH_VALUE)
        put_blob(out, text.at, left(&text))
        return True
    if form == forms.JSON:
        put_long(out, BRANCH_VALUE)
        put_printed_json(out, text)
        return True
    if form in (forms.SIGNED, forms.UNSIGNED, forms.YEAR):
        negative = skip_if(&text, c'-')
        number = read_digits(&text)
        fits = number <= 0x7FFFFFFFFFFFFFFFULL + negative
        put_long(out, BRANCH_VALUE)
        put_long(out, <int64_t>(-number if negative else number))
    elif form == forms.UNSIGNED_BIGINT:
        put_long(out, BRANCH_VALUE)
        put_unsigned(out, read_digits(&text))
    elif form == forms.DECIMAL:
        put_long(out, BRANCH_VALUE)
        put_printed_decimal(out, &text, column.scale)
    elif form in (forms.FLOAT, forms.DOUBLE):
        put_long(out, BRANCH_VALUE)
        put_floating(out, read_printed_double(&text), form == forms.FLOAT)
    elif form in (forms.ENUM, forms.SET):
        fits = put_labels(out, column, read_digits(&text))
    elif form == forms.DATE:
        read_date(&text, &moment)
        fits = put_date(out, moment)
    elif form in (forms.DATETIME, forms.TIMESTAMP):
        read_date(&text, &moment)
        expect(&text, c' ')
        read_clock(&text, &moment)
        fits = put_datetime(out, moment, column.scale)
    elif form == forms.TIME:
        negative = skip_if(&text, c'-')
        read_clock(&text, &moment)
        fits = put_time(out, moment, negative)
    else:
        return False
    return fits and not text.failed and not left(&text)

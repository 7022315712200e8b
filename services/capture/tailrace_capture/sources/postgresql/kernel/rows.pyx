"""One insert, update or delete of pgoutput, to events."""

from libc.stdlib cimport calloc, free
from libc.string cimport memset

from tailrace._bytes cimport left, put_byte, read_big, read_byte, take_reader
from tailrace._envelope cimport BRANCH_NULL, OP_DELETE, OP_INSERT, OP_UPDATE
from tailrace_capture.kernel._records cimport begin_record, changes_key, end_record, has_key, put_absent, put_row
from tailrace_capture.kernel.codec cimport Layout
from tailrace_capture.sources.postgresql.kernel._values cimport put_printed


cdef class Binding:
    def __cinit__(self, TableCodec codec not None, places, identity, required):
        cdef size_t i, place
        cdef const Layout* layout = &codec.layout
        self.codec, self.count = codec, len(places)
        self.fields = <Field*>calloc(self.count + 1, sizeof(Field))
        self.spans = <Span*>calloc(2 * layout.count + 1, sizeof(Span))
        if self.fields == NULL or self.spans == NULL:
            raise MemoryError
        for i, place in enumerate(places):
            if place >= layout.count:
                raise ValueError(f"{codec.definition.table.name} has no column at {place}")
            self.fields[i] = Field(place, place in identity, place in required)
        self.has_key = layout.key_count and all([layout.key[i] in identity for i in range(layout.key_count)])

    def __dealloc__(self):
        free(self.fields)
        free(self.spans)

    cdef Verdict put_change(self, Records* records, Envelope envelope, Reader body, Buffer* values) noexcept:
        """`body` follows the relation's OID. Unless the change is SOUND, nothing is added."""
        cdef const Layout* layout = &self.codec.layout
        cdef Span* before = self.spans
        cdef Span* after = self.spans + layout.count
        cdef uint8_t kind = read_byte(&body)
        cdef bint has_old = envelope.op != OP_INSERT and (kind == c'K' or kind == c'O')
        cdef Verdict verdict = SOUND
        cdef size_t i
        values.size = 0
        memset(self.spans, 0, 2 * layout.count * sizeof(Span))
        if has_old:
            verdict = self.read_tuple(&body, values, before, kind == c'K')
        if envelope.op == OP_DELETE:
            after = NULL
        elif verdict == SOUND:
            kind = read_byte(&body) if has_old else kind
            verdict = self.read_tuple(&body, values, after, False) if kind == c'N' else BROKEN
        records.bytes.failed |= values.failed
        if verdict != SOUND or values.failed:
            return verdict
        if left(&body) or (after == NULL and not has_old):
            return BROKEN
        for i in range(layout.count if after != NULL else 0):
            if not after[i].size:  # it is unchanged, and the old row may have it
                after[i] = before[i]
        if envelope.op == OP_INSERT or (not has_old and self.has_key):  # without an old row, the identity is unchanged
            before = NULL
        elif envelope.op == OP_UPDATE and changes_key(&self.codec.layout, values, before, after):
            envelope.op, envelope.link = OP_DELETE, 1
            write(records, layout, &envelope, values, before, NULL)
            envelope.op, envelope.link = OP_INSERT, -1
        write(records, layout, &envelope, values, before, after)
        return SOUND

    cdef Verdict read_tuple(self, Reader* body, Buffer* values, Span* row, bint only_identity) noexcept:
        cdef const Field* field
        cdef size_t i, start
        cdef uint8_t kind
        if read_big(body, 2) != self.count:
            return BROKEN if body.failed else MISFIT
        for i in range(self.count):
            field, start, kind = &self.fields[i], values.size, read_byte(body)
            if kind == c't':
                if not put_printed(values, &self.codec.layout.columns[field.place], take_reader(body, read_big(body, 4))):
                    return BROKEN if body.failed else MISFIT
            elif kind == c'n' and (field.identifies or not only_identity):
                if field.required:
                    self.culprit = field.place
                    return NULL_IN_REQUIRED
                put_byte(values, BRANCH_NULL)
            elif kind != c'n' and kind != c'u':
                return BROKEN
            row[field.place] = Span(start, values.size - start)
        return SOUND


cdef void write(
    Records* records, const Layout* layout, const Envelope* envelope, const Buffer* values, const Span* before,
    const Span* after,
) noexcept:
    """An old row needs only its key, so it is flagged only if it lacks that."""
    cdef size_t start = begin_record(records, layout, envelope)
    cdef const Span* keyed = before if after == NULL else after
    cdef bint flagged = put_absent(&records.bytes, layout.count, before)
    flagged &= not (layout.key_count and has_key(layout, before))
    flagged |= put_absent(&records.bytes, layout.count, after)
    put_row(&records.bytes, layout.count, values, before)
    put_row(&records.bytes, layout.count, values, after)
    end_record(records, layout, start, envelope.op, values, keyed if has_key(layout, keyed) else NULL, flagged)

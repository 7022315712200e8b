"""Applies the top-level rules to events before they are published."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from tailrace._bytes cimport Buffer, Reader, left, read_blob, read_byte, read_long, reader, reserve, take
from tailrace._envelope cimport BRANCH_NULL, OP_CASCADE, OP_DELETE, OP_INSERT, OP_UPDATE, Details, read_details
from tailrace.shaping.rows cimport PASSES, UNDECIDABLE, VANISHES, Event, Fate, RowShaper, Workspace
from tailrace.shaping.rows cimport close_workspace, unlink
from tailrace_capture.kernel._records cimport (
    Envelope, Header, Record, Records, Span, changes_key, next_record, put_record, write_record
)
from tailrace_capture.kernel.codec cimport Layout, TableCodec
from tailrace_capture.kernel.events cimport Events


@cython.final
cdef class EventShaper:
    cdef public size_t null_keys, undecided
    cdef RowShaper rows
    cdef TableCodec published
    cdef int64_t version

    def __cinit__(self, shape, TableCodec source not None, TableCodec published not None):
        self.rows = <RowShaper?>shape.kernel
        self.published = published
        self.version = source.definition.version
        if source.layout.count != self.rows.count or published.layout.count != self.rows.width:
            raise ValueError(f"the codecs of {shape.source.name} are not those of its shape")

    cdef void shape(self, Records* out, Reader body, Workspace* work) noexcept nogil:
        cdef const Layout* layout = &self.published.layout
        cdef Span* before = <Span*>reserve(&work.event, 2 * layout.count * sizeof(Span))
        cdef Span* after
        cdef Envelope envelope
        cdef Details details
        cdef Event event
        cdef Fate fate
        read_long(&body)  # table_id
        work.scratch.corrupt |= read_long(&body) != self.version
        event.op = read_long(&body)
        envelope.copy = read_long(&body)
        envelope.source = source_of(body)
        details = read_details(&body)
        if before == NULL or not self.rows.read_images(&body, &details, &event, work):
            return
        fate = self.rows.judge(&event, work)
        self.undecided += fate == UNDECIDABLE
        if fate == PASSES:
            work.images.size = 0
            after = self.gather(event.after, before + layout.count, work)
            before = self.gather(event.before, before, work)
            if event.op != OP_CASCADE and has_null_key(layout, &work.images, before):  # so it was never published
                before, event.link = NULL, 0
                event.op = OP_INSERT if event.op == OP_UPDATE else event.op
            if event.op != OP_CASCADE and has_null_key(layout, &work.images, after):
                self.null_keys += 1
                fate = VANISHES
            if work.images.failed or (before == NULL and after == NULL):
                fate = VANISHES
        unlink(&out.bytes, work, details.link, fate)
        if fate == PASSES:
            envelope.op, envelope.link, envelope.foreign_key_checks = event.op, event.link, details.foreign_key_checks
            write(out, layout, envelope, before, after, work)
        if fate == PASSES and work.scratch.unfit:  # only in verify, where a row that comes twice equals no target's
            write(out, layout, envelope, before, after, work)
        work.scratch.unfit = 0

    cdef Span* gather(self, const Reader* row, Span* spans, Workspace* work) noexcept nogil:
        cdef size_t start, i
        if row == NULL:
            return NULL
        for i in range(self.rows.width):
            start = work.images.size
            self.rows.put_value(&work.images, i, row, &work.scratch)
            spans[i] = Span(start, work.images.size - start)
        return spans


def shape_events(Events events not None, shapers):
    cdef Events shaped = Events()
    cdef EventShaper shaper = None
    cdef dict chosen = {id: <EventShaper?>shapers[id] for id in events.tables() if id in shapers}
    cdef Record record
    cdef size_t at = 0
    cdef int64_t table_id
    cdef Workspace work
    cdef bint more = next_record(&events.records, &at, &record), ours
    memset(&work, 0, sizeof(work))
    try:
        while more:  # once for each stretch of one table's events
            table_id = record.header.table_id
            shaper = chosen.get(table_id)
            ours = shaper is not None
            work.link_at = 0
            while more and record.header.table_id == table_id:
                if ours:
                    shaper.shape(&shaped.records, record.body, &work)
                else:
                    put_record(&shaped.records, &record)
                more = next_record(&events.records, &at, &record)
    finally:
        close_workspace(&work)
    if shaped.records.bytes.failed:
        raise MemoryError
    return shaped


cdef Reader source_of(Reader r) noexcept nogil:
    """From the link onwards."""
    cdef Reader source
    read_long(&r)
    read_byte(&r)  # foreign_key_checks
    read_blob(&r)  # table
    source = r
    read_blob(&r)
    read_long(&r)
    read_blob(&r)
    read_long(&r)
    source.end = r.at
    return source


cdef bint has_null_key(const Layout* layout, const Buffer* values, const Span* row) noexcept nogil:
    cdef size_t i
    for i in range(0 if row == NULL else layout.key_count):
        if row[layout.key[i]].size and values.data[row[layout.key[i]].start] == BRANCH_NULL:
            return True
    return False


cdef void write(
    Records* out, const Layout* layout, Envelope envelope, const Span* before, const Span* after, Workspace* work
) noexcept nogil:
    cdef const Span* keyed = before if after == NULL else after
    cdef size_t start = out.bytes.size
    cdef Reader link
    if envelope.op == OP_UPDATE and changes_key(layout, &work.images, before, after):
        envelope.op, envelope.link = OP_DELETE, 1
        write_record(out, layout, &envelope, &work.images, before, NULL, before)
        envelope.op, envelope.link = OP_INSERT, -1
    elif envelope.op == OP_CASCADE:
        keyed = NULL
    write_record(out, layout, &envelope, &work.images, before, after, keyed)
    if envelope.link == 1 and not out.bytes.failed:
        link = reader(out.bytes.data, out.bytes.size)
        take(&link, start + sizeof(Header) + left(&layout.identity))
        read_long(&link)  # op
        read_long(&link)  # copy
        work.link_at = link.at - out.bytes.data

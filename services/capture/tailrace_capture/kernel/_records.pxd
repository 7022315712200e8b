"""How events wait in memory: each is a `Header`, its Avro from `table_id` onwards, then its key."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tailrace._bytes cimport Buffer, Reader, left, put, put_byte, put_long, reader, reserve, take, take_reader
from tailrace._envelope cimport BRANCH_NULL, BRANCH_VALUE, OP_DELETE
from tailrace_capture.kernel.codec cimport Layout


cdef packed struct Header:
    int64_t table_id
    uint64_t body_size
    uint32_t key_size
    uint32_t key_schema_id
    uint32_t value_schema_id
    uint8_t op
    uint8_t flagged


cdef struct Records:
    Buffer bytes
    size_t count
    size_t flagged


cdef struct Extent:  # of the first so many records
    size_t size
    size_t count
    size_t flagged


cdef struct Record:
    Header header
    Reader body
    Reader key
    Reader whole


cdef struct Envelope:  # what an event says besides its table and its rows
    int op
    int link
    int64_t copy
    bint foreign_key_checks
    Reader source


cdef struct Span:  # a column's Avro within a buffer; empty where the column is absent
    size_t start
    size_t size


cdef inline Extent extent_of(const Records* records) noexcept nogil:
    return Extent(records.bytes.size, records.count, records.flagged)


cdef inline void cut_back(Records* records, Extent extent) noexcept nogil:
    records.bytes.size = extent.size
    records.count = extent.count
    records.flagged = extent.flagged


cdef inline bint next_record(const Records* records, size_t* at, Record* record) noexcept nogil:
    """Read the record at `at` and step over it. False if no whole one is there."""
    cdef Reader r = reader(records.bytes.data, records.bytes.size)
    cdef const uint8_t* start
    take(&r, at[0])
    start = take(&r, sizeof(Header))
    if start == NULL:
        return False
    memcpy(&record.header, start, sizeof(Header))
    record.body = take_reader(&r, record.header.body_size)
    record.key = take_reader(&r, record.header.key_size)
    if r.failed:
        return False
    record.whole = reader(start, r.at - start)
    at[0] += r.at - start
    return True


cdef inline void put_record(Records* records, const Record* record) noexcept nogil:
    put(&records.bytes, record.whole.at, left(&record.whole))
    records.count += 1
    records.flagged += record.header.flagged


cdef inline size_t begin_record(Records* records, const Layout* layout, const Envelope* envelope) noexcept nogil:
    """Write up to `absent_before`, and return where the record starts."""
    cdef Buffer* out = &records.bytes
    cdef size_t start = out.size
    if reserve(out, sizeof(Header)) != NULL:
        out.size += sizeof(Header)
    put(out, layout.identity.at, left(&layout.identity))
    put_long(out, envelope.op)
    put_long(out, envelope.copy)
    put_long(out, envelope.link)
    put_byte(out, envelope.foreign_key_checks)
    put(out, layout.name.at, left(&layout.name))
    put(out, envelope.source.at, left(&envelope.source))
    put_byte(out, BRANCH_NULL)  # problem
    return start


cdef inline void end_record(
    Records* records, const Layout* layout, size_t start, int op, const Buffer* values, const Span* keyed, bint flagged
) noexcept nogil:
    """`keyed` is the row in `values` that gives the key, or NULL. `values` may be the records' own buffer."""
    cdef Buffer* out = &records.bytes
    cdef size_t key_start = out.size, i
    cdef Span span
    cdef Header header
    if keyed != NULL:
        for i in range(layout.key_count):
            span = keyed[layout.key[i]]
            if reserve(out, span.size) != NULL:  # first, since it can move the values
                put(out, values.data + span.start, span.size)
    if out.failed:
        return
    header = Header(
        layout.table_id, key_start - start - sizeof(Header), out.size - key_start,
        layout.key_schema_id, layout.value_schema_id, op, flagged,
    )
    memcpy(out.data + start, &header, sizeof(Header))
    records.count += 1
    records.flagged += flagged


cdef inline bint may_differ(const Buffer* values, Span one, Span other) noexcept nogil:
    if one.size != other.size or not one.size:
        return True
    return memcmp(values.data + one.start, values.data + other.start, one.size) != 0


cdef inline bint has_key(const Layout* layout, const Span* row) noexcept nogil:
    cdef size_t i
    if row == NULL:
        return False
    for i in range(layout.key_count):
        if not row[layout.key[i]].size:
            return False
    return True


cdef inline bint changes_key(
    const Layout* layout, const Buffer* values, const Span* before, const Span* after
) noexcept nogil:
    cdef size_t i
    if has_key(layout, before) and has_key(layout, after):
        for i in range(layout.key_count):
            if may_differ(values, before[layout.key[i]], after[layout.key[i]]):
                return True
    return False


cdef inline bint can_cascade(
    const Layout* layout, const Envelope* envelope, const Buffer* values, const Span* before, const Span* after
) noexcept nogil:
    cdef size_t i
    if not layout.referenced or before == NULL:
        return False
    if after == NULL:
        return envelope.op == OP_DELETE and not envelope.link
    for i in range(layout.count):
        if layout.columns[i].referenced and may_differ(values, before[i], after[i]):
            return True
    return False


cdef inline bint put_absent(Buffer* out, size_t count, const Span* row) noexcept nogil:
    """The bitmap of a row's absent columns. True if it has any."""
    cdef size_t size = (count + 7) // 8, first = 0, i
    cdef uint8_t* bits
    while row != NULL and first < count and row[first].size:
        first += 1
    if row == NULL or first == count:
        put_long(out, 0)
        return False
    put_long(out, size)
    bits = reserve(out, size)
    if bits != NULL:
        memset(bits, 0, size)
        for i in range(first, count):
            bits[i >> 3] |= (row[i].size == 0) << (i & 7)
        out.size += size
    return True


cdef inline void put_row(Buffer* out, size_t count, const Buffer* values, const Span* row) noexcept nogil:
    cdef size_t i
    put_long(out, BRANCH_NULL if row == NULL else BRANCH_VALUE)
    for i in range(0 if row == NULL else count):
        if row[i].size:
            put(out, values.data + row[i].start, row[i].size)
        else:
            put_byte(out, BRANCH_NULL)


cdef inline void write_record(
    Records* records, const Layout* layout, const Envelope* envelope,
    const Buffer* values, const Span* before, const Span* after, const Span* keyed,
) noexcept nogil:
    """A whole record, from rows that lie in another buffer."""
    cdef size_t start = begin_record(records, layout, envelope)
    cdef bint flagged = can_cascade(layout, envelope, values, before, after)
    flagged |= put_absent(&records.bytes, layout.count, before)
    flagged |= put_absent(&records.bytes, layout.count, after)
    put_row(&records.bytes, layout.count, values, before)
    put_row(&records.bytes, layout.count, values, after)
    end_record(records, layout, start, envelope.op, values, keyed if has_key(layout, keyed) else NULL, flagged)

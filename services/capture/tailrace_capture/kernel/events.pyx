"""Runs of encoded events, and the few things that capture does to them."""

from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_blob, put_long, read_blob, read_byte, read_long, reader, release, reserve
)
from tailrace._envelope cimport BRANCH_VALUE, OP_CASCADE, OP_DELETE, OP_UNREADABLE, skip_value
from tailrace_capture.kernel._records cimport (
    Envelope, Record, Span, cut_back, extent_of, next_record, put_record, write_record
)
from tailrace_capture.kernel.codec cimport Layout, TableCodec, take_bytes
from tailrace_capture.kernel.messages cimport produce_records
from tailrace_capture.kernel._buffers cimport discard, rest_of

from dataclasses import dataclass, field

from tailrace.errors import Corrupt

Row = list[bytes | None]


@dataclass(slots=True)
class Change:
    table_id: int
    op: int
    before: Row | None = field(repr=False)
    after: Row | None = field(repr=False)
    source: bytes
    link: int = 0
    foreign_key_checks: bool = True


def encode_source(str transaction not None, int64_t commit_time, str log not None, int64_t offset):
    cdef bytes transaction_text = transaction.encode(), log_text = log.encode()
    cdef Buffer out = Buffer(NULL, 0, 0, False)
    put_blob(&out, <const char*>transaction_text, len(transaction_text))
    put_long(&out, commit_time)
    put_blob(&out, <const char*>log_text, len(log_text))
    put_long(&out, offset)
    return take_bytes(&out)


cdef class Events:
    def __dealloc__(self):
        release(&self.records.bytes)

    def __len__(self):
        return self.records.count

    @property
    def nbytes(self):
        return self.records.bytes.size

    @property
    def flagged(self):
        return self.records.flagged != 0

    @property
    def copied(self):
        cdef Record record
        cdef size_t at = 0
        cdef Reader body
        if not next_record(&self.records, &at, &record):
            return False
        body = record.body
        for _ in range(3):  # table_id, version and op
            read_long(&body)
        return read_long(&body) != 0

    def append(self, TableCodec codec not None, change, int64_t copy=0):
        cdef const Layout* layout = &codec.layout
        cdef bytes source = change.source
        cdef Envelope envelope
        cdef Buffer values = Buffer(NULL, 0, 0, False)
        cdef Span* spans = <Span*>calloc(2 * layout.count + 1, sizeof(Span))
        cdef Span* before = NULL
        cdef Span* after = NULL
        if spans == NULL:
            raise MemoryError
        try:
            envelope.op, envelope.link, envelope.copy = change.op, change.link, copy
            envelope.foreign_key_checks = change.foreign_key_checks
            envelope.source = reader(<const char*>source, len(source))
            if change.before is not None:
                before = gather(codec, change.before, &values, spans)
            if change.after is not None:
                after = gather(codec, change.after, &values, spans + layout.count)
            write_record(
                &self.records, layout, &envelope, &values, before, after,
                NULL if envelope.op == OP_CASCADE else before if envelope.op == OP_DELETE else after,
            )
        finally:
            free(spans)
            release(&values)
        checked(self)

    def extend(self, Events other not None):
        if reserve(&self.records.bytes, other.records.bytes.size) == NULL:  # first, for `other` may be this one
            raise MemoryError
        put(&self.records.bytes, other.records.bytes.data, other.records.bytes.size)
        self.records.count += other.records.count
        self.records.flagged += other.records.flagged

    def tables(self):
        cdef Record record
        cdef size_t at = 0
        cdef int64_t last = 0
        cdef set found = set()
        while next_record(&self.records, &at, &record):
            if not found or record.header.table_id != last:
                last = record.header.table_id
                found.add(last)
        return found

    def keys(self, int64_t table_id):
        cdef Record record
        cdef size_t at = 0
        cdef list found = []
        while next_record(&self.records, &at, &record):
            if record.header.table_id == table_id and record.header.op != OP_CASCADE:
                found.append(rest_of(record.key))
        return found

    def remove(self, table_ids):
        cdef Events removed = Events(), kept = Events()
        cdef Record record
        cdef size_t at = 0
        cdef set chosen = self.tables().intersection(table_ids)
        if not chosen:
            return removed
        while next_record(&self.records, &at, &record):
            put_record(&removed.records if record.header.table_id in chosen else &kept.records, &record)
        checked(removed)
        checked(kept)
        self.records, kept.records = kept.records, self.records
        return removed

    def without(self, keys):
        cdef Events kept = Events()
        cdef Record record
        cdef size_t at = 0
        if isinstance(keys, (list, tuple)):
            keys = set(keys)
        cdef bint any_keys = len(keys) != 0
        while next_record(&self.records, &at, &record):
            if not any_keys or rest_of(record.key) not in keys:
                put_record(&kept.records, &record)
        return checked(kept)

    def changes(self, codecs):
        cdef Record record
        cdef size_t at = 0
        cdef int64_t copy = 0
        cdef list found = []
        while next_record(&self.records, &at, &record):
            found.append(take_apart(codecs[record.header.table_id], record.body, &copy))
        return found

    def rewrite(self, codecs, table_ids, change):
        cdef Events rewritten = Events()
        cdef Record record
        cdef size_t at = 0
        cdef int64_t copy = 0
        cdef set chosen = set(table_ids)
        while next_record(&self.records, &at, &record):
            if record.header.flagged or (chosen and record.header.table_id in chosen):
                for made in change(take_apart(codecs[record.header.table_id], record.body, &copy)):
                    rewritten.append(codecs[made.table_id], made, copy)
            else:
                put_record(&rewritten.records, &record)
        return checked(rewritten)

    def spoilt(self, str cause not None, bytes message not None):
        cdef Events events = Events()
        cdef Buffer* out = &events.records.bytes
        cdef bytes said = cause.encode()
        cdef Record record
        cdef Reader r
        cdef const uint8_t* start
        cdef size_t at = 0, begin
        while next_record(&self.records, &at, &record):
            r, begin = record.body, out.size
            read_long(&r)  # table_id
            read_long(&r)  # version
            put(out, record.whole.at, r.at - record.whole.at)
            read_long(&r)  # op
            start = r.at
            read_long(&r)  # copy
            if read_long(&r) == 1:  # the delete of a key change holds no new value
                out.size = begin
                put_record(&events.records, &record)
                continue
            read_byte(&r)  # foreign_key_checks
            read_blob(&r)  # table
            for _ in range(2):  # source
                read_blob(&r)
                read_long(&r)
            put_long(out, OP_UNREADABLE)
            put(out, start, r.at - start)
            read_long(&r)  # problem, which is null
            put_long(out, BRANCH_VALUE)
            put_blob(out, <const char*>said, len(said))
            put_blob(out, <const char*>message, len(message))
            put(out, r.at, left(&r))
            record.header.op, record.header.body_size = OP_UNREADABLE, out.size - begin - sizeof(record.header)
            put(out, record.key.at, left(&record.key))
            memcpy(checked(events).records.bytes.data + begin, &record.header, sizeof(record.header))
            events.records.count += 1
            events.records.flagged += record.header.flagged
        return checked(events)

    def dump(self):
        return rest_of(reader(self.records.bytes.data, self.records.bytes.size))

    @staticmethod
    def load(bytes dumped not None):
        cdef Events events = Events()
        cdef Record record
        cdef size_t at = 0
        put(&events.records.bytes, <const char*>dumped, len(dumped))
        checked(events)
        while next_record(&events.records, &at, &record):
            events.records.count += 1
            events.records.flagged += record.header.flagged
        if at != events.records.bytes.size:
            raise Corrupt(cause="spooled events are truncated", remedy="check the disk that holds temporary files")
        return events

    def produce(self, produce, int64_t first_seq, topics, on_delivery, on_full, fragment_schema_id, bundle_schema_id=None):
        return produce_records(
            &self.records, produce, first_seq, topics, on_delivery, on_full, fragment_schema_id, bundle_schema_id
        )


cdef Events checked(Events events):
    if events.records.bytes.failed:
        raise MemoryError
    return events


cdef Events take_first(Records* records, Extent extent):
    """Take the records within `extent` out. Of the two parts, the smaller is the one copied."""
    cdef Events first = Events()
    cdef Extent whole = extent_of(records)
    if extent.size > whole.size - extent.size:
        put(&first.records.bytes, records.bytes.data + extent.size, whole.size - extent.size)
        checked(first)
        first.records.bytes, records.bytes = records.bytes, first.records.bytes
    elif extent.size:
        put(&first.records.bytes, records.bytes.data, extent.size)
        checked(first)
        discard(&records.bytes, extent.size)
    cut_back(&first.records, extent)
    cut_back(records, Extent(whole.size - extent.size, whole.count - extent.count, whole.flagged - extent.flagged))
    return first


cdef Events take_after(Records* records, Extent extent):
    """Take the records beyond `extent` out."""
    cdef Events taken = take_first(records, extent)
    taken.records, records[0] = records[0], taken.records
    return taken


cdef Span* gather(TableCodec codec, object row, Buffer* values, Span* spans) except NULL:
    """Copy a row's values, checking them: whatever is appended can be read again."""
    cdef bytes value
    cdef Reader r
    cdef size_t i
    if <size_t>len(row) != codec.layout.count:
        raise ValueError(f"{codec.definition.table.name} has {codec.layout.count} columns, not {len(row)}")
    for i in range(codec.layout.count):
        value = row[i]
        if value is None:
            continue
        r = reader(<const char*>value, len(value))
        skip_value(&r, codec.layout.columns[i].wire)
        if r.failed or left(&r):
            raise Corrupt(cause=f"a value does not fit column {i + 1} of {codec.definition.table.name}")
        spans[i] = Span(values.size, len(value))
        put(values, <const char*>value, len(value))
    if values.failed:
        raise MemoryError
    return spans


cdef object take_apart(object table_codec, Reader body, int64_t* copy):
    cdef TableCodec codec = <TableCodec?>table_codec
    cdef Reader source, absent_before, absent_after
    table_id = read_long(&body)
    version = read_long(&body)
    op = read_long(&body)
    copy[0] = read_long(&body)
    link = read_long(&body)
    foreign_key_checks = read_byte(&body) != 0
    read_blob(&body)  # table
    source = body
    read_blob(&body)
    read_long(&body)
    read_blob(&body)
    read_long(&body)
    source.end = body.at
    read_long(&body)  # problem, which is null
    absent_before = read_blob(&body)
    absent_after = read_blob(&body)
    before = read_row(&codec.layout, &body, absent_before)
    after = read_row(&codec.layout, &body, absent_after)
    definition = codec.definition
    if body.failed or left(&body) or version != definition.version:
        raise Corrupt(cause=f"an event of version {version} does not fit {definition.table.name} {definition.version}")
    return Change(table_id, op, before, after, rest_of(source), link, foreign_key_checks)


cdef list read_row(const Layout* layout, Reader* r, Reader absent):
    cdef const uint8_t* start
    cdef uint8_t bits = 0
    cdef size_t i
    cdef list row = []
    if not read_long(r):
        return None
    for i in range(layout.count):
        if i % 8 == 0:
            bits = read_byte(&absent)  # zero, once an empty bitmap has run out
        start = r.at
        skip_value(r, layout.columns[i].wire)
        row.append(None if bits >> i % 8 & 1 else rest_of(reader(start, r.at - start)))
    return row

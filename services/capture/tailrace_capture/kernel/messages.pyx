"""Events to Kafka messages: keys, partitions, seqs, fragments and bundles."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_long, read_blob, read_byte, read_little, read_long, reader, release,
    take_reader,
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_VALUE, OP_BUNDLE, OP_COPY, OP_FRAGMENT
from tailrace_capture.kernel._records cimport Record, next_record

from tailrace.wire.events import MAX_KEY_BYTES, MAX_MESSAGE_BYTES

cdef size_t KEY_LIMIT = MAX_KEY_BYTES
cdef size_t MESSAGE_LIMIT = MAX_MESSAGE_BYTES
cdef size_t PIECE_BYTES = MAX_MESSAGE_BYTES - 100  # the rest is room for a fragment's own fields
cdef size_t BUNDLE_BYTES = 128 << 10  # a bundle ends once it has this much, and takes no event that is larger


cdef struct Copy:
    int64_t id  # 0 for an event that no bundle takes
    int64_t table_id
    int64_t version


cdef Copy copy_of(const Record* record) noexcept nogil:
    cdef Reader body = record.body
    cdef Copy copy
    copy.table_id = read_long(&body)
    copy.version = read_long(&body)
    copy.id = read_long(&body) if read_long(&body) == OP_COPY and left(&record.whole) <= BUNDLE_BYTES else 0
    return copy


@cython.final
@cython.no_gc
cdef class Partition:
    cdef object topic
    cdef object number
    cdef size_t events_left
    cdef size_t messages


@cython.final
cdef class Sender:
    cdef object produce
    cdef object on_delivery
    cdef object on_full
    cdef uint32_t fragment_schema_id, bundle_schema_id
    cdef Buffer scratch, bundled

    def __dealloc__(self):
        release(&self.scratch)
        release(&self.bundled)

    cdef bytes key_of(self, const Record* record):
        return self.finish(self.begin_key(record))

    cdef Reader begin_key(self, const Record* record) noexcept:
        """Leave the start of the Kafka key in `scratch`, and return the rest."""
        cdef Reader body = record.body, name
        cdef bint keyed = 0 < left(&record.key) <= KEY_LIMIT
        cdef int _
        for _ in range(5):  # table_id, version, op, copy and link
            read_long(&body)
        read_byte(&body)
        name = body
        read_blob(&body)
        self.begin(record.header.key_schema_id)
        put(&self.scratch, name.at, body.at - name.at)
        put_long(&self.scratch, BRANCH_VALUE if keyed else BRANCH_NULL)
        return reader(record.key.at, left(&record.key) if keyed else 0)

    cdef bytes bundle(self, const Records* records, size_t* at, Record* record, int64_t* seq):
        """Bundle `record` and the rows of its copy that follow it. `at` and `seq` are left just after them."""
        cdef Copy copy = copy_of(record), following = copy
        cdef int64_t first_seq = seq[0]
        cdef size_t ahead = at[0]
        cdef Reader key
        self.bundled.size = 0
        while following.id == copy.id and following.version == copy.version and self.bundled.size < BUNDLE_BYTES:
            at[0] = ahead
            key = self.begin_key(record)
            self.add_to_bundle(key)
            self.begin(record.header.value_schema_id)
            put_long(&self.scratch, seq[0])
            self.add_to_bundle(record.body)
            seq[0] += 1
            if not next_record(records, &ahead, record):
                break
            following = copy_of(record)
        put_long(&self.bundled, 0)  # ends the array
        if self.bundled.failed:
            raise MemoryError
        self.begin(self.bundle_schema_id)
        put_long(&self.scratch, first_seq)
        put_long(&self.scratch, copy.table_id)
        put_long(&self.scratch, copy.version)
        put_long(&self.scratch, OP_BUNDLE)
        put_long(&self.scratch, copy.id)
        put_long(&self.scratch, seq[0] - first_seq)
        return self.finish(reader(self.bundled.data, self.bundled.size))

    cdef void add_to_bundle(self, Reader rest) noexcept:
        """`scratch`, then `rest`, as Avro bytes."""
        put_long(&self.bundled, self.scratch.size + left(&rest))
        put(&self.bundled, self.scratch.data, self.scratch.size)
        put(&self.bundled, rest.at, left(&rest))

    cdef int send_event(self, const Record* record, int64_t seq, bytes key, Partition partition) except -1:
        self.begin(record.header.value_schema_id)
        put_long(&self.scratch, seq)
        partition.events_left -= 1
        if self.scratch.size + left(&record.body) > MESSAGE_LIMIT:
            return self.send_fragments(record.body, seq, key, partition)
        return self.send(self.finish(record.body), key, partition, not partition.events_left)

    cdef int send_fragments(self, Reader body, int64_t seq, bytes key, Partition partition) except -1:
        """`scratch` holds the value's bytes up to `body`, which go at the start of the first piece."""
        cdef Reader head = body, piece
        cdef bytes opening = self.finish(reader(body.at, 0))
        cdef size_t count = (len(opening) + left(&body) + PIECE_BYTES - 1) // PIECE_BYTES, index
        cdef int64_t table_id = read_long(&head), version = read_long(&head), copy
        read_long(&head)
        copy = read_long(&head)
        for index in range(count):
            piece = take_reader(&body, min(left(&body), PIECE_BYTES - len(opening)))
            self.begin(self.fragment_schema_id)
            put_long(&self.scratch, seq)
            put_long(&self.scratch, table_id)
            put_long(&self.scratch, version)
            put_long(&self.scratch, OP_FRAGMENT)
            put_long(&self.scratch, copy)
            put_long(&self.scratch, index)
            put_long(&self.scratch, count)
            put_long(&self.scratch, len(opening) + left(&piece))
            put(&self.scratch, <const char*>opening, len(opening))
            self.send(self.finish(piece), key, partition, not partition.events_left and index == count - 1)
            opening = b""
        return 0

    cdef int send(self, bytes value, bytes key, Partition partition, bint last) except -1:
        partition.messages += 1
        while True:
            try:
                if last:
                    self.produce(partition.topic, value, key, partition.number, on_delivery=self.on_delivery)
                else:
                    self.produce(partition.topic, value, key, partition.number)
                return 0
            except BufferError:
                pass
            self.on_full()

    cdef void begin(self, uint32_t schema_id) noexcept:
        cdef uint8_t[5] framing = [0, schema_id >> 24, schema_id >> 16 & 0xFF, schema_id >> 8 & 0xFF, schema_id & 0xFF]
        self.scratch.size = 0
        put(&self.scratch, framing, 5)

    cdef bytes finish(self, Reader rest):
        """`scratch`, then `rest`."""
        if self.scratch.failed:
            raise MemoryError
        cdef bytes message = PyBytes_FromStringAndSize(NULL, self.scratch.size + left(&rest))
        memcpy(PyBytes_AS_STRING(message), self.scratch.data, self.scratch.size)
        memcpy(PyBytes_AS_STRING(message) + self.scratch.size, rest.at, left(&rest))
        return message


cdef dict produce_records(
    const Records* records, object produce, int64_t first_seq, object topics, object on_delivery, object on_full,
    uint32_t fragment_schema_id, bundle_schema_id,
):
    """Every event is placed before any is sent, which tells the last one of each partition."""
    cdef Sender sender = Sender()
    cdef dict by_topic = {}, by_table = {}
    cdef list keys = [], places = [], bundles = [], partitions = None
    cdef Partition partition
    cdef Record record
    cdef size_t at = 0
    cdef Py_ssize_t index = 0
    cdef int64_t table_id = 0, seq = first_seq
    cdef bint bundling = bundle_schema_id is not None
    cdef bytes key
    sender.produce, sender.on_delivery, sender.on_full = produce, on_delivery, on_full
    sender.fragment_schema_id, sender.bundle_schema_id = fragment_schema_id, bundle_schema_id or 0
    while next_record(records, &at, &record):
        if partitions is None or record.header.table_id != table_id:
            table_id = record.header.table_id
            partitions = by_table.get(table_id)
            if partitions is None:
                partitions = by_table[table_id] = partitions_of(by_topic, topics[table_id])
        if bundling and copy_of(&record).id:
            partition = <Partition>partitions[(first_seq + len(bundles)) % len(partitions)]
            bundles.append((sender.bundle(records, &at, &record, &seq), partition))
        else:
            key = sender.key_of(&record)
            partition = <Partition>partitions[(murmur2(reader(<const char*>key, len(key))) & 0x7FFFFFFF) % len(partitions)]
            keys.append(key)
            places.append(partition)
            seq += 1
        partition.events_left += 1
    for bundle, partition in bundles:
        partition.events_left -= 1
        sender.send(bundle, None, partition, not partition.events_left)
    at, seq = 0, first_seq
    while next_record(records, &at, &record):
        if not (bundling and copy_of(&record).id):
            sender.send_event(&record, seq, <bytes>keys[index], <Partition>places[index])
            index += 1
        seq += 1
    return {
        (partition.topic, partition.number): partition.messages
        for partitions in by_topic.values() for partition in partitions if partition.messages
    }


cdef list partitions_of(dict by_topic, object destination):
    cdef Partition partition
    topic, count = destination
    if count < 1:
        raise ValueError(f"topic {topic} has no partitions")
    if topic not in by_topic:
        by_topic[topic] = [Partition() for _ in range(count)]
        for number, partition in enumerate(by_topic[topic]):
            partition.topic, partition.number = topic, number
    return by_topic[topic]


cdef uint32_t murmur2(Reader key) noexcept nogil:
    """The hash of Kafka's Java partitioner."""
    cdef uint32_t factor = 0x5BD1E995U, word
    cdef uint32_t hash = 0x9747B28CU ^ <uint32_t>left(&key)
    while left(&key) >= 4:
        word = <uint32_t>read_little(&key, 4) * factor
        hash = (hash * factor) ^ ((word ^ (word >> 24)) * factor)
    if left(&key):
        hash = (hash ^ <uint32_t>read_little(&key, left(&key))) * factor
    hash = (hash ^ (hash >> 13)) * factor
    return hash ^ (hash >> 15)

"""Folds a table's events to one net change per key. Rows are never copied: a change points into its payload."""

cimport cython
from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from tailrace._bytes cimport Reader, fail, left, put, read_blob, read_long, reader, release
from tailrace._envelope cimport (
    OP_COPY, OP_DELETE, OP_INSERT, OP_UPDATE, Details, Head, read_details, read_head, skip_value
)

from tailrace.errors import Corrupt, Refused
from tailrace.shaping.soft_deletes import SYNCED_AT, keeps_deleted
from tailrace.wire.events import wire_of


cdef enum:
    FOLDED, CORRUPT, SPARSE, NO_MEMORY


cdef inline uint64_t mix(uint64_t hash, const uint8_t* at, size_t size) noexcept nogil:
    cdef uint64_t word
    cdef size_t step
    while size:
        word = 0
        step = min(size, sizeof(word))
        memcpy(&word, at, step)
        hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL
        hash ^= hash >> 32
        at += step
        size -= step
    return hash


cdef inline bint any_set(Reader bits) noexcept nogil:
    cdef size_t i
    for i in range(left(&bits)):
        if bits.at[i]:
            return True
    return False


@cython.final
cdef class Layout:
    def __cinit__(self, table, *, bint whole_deletes=False):
        self.table = table
        self.keeps_deleted, self.has_synced_at = keeps_deleted(table), SYNCED_AT.id in table.positions
        self.whole_deletes = whole_deletes
        self.encoders = {}
        self._wires = bytes([wire_of(column.type) for column in table.columns])
        self._in_key = bytes([column.id in table.key for column in table.columns])
        self.wires = self._wires
        self.in_key = self._in_key
        self.width = len(self._wires)
        self.key_reach = self._in_key.rfind(1) + 1


@cython.final
cdef class Rows:
    def __cinit__(self, Layout layout not None, images=()):
        cdef bytes image
        self.layout = layout
        self.owner = tuple(images)
        for image in self.owner:
            self.append(Row(image, len(image), 1))

    def __dealloc__(self):
        release(&self.store)

    def __len__(self):
        return self.size

    cdef int append(self, Row row) except -1:
        put(&self.store, &row, sizeof(Row))
        if self.store.failed:
            raise MemoryError
        self.rows = <Row*>self.store.data
        self.size += 1
        return 0

    def counts(self):
        return [self.rows[i].count for i in range(self.size)]

    def pick(self, counts):
        cdef Rows picked = Rows(self.layout)
        cdef size_t i
        picked.owner = self.owner
        for i, count in counts:
            if i >= self.size or count < 1:
                raise IndexError(i)
            picked.append(Row(self.rows[i].at, self.rows[i].size, count))
        return picked


@cython.final
cdef class Batch:
    def __cinit__(self, Layout layout not None, *, bint sparse=False):
        self.layout, self.sparse = layout, sparse
        self.payloads = []
        self.certain = True

    def __dealloc__(self):
        release(&self.store)
        free(self.slots)

    def __len__(self):
        return self.size

    def add(self, bytes payload not None):
        cdef Reader events = reader(<const char*>payload, len(payload))
        cdef int outcome = FOLDED
        self.payloads.append(payload)
        with nogil:
            while outcome == FOLDED and left(&events):
                outcome = self.fold_event(read_blob(&events))
        if outcome == CORRUPT:
            raise Corrupt()
        if outcome == NO_MEMORY:
            raise MemoryError
        if outcome == SPARSE:
            raise Refused(
                "source", "a change leaves out columns that the target needs",
                "make the source send whole rows, then run: tailrace recopy FILE TABLE --target TARGET",
            )

    def removed(self):
        return self.select(True, False, False)

    def present(self):
        return self.select(False, True, True)

    def new(self):
        return self.select(False, True, False)

    def existing(self):
        return self.select(False, False, True)

    def touched(self):
        return self.select(True, True, True)

    def expected(self):
        cdef size_t i, removed = 0, unchanged = 0
        cdef Change* change
        for i in range(self.size):
            change = &self.changes[i]
            if change.existed and change.row.count < 0:
                removed += 1
            elif change.first.at != NULL and change.first.size == change.row.size:
                unchanged += memcmp(change.first.at, change.row.at, change.row.size) == 0
        return removed, unchanged

    def copied(self):
        cdef Reader event
        cdef size_t i
        cdef list found = []
        for i in range(self.size):
            event = self.changes[i].event
            if read_head(&event).copy:
                found.append(i)
        return found

    def keys(self):
        places = [place for place in range(self.layout.width) if self.layout.in_key[place] or not self.layout.key_reach]
        return [b"".join([cells[place] for place in places]) for cells in map(self.cells, range(self.size))]

    def cells(self, size_t index):
        cdef Row row = self.at(index).row
        cdef Reader r = reader(row.at, row.size)
        cdef const uint8_t* start
        cdef size_t i
        cells = []
        for i in range(self.layout.width):
            start = r.at
            skip_value(&r, self.layout.wires[i])
            cells.append((<const char*>start)[:r.at - start])
        return cells

    def count(self, size_t index):
        return self.at(index).row.count

    def event(self, size_t index):
        cdef Reader event = self.at(index).event
        return (<const char*>event.at)[:left(&event)]

    def pick(self, indexes):
        cdef Batch picked = Batch(self.layout, sparse=self.sparse)
        cdef Change* change
        cdef Change* twin
        cdef bint fresh
        picked.payloads, picked.certain = list(self.payloads), self.certain
        for index in indexes:
            change = self.at(index)
            twin = picked.find(change.row, &fresh)
            if twin == NULL:
                raise MemoryError
            twin[0] = change[0]
        return picked

    cdef Change* at(self, size_t index) except NULL:
        if index >= self.size:
            raise IndexError(index)
        return &self.changes[index]

    cdef Rows select(self, bint removed, bint new, bint existing):
        cdef Rows rows = Rows(self.layout)
        cdef Row row
        cdef size_t i
        rows.owner = self.payloads
        for i in range(self.size):
            row = self.changes[i].row
            if (removed and row.count < 0) or (row.count > 0 and (existing if self.changes[i].existed else new)):
                rows.append(Row(row.at, row.size, row.count if row.count > 0 else -row.count))
        return rows

    cdef int fold_event(self, Reader whole) noexcept nogil:
        cdef Reader event = whole
        cdef Head head = read_head(&event)
        cdef Details details = read_details(&event)
        cdef Row before = self.read_image(&event)
        cdef Row after = self.read_image(&event)
        cdef Row nothing = Row(NULL, 0, 0)
        cdef bint keyed = self.layout.key_reach > 0
        cdef bint before_known = before.at != NULL and not self.lacks_key(details.absent_before)
        if event.failed or left(&event) or head.op not in (OP_INSERT, OP_UPDATE, OP_DELETE, OP_COPY):
            return CORRUPT
        if head.op == OP_COPY or (head.op != OP_INSERT and (before.at == NULL or any_set(details.absent_before))):
            self.certain = False
        self.rewrites += head.op in (OP_UPDATE, OP_DELETE)
        if head.op == OP_DELETE:
            if before.at == NULL:
                return CORRUPT
            return self.remove(before, not any_set(details.absent_before), whole) if before_known else SPARSE
        if after.at == NULL:
            return CORRUPT
        if any_set(details.absent_after) and (not self.sparse or self.lacks_key(details.absent_after)):
            return SPARSE
        if head.op == OP_UPDATE and not keyed and not before_known:
            return SPARSE
        if head.op != OP_UPDATE:
            return self.record(after, 1, nothing, False, whole)
        if before_known and not (keyed and self.same_key(before, after)):
            if self.remove(before, not any_set(details.absent_before), whole) != FOLDED:
                return NO_MEMORY
            return self.record(after, 1, nothing, False, whole)
        return self.record(after, 1, before, True, whole)

    cdef Row read_image(self, Reader* r) noexcept nogil:
        cdef int64_t branch = read_long(r)
        cdef const uint8_t* start = r.at
        cdef size_t i
        if branch != 1:
            if branch != 0:
                fail(r)
            return Row(NULL, 0, 0)
        for i in range(self.layout.width):
            skip_value(r, self.layout.wires[i])
        return Row(start, r.at - start, 0)

    cdef bint lacks_key(self, Reader absent) noexcept nogil:
        cdef size_t i
        if not self.layout.key_reach:
            return any_set(absent)
        for i in range(min(self.layout.key_reach, left(&absent) * 8)):
            if self.layout.in_key[i] and absent.at[i >> 3] >> (i & 7) & 1:
                return True
        return False

    cdef uint64_t hash_key(self, Row row) noexcept nogil:
        cdef Reader r = reader(row.at, row.size)
        cdef const uint8_t* start
        cdef uint64_t hash = 1
        cdef size_t i
        if not self.layout.key_reach:
            return mix(hash, row.at, row.size)
        for i in range(self.layout.key_reach):
            start = r.at
            skip_value(&r, self.layout.wires[i])
            if self.layout.in_key[i]:
                hash = mix(hash, start, r.at - start)
        return hash

    cdef bint same_key(self, Row one, Row other) noexcept nogil:
        cdef Reader a = reader(one.at, one.size)
        cdef Reader b = reader(other.at, other.size)
        cdef const uint8_t* a_start
        cdef const uint8_t* b_start
        cdef size_t i
        if not self.layout.key_reach:
            return one.size == other.size and memcmp(one.at, other.at, one.size) == 0
        for i in range(self.layout.key_reach):
            a_start, b_start = a.at, b.at
            skip_value(&a, self.layout.wires[i])
            skip_value(&b, self.layout.wires[i])
            if self.layout.in_key[i] and (a.at - a_start != b.at - b_start or memcmp(a_start, b_start, a.at - a_start)):
                return False
        return True

    cdef int record(self, Row row, int sign, Row first, bint existed, Reader event) noexcept nogil:
        cdef bint fresh
        cdef Change* change = self.find(row, &fresh)
        if change == NULL:
            return NO_MEMORY
        if fresh:
            change.first, change.existed = first, existed
        row.count = sign if fresh or self.layout.key_reach else change.row.count + sign
        change.row, change.event = row, event
        return FOLDED

    cdef int remove(self, Row row, bint whole, Reader event) noexcept nogil:
        """Record a removal. Where deleted rows are kept, it has the row's last values if any event has shown them."""
        cdef bint fresh
        cdef Change* change
        if not self.layout.keeps_deleted:
            return self.record(row, -1, row, True, event)
        change = self.find(row, &fresh)
        if change == NULL:
            return NO_MEMORY
        if fresh:
            change.first, change.existed, change.whole = row, True, whole and self.layout.whole_deletes
        elif change.row.count < 0:  # the first of two removals has the time
            return FOLDED
        else:
            change.whole = True
        change.row.count, change.event = -1, event
        return FOLDED

    cdef Change* find(self, Row row, bint* fresh) noexcept nogil:
        """The change with that row's key, or a fresh one. NULL if there is no memory for it."""
        cdef uint64_t hash = self.hash_key(row)
        cdef Change* change
        cdef Change blank
        cdef size_t slot
        fresh[0] = False
        if self.size * 2 >= self.slot_count and not self.grow():
            return NULL
        slot = hash & (self.slot_count - 1)
        while self.slots[slot]:  # open addressing; a slot holds a change's index plus one
            change = &self.changes[self.slots[slot] - 1]
            if change.hash == hash and self.same_key(change.row, row):
                return change
            slot = (slot + 1) & (self.slot_count - 1)
        blank.row, blank.hash = row, hash
        put(&self.store, &blank, sizeof(Change))
        if self.store.failed:
            return NULL
        self.changes = <Change*>self.store.data
        self.size += 1
        self.slots[slot] = <uint32_t>self.size
        fresh[0] = True
        return &self.changes[self.size - 1]

    cdef bint grow(self) noexcept nogil:
        cdef size_t count = self.slot_count * 4 if self.slot_count else 16
        cdef uint32_t* slots = <uint32_t*>calloc(count, sizeof(uint32_t)) if count <= UINT32_MAX else NULL
        cdef size_t i, slot
        if slots == NULL:
            return False
        for i in range(self.size):
            slot = self.changes[i].hash & (count - 1)
            while slots[slot]:
                slot = (slot + 1) & (count - 1)
            slots[slot] = <uint32_t>(i + 1)
        free(self.slots)
        self.slots, self.slot_count = slots, count
        return True

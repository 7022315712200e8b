"""Remembers what each TABLE_MAP means, by its bytes.

A table id holds for one statement only: the server gives a table a new one whenever it reopens it, and after a
restart gives old ones to other tables.
"""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from tailrace._bytes cimport left, put, read_byte, reader, release, take, take_reader
from tailrace_capture.kernel.codec cimport TableCodec
from tailrace_capture.kernel._buffers cimport rest_of

from tailrace.errors import Corrupt
from tailrace.model.table import TableName
from tailrace_capture.sources.mysql.kernel.tablemap import Misfit, column_types, stored_columns
from tailrace_capture.sources.mysql.binlog_events import MaybeMerged, Mismatch

cdef enum:
    MOST_BINDINGS = 1 << 17  # a source that makes tables without end starts the cache afresh now and then


cdef struct Mapped:
    uint64_t table_id
    Binding* binding


@cython.final
cdef class Owner:
    """Keeps alive what a Binding points at."""

    cdef Binding binding
    cdef bytes map
    cdef object name
    cdef size_t columns_start
    cdef TableCodec codec  # the one that `binding.stored` was checked against

    def __cinit__(self, bytes map):
        cdef Reader r = reader(<const char*>map, len(map))
        self.map = map
        self.binding.map = r
        self.binding.hash = hash_of(r)
        self.binding.owner = <void*>self
        self.name = TableName(read_name(&r), read_name(&r))
        self.columns_start = r.at - self.binding.map.at

    def __dealloc__(self):
        free(self.binding.stored)
        free(self.binding.spans)

    cdef int fit(self, TableCodec codec, bint mariadb, bint row_ids) except -1:
        cdef Binding* binding = &self.binding
        cdef Stored* stored
        table = codec.definition.table
        columns = stored_columns(self.map[self.columns_start:], table, codec.widths, mariadb, row_ids)
        self.codec = None
        free(binding.stored)
        free(binding.spans)
        stored = binding.stored = <Stored*>calloc(len(columns) + 1, sizeof(Stored))
        binding.spans = <Span*>calloc(2 * codec.layout.count + 1, sizeof(Span))
        if binding.stored == NULL or binding.spans == NULL:
            raise MemoryError
        binding.count = len(columns)
        binding.json_count = 0
        for column in columns:
            stored.prefix, stored.size, stored.old, stored.compressed, stored.binary_json = column
            binding.json_count += stored.binary_json
            stored += 1
        self.codec = codec
        return 0


cdef class Bindings:
    def __cinit__(self, lookup):
        self.lookup = lookup
        self.generation = 1
        self.codecs = {}
        self.refused = set()
        self.owners = []
        self.rehash()

    def __dealloc__(self):
        free(self.slots)
        release(&self.mapped)

    cdef Binding* find(self, Reader map) noexcept nogil:
        cdef uint64_t hash = hash_of(map)
        cdef size_t slot = hash & self.slot_count - 1
        cdef Binding* binding = self.slots[slot]
        while binding != NULL:
            if binding.hash == hash and left(&binding.map) == left(&map):
                if not memcmp(binding.map.at, map.at, left(&map)):
                    break
            slot = slot + 1 & self.slot_count - 1
            binding = self.slots[slot]
        return binding

    cdef Binding* by_id(self, uint64_t table_id) noexcept nogil:
        cdef Mapped* mapped = <Mapped*>self.mapped.data
        cdef size_t count = self.mapped.size // sizeof(Mapped)
        while count:
            count -= 1
            if mapped[count].table_id == table_id:
                return mapped[count].binding
        return NULL

    cdef bint give_id(self, uint64_t table_id, Binding* binding) noexcept nogil:
        cdef Mapped mapped = Mapped(table_id, binding)
        put(&self.mapped, &mapped, sizeof(Mapped))
        return not self.mapped.failed

    cdef bint is_last(self, Binding* binding) noexcept nogil:
        """Of the tables that the statement has mapped. It must be one of them."""
        return (<Mapped*>(self.mapped.data + self.mapped.size) - 1).binding == binding

    cdef object maybe_merged(self, Binding* binding):
        """A MERGE table is mapped before its members, which have its columns. Returns a MaybeMerged or None."""
        cdef Mapped* mapped = <Mapped*>self.mapped.data
        cdef Owner owner = <Owner>binding.owner, other
        cdef size_t place = self.mapped.size // sizeof(Mapped) - 1
        columns, members = column_types(owner.map[owner.columns_start:]), []
        while mapped[place].binding != binding:
            other = <Owner>mapped[place].binding.owner
            if column_types(other.map[other.columns_start:]) == columns:
                members.append(other.name)
            place -= 1
        return MaybeMerged(owner.name, tuple(members)) if members else None

    cdef void end_statement(self) noexcept nogil:
        self.mapped.size = 0

    cdef int add(self, Reader map) except -1:
        cdef Owner owner = Owner(rest_of(map))
        if len(self.owners) >= MOST_BINDINGS and not self.mapped.size:
            self.owners = []
            self.codecs.clear()
            self.rehash()
        self.owners.append(owner)
        if 2 * <size_t>len(self.owners) > self.slot_count:
            return self.rehash()
        self.place(&owner.binding)
        return 0

    cdef int rehash(self) except -1:
        cdef size_t count = 4 << len(self.owners).bit_length()
        cdef Binding** slots = <Binding**>calloc(count, sizeof(Binding*))
        cdef Owner owner
        if slots == NULL:
            raise MemoryError
        free(self.slots)
        self.slots, self.slot_count = slots, count
        for owner in self.owners:
            self.place(&owner.binding)
        return 0

    cdef void place(self, Binding* binding) noexcept:
        cdef size_t slot = binding.hash & self.slot_count - 1
        while self.slots[slot] != NULL:
            slot = slot + 1 & self.slot_count - 1
        self.slots[slot] = binding

    cdef object bind(self, Binding* binding, bint mariadb):
        """Bring a stale binding up to date. Returns a Mismatch or None."""
        cdef Owner owner = <Owner>binding.owner
        if owner.name not in self.codecs:
            self.codecs[owner.name] = self.lookup(*owner.name)
        codec = self.codecs[owner.name]
        binding.layout = NULL
        if codec is not None and owner.name not in self.refused:
            try:
                if codec is not owner.codec:
                    owner.fit(<TableCodec?>codec, mariadb, self.row_ids)
            except Misfit as misfit:
                return self.refuse(binding, str(misfit))
            binding.layout = &owner.codec.layout
        binding.generation = self.generation
        return None

    cdef object refuse(self, Binding* binding, str cause):
        """Drop the table's rows until `forget`, whichever of its TABLE_MAPs they come under."""
        name = (<Owner>binding.owner).name
        self.refused.add(name)
        self.generation += 1
        return Mismatch(name, cause)

    cdef object refuse_value(self, Binding* binding, size_t position):
        column = (<Owner>binding.owner).codec.definition.table.columns[position]
        return self.refuse(binding, f"column {column.name} has a value beyond the labels of its definition")

    cdef int forget(self) except -1:
        self.codecs.clear()
        self.refused.clear()
        self.generation += 1
        return 0


cdef str read_name(Reader* r):
    cdef size_t size = read_byte(r)
    cdef Reader name = take_reader(r, size)
    if take(r, 1) == NULL:
        raise Corrupt("source", "a TABLE_MAP event ends too soon")
    return rest_of(name).decode("utf-8", "replace")


cdef inline uint64_t hash_of(Reader r) noexcept nogil:
    cdef uint64_t hash = left(&r), word = 0
    while left(&r):
        if left(&r) >= 8:
            memcpy(&word, take(&r, 8), 8)
        else:
            word = read_byte(&r)
        hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL
        hash ^= hash >> 32
    return hash

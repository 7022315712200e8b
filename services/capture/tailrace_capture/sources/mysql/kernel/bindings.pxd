from libc.stdint cimport uint64_t

from tailrace._bytes cimport Buffer, Reader
from tailrace_capture.kernel._records cimport Span
from tailrace_capture.kernel.codec cimport Layout


cdef struct Stored:  # see tablemap.Stored
    size_t prefix
    size_t size
    bint old
    bint compressed
    bint binary_json


cdef struct Binding:  # what one TABLE_MAP's bytes mean
    Reader map  # from the schema's name onwards
    uint64_t hash
    uint64_t generation  # stale unless it is that of `Bindings`
    const Layout* layout  # NULL: the rows are dropped
    size_t count  # of logged columns, hidden ones included
    size_t json_count
    Stored* stored
    Span* spans  # room for two rows
    void* owner


cdef class Bindings:
    cdef uint64_t generation
    cdef object lookup
    cdef bint row_ids  # see tablemap.stored_columns
    cdef dict codecs
    cdef set refused
    cdef list owners
    cdef Binding** slots
    cdef size_t slot_count
    cdef Buffer mapped

    cdef Binding* find(self, Reader map) noexcept nogil
    cdef Binding* by_id(self, uint64_t table_id) noexcept nogil
    cdef bint give_id(self, uint64_t table_id, Binding* binding) noexcept nogil
    cdef bint is_last(self, Binding* binding) noexcept nogil
    cdef object maybe_merged(self, Binding* binding)
    cdef void end_statement(self) noexcept nogil
    cdef int add(self, Reader map) except -1
    cdef int rehash(self) except -1
    cdef void place(self, Binding* binding) noexcept
    cdef object bind(self, Binding* binding, bint mariadb)
    cdef object refuse(self, Binding* binding, str cause)
    cdef object refuse_value(self, Binding* binding, size_t position)
    cdef int forget(self) except -1

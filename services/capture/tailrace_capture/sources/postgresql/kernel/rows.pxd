from libc.stdint cimport uint8_t

from tailrace._bytes cimport Buffer, Reader
from tailrace_capture.kernel._records cimport Envelope, Records, Span
from tailrace_capture.kernel.codec cimport TableCodec


cdef enum Verdict:
    SOUND, BROKEN, MISFIT, NULL_IN_REQUIRED


cdef struct Field:  # a column of the stream
    size_t place  # in the table's rows
    bint identifies
    bint required


cdef class Binding:
    cdef TableCodec codec
    cdef Field* fields
    cdef size_t count
    cdef Span* spans  # of the old row, then of the new one
    cdef bint has_key  # the replica identity covers the table's key
    cdef size_t culprit  # the place of the last NULL in a required column

    cdef Verdict put_change(self, Records* records, Envelope envelope, Reader body, Buffer* values) noexcept
    cdef Verdict read_tuple(self, Reader* body, Buffer* values, Span* row, bint only_identity) noexcept

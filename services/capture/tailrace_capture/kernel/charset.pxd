from libc.stdint cimport uint32_t

from tailrace._bytes cimport Buffer, Reader


cdef enum Scheme:
    UTF8, UCS2, UTF16, UTF16LE, UTF32, MAPPED


cdef struct Encoding:
    Scheme scheme
    int width
    bint keeps_ascii
    uint32_t* characters  # for MAPPED, by `slot_of` their code


cdef class Charset:
    cdef readonly str name
    cdef readonly int width
    cdef Encoding encoding


cdef void put_text(Buffer* out, const Encoding* encoding, Reader text) noexcept nogil

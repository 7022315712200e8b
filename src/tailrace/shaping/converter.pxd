from tailrace.shaping._conversion cimport Conversion


cdef class Converter:
    cdef Conversion how
    cdef bytes labels
    cdef int wire

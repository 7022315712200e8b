from tailrace._bytes cimport Reader
from tailrace.shaping._values cimport Scratch


cdef enum Answer:
    NO, YES, UNKNOWN  # SQL's three values
    UNDECIDED  # it depends on a column that is absent


cdef class Filter:
    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil

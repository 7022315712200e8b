from tailrace_capture.kernel._records cimport Extent, Records


cdef class Events:
    cdef Records records


cdef Events take_first(Records* records, Extent extent)
cdef Events take_after(Records* records, Extent extent)

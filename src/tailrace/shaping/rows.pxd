from libc.stdint cimport int64_t

from tailrace._bytes cimport Buffer, Reader
from tailrace._envelope cimport Details
from tailrace.shaping._conversion cimport Conversion
from tailrace.shaping._sha256 cimport Sha256
from tailrace.shaping._values cimport Form, Scratch
from tailrace.shaping.filters cimport Filter


cdef enum Action:
    KEEP, EXCLUDE, HASH, REPLACE, BLANK, ROUND

cdef enum Fate:
    PASSES, VANISHES, UNDECIDABLE


cdef struct Step:  # what is done to one column of the source
    Action action
    Form form
    int wire
    int scale
    int width  # of its text, with zeros in front
    bint in_key
    bint keyed  # its HASH is an HMAC
    int dropped  # digits, by ROUND
    const Conversion* conversion  # of what the action leaves, or NULL


cdef struct Event:
    int64_t op
    int64_t link
    Reader* before  # a cell for each column of the source, or NULL
    Reader* after


cdef struct Workspace:  # for one call
    Scratch scratch
    Buffer cells
    Buffer images
    Buffer event
    bint lenient  # a value that does not fit is left out, unless it identifies its row
    Buffer dropped  # the seq and the place of each such value of a new row
    size_t link_at  # in the output, the link of a key change's delete if that was the last event; else 0


cdef class RowShaper:
    cdef size_t count  # of the source's columns
    cdef size_t width  # of the shaped row
    cdef Step* steps
    cdef size_t* places  # for each shaped column its place in the source, or `count` for a constant
    cdef Filter filter
    cdef bint filtered, keyless
    cdef Sha256 inner, outer
    cdef Buffer redacted
    cdef Reader* constants  # by their places in the shaped row
    cdef tuple types, owned

    cdef bint read_images(self, Reader* r, const Details* details, Event* event, Workspace* work) noexcept nogil
    cdef Fate judge(self, Event* event, Workspace* work) noexcept nogil
    cdef void put_value(self, Buffer* out, size_t column, const Reader* row, Scratch* scratch) noexcept nogil

    cdef void put_treated(self, Buffer* out, size_t place, Reader cell, Scratch* scratch) noexcept nogil
    cdef void drop_unfit(self, Reader* row, int64_t seq, Workspace* work) noexcept nogil
    cdef Reader* read_image(self, Reader* r, Reader absent, Reader* cells) noexcept nogil
    cdef Reader* key_alone(self, Reader* row) noexcept nogil
    cdef bint touches_altered(self, const Reader* row) noexcept nogil
    cdef bint looks_alike(self, const Event* event, Scratch* scratch) noexcept nogil
    cdef void put_hash(self, Buffer* out, size_t place, Reader cell, Scratch* scratch) noexcept nogil
    cdef void print_float(self, Buffer* out, size_t place, double value) noexcept with gil
    cdef void put_absent(self, Buffer* out, const Reader* row) noexcept nogil
    cdef void put_image(self, Buffer* out, const Reader* row, Scratch* scratch) noexcept nogil
    cdef Fate shape_event(self, Buffer* out, Reader r, Workspace* work) noexcept nogil


cdef void unlink(Buffer* out, Workspace* work, int64_t link, Fate fate) noexcept nogil
cdef int close_workspace(Workspace* work) except -1

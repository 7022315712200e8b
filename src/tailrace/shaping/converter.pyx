"""One column's conversion, ready for the kernels."""

cimport cython

from tailrace._bytes cimport Buffer, Reader, left, put_blob, reader, release
from tailrace._envelope cimport skip_value
from tailrace.shaping._conversion cimport Method, convert
from tailrace.shaping._values cimport LIMBS, Wide, form_of

from tailrace.errors import Corrupt
from tailrace.shaping.treatments import text_width
from tailrace.wire.events import wire_of


@cython.final
cdef class Converter:
    def __cinit__(self, old, new, plan):
        cdef Buffer labels = Buffer(NULL, 0, 0, False)
        cdef bytes label
        for label in [each.encode() for each in new.labels]:
            put_blob(&labels, <const char*>label, len(label))
        self.labels = taken(&labels)
        self.wire = wire_of(old)
        self.how.method, self.how.flags = <Method><int>plan.method, plan.flags
        self.how.old, self.how.old_scale, self.how.old_width = form_of(old), old.scale, text_width(old)
        self.how.new, self.how.new_scale, self.how.new_size = form_of(new), new.scale, min(new.size, 1 << 30)
        self.how.least, self.how.most = wide(plan.least), wide(plan.most)
        self.how.step, self.how.widest = plan.step, plan.widest
        self.how.labels = reader(<const char*>self.labels, len(self.labels))

    def cell(self, bytes cell not None):
        cdef Reader whole = reader(<const char*>cell, len(cell)), rest = whole
        cdef Buffer out = Buffer(NULL, 0, 0, False), printed = out
        skip_value(&rest, self.wire)
        if rest.failed or left(&rest):
            raise Corrupt()
        fits = convert(&out, &self.how, whole, &printed)
        out.failed |= printed.failed
        release(&printed)
        converted = taken(&out)
        return converted if fits else None


cdef Wide wide(object number) except *:
    cdef Wide n
    cdef int i
    n.negative = number < 0
    for i in range(LIMBS):
        n.limbs[i] = abs(number) >> 32 * i & 0xFFFFFFFF
    return n


cdef bytes taken(Buffer* buffer):
    try:
        if buffer.failed:
            raise MemoryError
        return (<const char*>buffer.data)[:buffer.size] if buffer.size else b""
    finally:
        release(buffer)

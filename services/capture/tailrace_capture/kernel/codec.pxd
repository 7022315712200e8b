from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from tailrace._bytes cimport Buffer, Reader
from tailrace_capture.kernel.charset cimport Encoding


cdef enum Form:  # the kinds of column that are converted alike
    SIGNED, UNSIGNED, UNSIGNED_BIGINT, DECIMAL, FLOAT, DOUBLE, BIT, YEAR, DATE, DATETIME, TIMESTAMP, TIME
    TEXT, PADDED_BYTES, BYTES, ENUM, SET, JSON
    FOREIGN  # never from MySQL


cdef struct ColumnCodec:
    Form form
    int wire
    int scale
    size_t size
    bint referenced
    const Encoding* encoding
    size_t label_count
    Reader* labels  # UTF-8


cdef struct Layout:
    int64_t table_id
    uint32_t key_schema_id
    uint32_t value_schema_id
    Reader identity  # the Avro of the envelope's table_id and version
    Reader name  # the Avro of its table
    size_t count
    ColumnCodec* columns
    size_t key_count
    size_t* key  # places in a row
    bint referenced  # any column


cdef class TableCodec:
    cdef readonly object definition
    cdef readonly tuple widths
    cdef Layout layout
    cdef list kept  # what `layout` points into

    cdef Reader keep(self, bytes data)
    cdef int choose(self, ColumnCodec* codec, object type, object charsets) except -1


cdef bint put_labels(Buffer* out, const ColumnCodec* column, uint64_t number) noexcept nogil
cdef bytes take_bytes(Buffer* buffer)

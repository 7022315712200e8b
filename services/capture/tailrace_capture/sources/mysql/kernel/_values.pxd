"""One value in a binlog row to Avro."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from tailrace._bytes cimport (
    Buffer, Reader, left, put, put_blob, put_byte, put_long, read_big, read_little, reserve, take_reader
)
from tailrace._envelope cimport BRANCH_VALUE
from tailrace_capture.kernel cimport codec as forms
from tailrace_capture.kernel._printed cimport Moment
from tailrace_capture.sources.mysql.kernel._moments cimport (
    put_date, put_datetime, put_time, unpack_datetime, unpack_time,
)
from tailrace_capture.sources.mysql.kernel._numbers cimport put_packed_decimal, put_unsigned
from tailrace_capture.sources.mysql.kernel.bindings cimport Stored
from tailrace_capture.kernel.charset cimport put_text
from tailrace_capture.kernel.codec cimport ColumnCodec, put_labels
from tailrace_capture.sources.mysql.kernel.jsonb cimport put_json


cdef inline Reader read_stored(Reader* row, const Stored* stored) noexcept nogil:
    cdef uint64_t size = read_little(row, stored.prefix) if stored.prefix else stored.size
    return take_reader(row, size)


cdef inline bint put_stored(
    Buffer* out, const ColumnCodec* column, const Stored* stored, Reader value, bint mark_whole
) noexcept nogil:
    """With its union branch. False if the column can hold no such value."""
    cdef forms.Form form = column.form
    cdef size_t size = left(&value)
    cdef uint64_t number
    if form == forms.TEXT:
        put_text(out, column.encoding, value)
        return True
    if form in (forms.ENUM, forms.SET):
        return put_labels(out, column, read_little(&value, size))
    if form in (forms.DATE, forms.DATETIME, forms.TIMESTAMP, forms.TIME):
        return put_moment(out, column, stored.old, value)
    put_byte(out, BRANCH_VALUE << 1)
    if form == forms.SIGNED:
        put_long(out, read_signed(&value, size))
    elif form == forms.UNSIGNED:
        put_long(out, read_little(&value, size))
    elif form == forms.UNSIGNED_BIGINT:
        put_unsigned(out, read_little(&value, size))
    elif form == forms.DECIMAL:
        put_packed_decimal(out, &value, column.size, column.scale)
    elif form in (forms.FLOAT, forms.DOUBLE):
        put(out, value.at, size)
    elif form == forms.YEAR:
        number = read_little(&value, size)
        put_long(out, 1900 + number if number else 0)
    elif form == forms.PADDED_BYTES:
        return put_padded(out, value, column.size)
    elif stored.binary_json:
        return put_json(out, value, mark_whole)
    else:
        put_blob(out, value.at, size)
    return not value.failed


cdef inline int64_t read_signed(Reader* r, size_t size) noexcept nogil:
    return <int64_t>(read_little(r, size) << 64 - 8 * size) >> 64 - 8 * size


cdef inline bint put_padded(Buffer* out, Reader value, size_t size) noexcept nogil:
    """The binlog leaves out a BINARY's trailing zeros."""
    cdef size_t padding = size - left(&value)
    cdef uint8_t* room
    if left(&value) > size:
        return False
    put_long(out, size)
    put(out, value.at, left(&value))
    room = reserve(out, padding)
    if room != NULL:
        memset(room, 0, padding)
        out.size += padding
    return True


cdef inline bint put_moment(Buffer* out, const ColumnCodec* column, bint old, Reader value) noexcept nogil:
    cdef size_t fraction_size = (column.scale + 1) // 2
    cdef int64_t unit = 10000 if fraction_size == 1 else 100 if fraction_size == 2 else 1
    cdef int64_t number
    cdef uint64_t whole
    cdef Moment moment
    if column.form == forms.DATE:
        whole = read_little(&value, 3)
        return put_date(out, Moment(whole >> 9, whole >> 5 & 15, whole & 31, 0, 0, 0, 0))
    if column.form == forms.TIMESTAMP:
        whole = read_little(&value, 4) if old else read_big(&value, 4)
        number = whole * 1000000 + read_big(&value, fraction_size) * unit
        if not number:
            return put_datetime(out, Moment(0, 0, 0, 0, 0, 0, 0), column.scale)
        put_byte(out, BRANCH_VALUE << 1)
        put_long(out, number)
        return True
    if column.form == forms.DATETIME:
        if old:
            return put_datetime(out, split_digits(read_little(&value, 8)), 0)
        moment = unpack_datetime((read_big(&value, 5) ^ 0x8000000000ULL) << 24)
        moment.microsecond = read_big(&value, fraction_size) * unit
        return put_datetime(out, moment, column.scale)
    if old:
        number = read_signed(&value, 3)
        whole = -number if number < 0 else number
        return put_time(out, Moment(0, 0, 0, whole // 10000, whole // 100 % 100, whole % 100, 0), number < 0)
    # The clock and its fraction are one signed number, offset so that it sorts as bytes.
    number = <int64_t>read_big(&value, 3 + fraction_size) - (0x800000LL << 8 * fraction_size)
    whole = -number if number < 0 else number
    moment = unpack_time(whole >> 8 * fraction_size << 24)
    moment.microsecond = (whole & (1ULL << 8 * fraction_size) - 1) * unit
    return put_time(out, moment, number < 0)


cdef inline Moment split_digits(uint64_t digits) noexcept nogil:
    """From the number YYYYMMDDhhmmss."""
    cdef uint64_t date = digits // 1000000, clock = digits % 1000000
    return Moment(date // 10000, date // 100 % 100, date % 100, clock // 10000, clock // 100 % 100, clock % 100, 0)

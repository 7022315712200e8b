"""One value as PostgreSQL prints it under the settings of `client/connection.py`, to Avro."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport strtod, strtof
from libc.string cimport memcmp, memcpy

from tailrace._bytes cimport Buffer, Reader, left, put_blob, put_byte, put_long, read_byte, reader, reserve
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE, WIRE_BLOB
from tailrace_capture.kernel cimport codec as forms
from tailrace_capture.kernel._printed cimport (
    Moment, clock_microseconds, epoch_days, expect, is_real, put_floating, put_printed_decimal, read_clock, read_date,
    read_digits, skip_if,
)
from tailrace_capture.kernel.codec cimport ColumnCodec


cdef inline bint put_printed(Buffer* out, const ColumnCodec* column, Reader text) noexcept nogil:
    """With its union branch. False if the column can hold no such value."""
    cdef forms.Form form = column.form
    if text.failed:
        return False
    if form == forms.DATE or form == forms.DATETIME or form == forms.TIMESTAMP:
        return put_moment(out, text, form)
    if form == forms.DECIMAL and is_word(text, "NaN", 3):
        put_long(out, BRANCH_RAW)
        put_blob(out, text.at, 3)
        put_long(out, BRANCH_NULL)
        return True
    put_long(out, BRANCH_VALUE)
    if form == forms.TEXT or (form == forms.FOREIGN and column.wire == WIRE_BLOB):
        put_blob(out, text.at, left(&text))
        return True
    if form == forms.SIGNED or form == forms.UNSIGNED:
        return put_integer(out, text)
    if form == forms.FOREIGN:
        put_byte(out, is_word(text, "t", 1))
        return is_word(text, "t", 1) or is_word(text, "f", 1)
    if form == forms.DECIMAL:
        return put_decimal(out, text, column.scale)
    if form == forms.FLOAT or form == forms.DOUBLE:
        return put_real(out, text, form == forms.FLOAT)
    if form == forms.TIME:
        return put_time(out, text)
    return form == forms.BYTES and put_hex(out, text)


cdef inline bint is_word(Reader text, const char* word, size_t size) noexcept nogil:
    return left(&text) == size and memcmp(text.at, word, size) == 0


cdef inline bint is_spent(const Reader* text) noexcept nogil:
    return not text.failed and not left(text)


cdef inline bint put_integer(Buffer* out, Reader text) noexcept nogil:
    cdef bint negative = skip_if(&text, c'-')
    cdef uint64_t number = read_digits(&text)
    put_long(out, <int64_t>(-number if negative else number))
    return is_spent(&text) and number <= 0x7FFFFFFFFFFFFFFFULL + negative


cdef inline bint put_decimal(Buffer* out, Reader text, int scale) noexcept nogil:
    """A numeric, or money, which has a currency sign and commas besides."""
    cdef uint8_t[80] plain
    cdef size_t size = 0
    cdef uint8_t byte
    while left(&text) and size < sizeof(plain):
        byte = read_byte(&text)
        plain[size] = byte
        size += byte != c'$' and byte != c','
    if left(&text):
        return False
    text = reader(plain, size)
    put_printed_decimal(out, &text, scale)
    return is_spent(&text)


cdef inline bint put_real(Buffer* out, Reader text, bint single) noexcept nogil:
    """A real is read as one, since going by way of a double would round it twice."""
    cdef char[40] printed
    cdef char* end = NULL
    cdef size_t size = left(&text)
    if not 0 < size < sizeof(printed):
        return False
    memcpy(printed, text.at, size)
    printed[size] = 0
    put_floating(out, strtof(printed, &end) if single else strtod(printed, &end), single)
    return end == printed + size


cdef inline bint is_clock(const Moment* moment) noexcept nogil:
    return moment.hour <= 24 and moment.minute < 60 and moment.second < 60


cdef inline bint put_time(Buffer* out, Reader text) noexcept nogil:
    cdef Moment moment = Moment(0, 0, 0, 0, 0, 0, 0)
    read_clock(&text, &moment)
    put_long(out, clock_microseconds(&moment))
    return is_spent(&text) and is_clock(&moment)


cdef inline bint put_moment(Buffer* out, Reader text, forms.Form form) noexcept nogil:
    """An infinity, and a date outside the years 1 to 9999, stay as they are printed."""
    cdef Moment moment = Moment(0, 0, 0, 0, 0, 0, 0)
    cdef Reader rest = text
    if not is_word(text, "infinity", 8) and not is_word(text, "-infinity", 9):
        read_date(&rest, &moment)
        if form != forms.DATE:
            expect(&rest, c' ')
            read_clock(&rest, &moment)
        if form == forms.TIMESTAMP:
            expect(&rest, c'+')
            expect(&rest, c'0')
            expect(&rest, c'0')
        if rest.failed or moment.month > 12 or moment.hour > 23 or not is_clock(&moment):
            return False
        if not left(&rest) and moment.year <= 9999:
            put_long(out, BRANCH_VALUE)
            if form == forms.DATE:
                put_long(out, epoch_days(&moment))
            else:
                put_long(out, epoch_days(&moment) * 86400000000LL + clock_microseconds(&moment))
            return is_real(&moment)
        if left(&rest) and not is_word(rest, " BC", 3):
            return False
    put_long(out, BRANCH_RAW)
    put_blob(out, text.at, left(&text))
    return True


cdef inline int nibble(uint8_t digit) noexcept nogil:
    return digit - 48 if c'0' <= digit <= c'9' else digit - 87 if c'a' <= digit <= c'f' else 256


cdef inline bint put_hex(Buffer* out, Reader text) noexcept nogil:
    cdef size_t size, i
    cdef int byte, seen = 0
    cdef uint8_t* room
    expect(&text, c'\\')
    expect(&text, c'x')
    size = left(&text) // 2
    put_long(out, size)
    room = reserve(out, size)
    if room != NULL:
        for i in range(size):
            byte = nibble(text.at[2 * i]) << 4 | nibble(text.at[2 * i + 1])
            room[i] = <uint8_t>byte
            seen |= byte
        out.size += size
    return not text.failed and left(&text) % 2 == 0 and seen < 256

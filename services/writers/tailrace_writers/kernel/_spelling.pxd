"""Spells Avro numbers, dates and times as the text that every SQL target reads. A value out of range fails the reader."""

from libc.math cimport fabs, rint
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, strlen

from tailrace._bytes cimport Buffer, Reader, fail, left, put, put_byte, read_blob, read_little, read_long


cdef enum Codec:  # the numbers match `tailrace_writers.kernel.codecs`
    INTEGER, BOOLEAN, DECIMAL, FLOAT, DOUBLE, BIT, DATE, DATETIME, TIMESTAMP, TIME, TEXT, ENUM, JSON, BYTES

cdef enum:
    DECIMAL_LIMBS = 16  # of 32 bits: over 150 digits
    FIRST_DAY = -719162  # 0001-01-01
    LAST_DAY = 2932896  # 9999-12-31


cdef inline void put_text(Buffer* out, const char* text) noexcept nogil:
    put(out, text, strlen(text))


cdef inline void put_unsigned(Buffer* out, uint64_t value, int width) noexcept nogil:
    """With leading zeros up to `width`, which is at most 20."""
    cdef char[20] digits
    cdef int start = 20
    while value or 20 - start < width:
        start -= 1
        digits[start] = c'0' + value % 10
        value //= 10
    put(out, &digits[start], 20 - start)


cdef inline uint64_t put_sign(Buffer* out, int64_t value) noexcept nogil:
    """Returns the magnitude."""
    if value >= 0:
        return value
    put_byte(out, c'-')
    return 0 - <uint64_t>value


cdef inline void put_integer(Buffer* out, int64_t value) noexcept nogil:
    put_unsigned(out, put_sign(out, value), 1)


cdef inline void put_decimal(Buffer* out, Reader* r, int scale) noexcept nogil:
    cdef Reader value = read_blob(r)
    cdef size_t size = left(&value), i
    cdef uint32_t[DECIMAL_LIMBS] limbs  # the magnitude, least significant first
    cdef char[DECIMAL_LIMBS * 12] digits
    cdef int used = (size + 3) // 4, start = sizeof(digits), count, k
    cdef uint64_t carry
    cdef bint negative
    if size == 0 or size > DECIMAL_LIMBS * 4:
        fail(r)
        return
    negative = value.at[0] >= 0x80
    for k in range(used):
        limbs[k] = 0
    carry = negative
    for i in range(size):
        carry += value.at[size - 1 - i] ^ (0xFF if negative else 0)
        limbs[i >> 2] |= <uint32_t>(carry & 0xFF) << 8 * (i & 3)
        carry >>= 8
    while used:
        carry = 0
        for k in range(used - 1, -1, -1):
            carry = carry << 32 | limbs[k]
            limbs[k] = <uint32_t>(carry // 1000000000U)
            carry %= 1000000000U
        while used and not limbs[used - 1]:
            used -= 1
        for k in range(9):
            if not used and not carry:
                break
            start -= 1
            digits[start] = c'0' + carry % 10
            carry //= 10
    count = sizeof(digits) - start
    if negative:
        put_byte(out, c'-')
    if count > scale:
        put(out, &digits[start], count - scale)
    else:
        put_byte(out, c'0')
    if scale:
        put_byte(out, c'.')
        for k in range(scale - count):
            put_byte(out, c'0')
        put(out, <char*>digits + sizeof(digits) - min(count, scale), min(count, scale))


cdef inline double read_real(Reader* r, bint single) noexcept nogil:
    cdef uint64_t bits = read_little(r, 4 if single else 8)
    cdef uint32_t half = <uint32_t>bits
    cdef double wide
    cdef float narrow
    if single:
        memcpy(&narrow, &half, 4)
        return narrow
    memcpy(&wide, &bits, 8)
    return wide


cdef inline void put_real(Buffer* out, double value) noexcept nogil:
    """Exactly, and with an exponent if it is finite, without which MySQL would read a DECIMAL."""
    cdef double millionths = rint(value * 1e6)
    cdef char[32] text
    if value != 0 and fabs(millionths) < 1e15 and millionths / 1e6 == value:  # ten times as fast as snprintf
        put_integer(out, <int64_t>millionths)
        put_text(out, "e-6")
        return
    snprintf(text, sizeof(text), "%.16e", value)
    put_text(out, text)


cdef inline void put_date(Buffer* out, Reader* r, int64_t days) noexcept nogil:
    cdef uint32_t day, era, year, month  # years begin in March, so that the leap day comes last
    if not FIRST_DAY <= days <= LAST_DAY:
        fail(r)
        return
    day = <uint32_t>(days + 719468)
    era = day // 146097
    day %= 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    put_unsigned(out, era * 400 + year + (month >= 10), 4)
    put_byte(out, c'-')
    put_unsigned(out, month + 3 if month < 10 else month - 9, 2)
    put_byte(out, c'-')
    put_unsigned(out, day - (153 * month + 2) // 5 + 1, 2)


cdef inline void put_time(Buffer* out, int64_t signed_micros) noexcept nogil:
    cdef uint64_t micros = put_sign(out, signed_micros)
    cdef uint64_t seconds = micros // 1000000
    put_unsigned(out, seconds // 3600, 2)
    put_byte(out, c':')
    put_unsigned(out, seconds // 60 % 60, 2)
    put_byte(out, c':')
    put_unsigned(out, seconds % 60, 2)
    if micros % 1000000:
        put_byte(out, c'.')
        put_unsigned(out, micros % 1000000, 6)


cdef inline void put_temporal(Buffer* out, Reader* r, Codec codec) noexcept nogil:
    cdef int64_t value = read_long(r)
    cdef int64_t day = 86400000000LL
    cdef int64_t rest = value % day
    if codec == DATE:
        put_date(out, r, value)
    elif codec == TIME:
        put_time(out, value)
    else:
        put_date(out, r, value // day - (rest < 0))  # C's division rounds towards zero
        put_byte(out, c' ')
        put_time(out, rest + day if rest < 0 else rest)

"""Reads one column's Avro as a number, or prints it as MySQL does.

A cell is a reader over a column's union branch and value, which `skip_value` has checked. It is empty if the
column is absent.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._bytes cimport Buffer, Reader, fail, left, put, put_blob, put_byte, read_blob, read_byte, read_long, take
from tailrace._envelope cimport BRANCH_NULL


cdef enum:
    LIMBS = 10  # 320 bits: 65 digits, moved by up to 30 more, and a sign
    LONGEST_NUMBER = 32  # bytes

cdef enum Form:
    LONG, DECIMAL, BITS, FLOAT, DOUBLE, BOOLEAN, DATE, DATETIME, TIME, BLOB


cdef struct Wide:
    uint32_t limbs[LIMBS]  # the magnitude, least significant first
    bint negative


cdef struct Scratch:  # for one call
    Buffer one
    Buffer other
    Buffer converted
    bint corrupt
    size_t unfit  # one more than the place of the first column whose value did not fit its new type


cdef inline Form form_of(object type) except *:
    from tailrace.wire.events import is_decimal
    if is_decimal(type):
        return DECIMAL
    return {
        "integer": LONG, "year": LONG, "bit": BITS, "float": FLOAT, "double": DOUBLE, "boolean": BOOLEAN,
        "date": DATE, "datetime": DATETIME, "timestamp": DATETIME, "time": TIME,
    }.get(type.kind, BLOB)


cdef inline bint is_absent(Reader cell) noexcept nogil:
    return not left(&cell)


cdef inline bint is_null(Reader cell) noexcept nogil:
    return left(&cell) and read_long(&cell) == BRANCH_NULL


cdef inline uint32_t power_of_ten(int exponent) noexcept nogil:
    cdef uint32_t power = 1
    cdef int _
    for _ in range(exponent):
        power *= 10
    return power


cdef inline void multiply_add(Wide* n, uint32_t factor, uint64_t carry) noexcept nogil:
    cdef int i
    for i in range(LIMBS):
        carry += <uint64_t>n.limbs[i] * factor
        n.limbs[i] = <uint32_t>carry
        carry >>= 32


cdef inline uint32_t divide(Wide* n, uint32_t divisor) noexcept nogil:
    """Returns the remainder."""
    cdef uint64_t rest = 0
    cdef int i
    for i in range(LIMBS - 1, -1, -1):
        rest = rest << 32 | n.limbs[i]
        if rest:
            n.limbs[i] = <uint32_t>(rest // divisor)
            rest %= divisor
    return <uint32_t>rest


cdef inline bint is_zero(const Wide* n) noexcept nogil:
    cdef uint32_t any = 0
    cdef int i
    for i in range(LIMBS):
        any |= n.limbs[i]
    return not any


cdef inline void complement(Wide* n) noexcept nogil:
    cdef int i
    for i in range(LIMBS):
        n.limbs[i] = ~n.limbs[i]
    multiply_add(n, 1, 1)


cdef inline Wide widen(uint64_t magnitude, bint negative) noexcept nogil:
    cdef Wide n
    memset(&n, 0, sizeof(n))
    n.limbs[0], n.limbs[1], n.negative = <uint32_t>magnitude, magnitude >> 32, negative
    return n


cdef inline Wide read_wide(Reader* r, Form form) noexcept nogil:
    """What follows the branch of a LONG, BOOLEAN, TIME, DECIMAL or BITS."""
    cdef int64_t small
    cdef Reader digits
    cdef Wide n = widen(0, False)
    cdef size_t place
    cdef uint8_t sign
    if form != DECIMAL and form != BITS:
        small = read_byte(r) if form == BOOLEAN else read_long(r)
        return widen(-<uint64_t>small if small < 0 else <uint64_t>small, small < 0)
    digits = read_blob(r)
    if left(&digits) > LONGEST_NUMBER:
        fail(r)
        return n
    n.negative = form == DECIMAL and left(&digits) and digits.at[0] & 0x80 != 0
    sign = 0xFF if n.negative else 0
    while left(&digits):
        place = left(&digits) - 1
        n.limbs[place >> 2] |= <uint32_t>(read_byte(&digits) ^ sign) << (place & 3) * 8
    if n.negative:
        multiply_add(&n, 1, 1)
    return n


cdef inline double read_double(Reader* r, Form form) noexcept nogil:
    cdef const uint8_t* start = take(r, 4 if form == FLOAT else 8)
    cdef float narrow = 0
    cdef double value = 0
    if start != NULL and form == FLOAT:
        memcpy(&narrow, start, 4)
        return narrow
    if start != NULL:
        memcpy(&value, start, 8)
    return value


cdef inline void spell_wide(Wide n, uint8_t* spelled) noexcept nogil:
    """Big-endian two's complement, in 4 * LIMBS bytes."""
    cdef int i
    if n.negative:
        complement(&n)
    for i in range(4 * LIMBS):
        spelled[4 * LIMBS - 1 - i] = <uint8_t>(n.limbs[i >> 2] >> (i & 3) * 8)


cdef inline void put_decimal(Buffer* out, Wide n) noexcept nogil:
    """As short as it can be, so that equal numbers are equal bytes."""
    cdef uint8_t[4 * LIMBS] spelled
    cdef int start = 0
    spell_wide(n, spelled)
    while start < 4 * LIMBS - 1 and spelled[start] == (0xFF if spelled[start + 1] & 0x80 else 0):
        start += 1
    put_blob(out, &spelled[0] + start, 4 * LIMBS - start)


cdef inline void print_wide(Buffer* out, Wide n, int scale, int width) noexcept nogil:
    """With `scale` digits after the point, and zeros in front up to `width` characters."""
    cdef uint8_t[12 * 9] digits  # least significant first
    cdef int count = 0, i
    cdef uint32_t group
    while not is_zero(&n):
        group = divide(&n, 1000000000)
        for i in range(9):
            digits[count] = group % 10
            group //= 10
            count += 1
    while count and not digits[count - 1]:
        count -= 1
    if n.negative:
        put_byte(out, c'-')
    for i in range(max(count, scale + 1, width - (scale > 0)) - 1, -1, -1):
        put_byte(out, 48 + (digits[i] if i < count else 0))
        if i == scale and scale:
            put_byte(out, c'.')


cdef inline void print_digits(Buffer* out, uint64_t value, int width, char after) noexcept nogil:
    cdef uint8_t[20] text
    cdef int start = 20
    while start and (value or 20 - start < width):
        start -= 1
        text[start] = 48 + value % 10
        value //= 10
    put(out, &text[0] + start, 20 - start)
    if after:
        put_byte(out, after)


cdef inline void print_date(Buffer* out, int64_t days) noexcept nogil:
    cdef int64_t era = (days + 719468) // 146097, day = (days + 719468) % 146097  # years begin in March here
    cdef int64_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365, month
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    print_digits(out, era * 400 + year + (month >= 10), 4, c'-')
    print_digits(out, (month + 2) % 12 + 1, 2, c'-')
    print_digits(out, day - (153 * month + 2) // 5 + 1, 2, 0)


cdef inline void print_clock(Buffer* out, uint64_t microseconds, int scale) noexcept nogil:
    cdef uint64_t seconds = microseconds // 1000000
    print_digits(out, seconds // 3600, 2, c':')
    print_digits(out, seconds // 60 % 60, 2, c':')
    print_digits(out, seconds % 60, 2, c'.' if scale else 0)
    if scale:
        print_digits(out, microseconds % 1000000 // power_of_ten(6 - scale), scale, 0)


cdef inline void print_moment(Buffer* out, int64_t value, Form form, int scale) noexcept nogil:
    """A DATE, DATETIME or TIME."""
    cdef int64_t day = 86400000000LL, clock = (value % day + day) % day
    if form == DATE:
        print_date(out, value)
    elif form == DATETIME:
        print_date(out, (value - clock) // day)
        put_byte(out, c' ')
        print_clock(out, clock, scale)
    else:
        put(out, b"-", value < 0)
        print_clock(out, -<uint64_t>value if value < 0 else <uint64_t>value, scale)

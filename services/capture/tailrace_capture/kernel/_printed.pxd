"""Numbers, dates and times as servers print them, to Avro."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tailrace._bytes cimport Buffer, Reader, fail, left, put_byte, read_byte, reserve


cdef struct Magnitude:  # 288 bits, least significant limb first: enough for 81 digits
    uint32_t limbs[9]
    int used


cdef struct Moment:
    uint64_t year
    uint64_t month
    uint64_t day
    uint64_t hour
    uint64_t minute
    uint64_t second
    uint64_t microsecond


cdef inline uint64_t power_of_ten(int exponent) noexcept nogil:
    cdef uint64_t power = 1
    cdef int _
    for _ in range(exponent):
        power *= 10
    return power


cdef inline bint at_digit(const Reader* r) noexcept nogil:
    return left(r) and c'0' <= r.at[0] <= c'9'


cdef inline bint skip_if(Reader* r, uint8_t sign) noexcept nogil:
    """Step over that byte if it comes next, and say whether it did."""
    if left(r) and r.at[0] == sign:
        read_byte(r)
        return True
    return False


cdef inline uint64_t read_digits(Reader* r) noexcept nogil:
    cdef uint64_t value = 0, digit
    if not at_digit(r):
        fail(r)
    while at_digit(r):
        digit = read_byte(r) - 48
        if value >= 1844674407370955161ULL and (value > 1844674407370955161ULL or digit > 5):
            fail(r)
        value = value * 10 + digit
    return value


cdef inline bint shift_in(Magnitude* m, uint64_t base, uint64_t digit) noexcept nogil:
    """m = m * base + digit. False if that does not fit."""
    cdef int i
    for i in range(m.used):
        digit += m.limbs[i] * base
        m.limbs[i] = <uint32_t>digit
        digit >>= 32
    if digit:
        if m.used == 9:
            return False
        m.limbs[m.used] = <uint32_t>digit
        m.used += 1
    return True


cdef inline void put_magnitude(Buffer* out, const Magnitude* m, bint negative) noexcept nogil:
    """Avro bytes: big-endian two's complement, as short as it can be."""
    cdef uint8_t[37] low_first
    cdef uint8_t sign = 0xFF if negative and m.used else 0
    cdef unsigned int carry = sign & 1
    cdef int size = m.used * 4, i
    cdef uint8_t* room
    for i in range(size):
        carry += <uint8_t>(m.limbs[i >> 2] >> (i & 3) * 8) ^ sign
        low_first[i] = <uint8_t>carry
        carry >>= 8
    low_first[size] = sign
    size += 1
    while size > 1 and low_first[size - 1] == sign and not (low_first[size - 2] ^ sign) & 0x80:
        size -= 1
    room = reserve(out, size + 1)
    if room != NULL:
        room[0] = size << 1
        for i in range(size):
            room[size - i] = low_first[i]
        out.size += size + 1


cdef inline void put_printed_decimal(Buffer* out, Reader* r, int scale) noexcept nogil:
    cdef bint negative = skip_if(r, c'-')
    cdef Magnitude m
    cdef int places = 0
    m.used = 0
    if not at_digit(r):
        fail(r)
    while at_digit(r):
        if not shift_in(&m, 10, read_byte(r) - 48):
            fail(r)
    if skip_if(r, c'.'):
        while at_digit(r) and places < scale:
            places += 1
            if not shift_in(&m, 10, read_byte(r) - 48):
                fail(r)
    if places != scale:
        fail(r)
    put_magnitude(out, &m, negative)


cdef inline bint is_real(const Moment* m) noexcept nogil:
    cdef bint leap = m.year % 4 == 0 and (m.year % 100 != 0 or m.year % 400 == 0)
    cdef uint64_t days = 28 + leap if m.month == 2 else 30 + ((m.month + (m.month >> 3)) & 1)
    return m.year != 0 and m.month != 0 and 1 <= m.day <= days


cdef inline int64_t epoch_days(const Moment* m) noexcept nogil:
    cdef int64_t year = m.year - (m.month <= 2)  # years begin in March here, which puts the leap day last
    cdef int64_t day = (153 * ((m.month + 9) % 12) + 2) // 5 + m.day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + day - 719468


cdef inline int64_t clock_microseconds(const Moment* m) noexcept nogil:
    return ((m.hour * 60 + m.minute) * 60 + m.second) * 1000000 + m.microsecond


cdef inline void put_floating(Buffer* out, double value, bint single) noexcept nogil:
    cdef float narrow = <float>value
    cdef uint32_t narrow_bits = 0
    cdef uint64_t bits = 0
    cdef int i
    memcpy(&bits, &value, 8)
    if single:
        memcpy(&narrow_bits, &narrow, 4)
        bits = narrow_bits
    for i in range(4 if single else 8):
        put_byte(out, <uint8_t>(bits >> 8 * i))


cdef inline void expect(Reader* r, uint8_t separator) noexcept nogil:
    if read_byte(r) != separator:
        fail(r)


cdef inline void read_date(Reader* r, Moment* moment) noexcept nogil:
    moment.year = read_digits(r)
    expect(r, c'-')
    moment.month = read_digits(r)
    expect(r, c'-')
    moment.day = read_digits(r)


cdef inline void read_clock(Reader* r, Moment* moment) noexcept nogil:
    cdef size_t places
    moment.hour = read_digits(r)
    expect(r, c':')
    moment.minute = read_digits(r)
    expect(r, c':')
    moment.second = read_digits(r)
    if skip_if(r, c'.'):
        places = left(r)
        moment.microsecond = read_digits(r)
        places -= left(r)
        if places > 6:
            fail(r)
        else:
            moment.microsecond *= power_of_ten(6 - places)

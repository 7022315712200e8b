"""Digits, and MySQL's packed decimals, to Avro and to text."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from tailrace._bytes cimport Buffer, Reader, fail, put, put_byte, read_big
from tailrace_capture.kernel._printed cimport Magnitude, power_of_ten, put_magnitude, shift_in


cdef struct Groups:  # a packed decimal's groups of up to nine digits, most significant first
    uint32_t values[12]
    int digits[12]
    int count
    int whole  # how many of them come before the point
    bint negative


cdef inline void put_digits(Buffer* out, uint64_t value, int width) noexcept nogil:
    """In decimal, with leading zeros up to `width`, which is at most 20."""
    cdef uint8_t[20] text
    cdef int start = 20
    while value or 20 - start < width:
        start -= 1
        text[start] = 48 + value % 10
        value //= 10
    put(out, &text[0] + start, 20 - start)


cdef inline void put_unsigned(Buffer* out, uint64_t value) noexcept nogil:
    """An unsigned BIGINT, which is an Avro decimal."""
    cdef Magnitude m
    m.limbs[0] = <uint32_t>value
    m.limbs[1] = value >> 32
    m.used = 2
    put_magnitude(out, &m, False)


cdef inline void read_group(Reader* r, Groups* groups, int digits) noexcept nogil:
    cdef int size = 4 if digits == 9 else (digits + 1) // 2
    cdef uint64_t value = read_big(r, size)
    if not groups.count:  # the first bit is the sign, and a negative number has all its bits inverted
        groups.negative = not value >> (size * 8 - 1)
        value ^= 1ULL << (size * 8 - 1)
    if groups.negative:
        value ^= (1ULL << size * 8) - 1
    if value >= power_of_ten(digits):
        fail(r)
    groups.values[groups.count] = <uint32_t>value
    groups.digits[groups.count] = digits
    groups.count += 1


cdef inline void read_groups(Reader* r, Groups* groups, int precision, int scale) noexcept nogil:
    cdef int whole = precision - scale, _
    groups.count = groups.whole = 0
    groups.negative = False
    if whole < 0 or scale < 0 or precision > 81:
        fail(r)
        return
    if whole % 9:
        read_group(r, groups, whole % 9)
    for _ in range(whole // 9):
        read_group(r, groups, 9)
    groups.whole = groups.count
    for _ in range(scale // 9):
        read_group(r, groups, 9)
    if scale % 9:
        read_group(r, groups, scale % 9)


cdef inline void put_packed_decimal(Buffer* out, Reader* r, int precision, int scale) noexcept nogil:
    cdef Groups groups
    cdef Magnitude m
    cdef int i
    read_groups(r, &groups, precision, scale)
    m.used = 0
    for i in range(groups.count):
        shift_in(&m, power_of_ten(groups.digits[i]), groups.values[i])
    put_magnitude(out, &m, groups.negative)


cdef inline void print_packed_decimal(Buffer* out, Reader* r, int precision, int scale) noexcept nogil:
    cdef Groups groups
    cdef bint begun = False
    cdef int i
    read_groups(r, &groups, precision, scale)
    if groups.negative:
        put_byte(out, c'-')
    for i in range(groups.whole):
        put_digits(out, groups.values[i], groups.digits[i] if begun else 0)
        begun |= groups.values[i] != 0
    if not begun:
        put_byte(out, c'0')
    if scale:
        put_byte(out, c'.')
    for i in range(groups.whole, groups.count):
        put_digits(out, groups.values[i], groups.digits[i])

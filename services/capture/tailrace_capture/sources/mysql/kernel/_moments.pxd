"""Dates and times to Avro and to text. The binlog and result rows both come through here, so they agree."""

from libc.stdint cimport int64_t, uint64_t

from tailrace._bytes cimport Buffer, put_byte, put_long
from tailrace._envelope cimport BRANCH_RAW, BRANCH_VALUE
from tailrace_capture.kernel._printed cimport Moment, clock_microseconds, epoch_days, is_real, power_of_ten
from tailrace_capture.sources.mysql.kernel._numbers cimport put_digits


cdef inline Moment unpack_datetime(uint64_t packed) noexcept nogil:
    """From MySQL's in-memory form: bit fields above 24 bits of microseconds."""
    cdef uint64_t months = packed >> 46
    return Moment(
        months // 13, months % 13, packed >> 41 & 31, packed >> 36 & 31, packed >> 30 & 63, packed >> 24 & 63,
        packed & 0xFFFFFF,
    )


cdef inline Moment unpack_time(int64_t packed) noexcept nogil:
    """Likewise, without the sign."""
    cdef uint64_t span = -<uint64_t>packed if packed < 0 else <uint64_t>packed
    return Moment(0, 0, 0, span >> 36 & 1023, span >> 30 & 63, span >> 24 & 63, span & 0xFFFFFF)


cdef inline bint is_printable(const Moment* m) noexcept nogil:
    """Whether MySQL can store it, if only as an impossible date."""
    return (
        m.year <= 9999 and m.month <= 12 and m.day <= 31
        and m.hour < 24 and m.minute < 60 and m.second < 60 and m.microsecond < 1000000
    )


cdef inline void print_date(Buffer* out, const Moment* m) noexcept nogil:
    put_digits(out, m.year, 4)
    put_byte(out, c'-')
    put_digits(out, m.month, 2)
    put_byte(out, c'-')
    put_digits(out, m.day, 2)


cdef inline void print_clock(Buffer* out, const Moment* m, int scale) noexcept nogil:
    put_digits(out, m.hour, 2)
    put_byte(out, c':')
    put_digits(out, m.minute, 2)
    put_byte(out, c':')
    put_digits(out, m.second, 2)
    if scale:
        put_byte(out, c'.')
        put_digits(out, m.microsecond // power_of_ten(6 - scale), scale)


cdef inline bint put_date(Buffer* out, Moment m) noexcept nogil:
    """With its union branch. False if no column can hold it."""
    if not is_printable(&m):
        return False
    if is_real(&m):
        put_long(out, BRANCH_VALUE)
        put_long(out, epoch_days(&m))
    else:
        put_long(out, BRANCH_RAW)
        put_long(out, 10)
        print_date(out, &m)
    return True


cdef inline bint put_datetime(Buffer* out, Moment m, int scale) noexcept nogil:
    """Likewise."""
    if not is_printable(&m):
        return False
    if is_real(&m):
        put_long(out, BRANCH_VALUE)
        put_long(out, epoch_days(&m) * 86400000000LL + clock_microseconds(&m))
    else:
        put_long(out, BRANCH_RAW)
        put_long(out, 20 + scale if scale else 19)
        print_date(out, &m)
        put_byte(out, c' ')
        print_clock(out, &m, scale)
    return True


cdef inline bint put_time(Buffer* out, Moment m, bint negative) noexcept nogil:
    """Likewise."""
    if m.hour > 838 or m.minute > 59 or m.second > 59 or m.microsecond > 999999:
        return False
    put_long(out, BRANCH_VALUE)
    put_long(out, -clock_microseconds(&m) if negative else clock_microseconds(&m))
    return True

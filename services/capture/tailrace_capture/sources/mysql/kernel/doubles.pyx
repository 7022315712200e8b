"""Doubles to and from MySQL's text, exactly."""

from libc.float cimport DBL_MIN
from libc.math cimport fabs, isfinite, signbit
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, strtod

from tailrace._bytes cimport fail, left, put, put_byte, read_byte
from tailrace_capture.kernel._printed cimport at_digit, power_of_ten, skip_if
from tailrace_capture.sources.mysql.kernel._numbers cimport put_digits

cdef enum:
    SAFE_DIGITS = 15  # any decimal this short survives a double


cdef struct Decimal:  # digits * 10 ** exponent
    uint64_t digits
    int exponent


cdef double to_double(Decimal number) noexcept nogil:
    cdef char[48] text
    if number.digits < 1ULL << 53 and -19 <= number.exponent <= 0:  # both are exact, so one rounding is all
        return <double>number.digits / <double>power_of_ten(-number.exponent)
    # With no decimal point, the locale has no say.
    snprintf(text, sizeof(text), "%llue%d", <unsigned long long>number.digits, number.exponent)
    return strtod(text, NULL)


cdef double read_printed_double(Reader* r) noexcept nogil:
    """The server prints at most 17 significant digits; what follows them can only be zeros."""
    cdef bint negative = skip_if(r, c'-'), pointed = False, small
    cdef Decimal number = Decimal(0, 0)
    cdef int digit, exponent = 0
    cdef double value
    if not at_digit(r) or left(r) > 400:
        fail(r)
    while at_digit(r):
        digit = read_byte(r) - 48
        if number.digits < 1000000000000000000ULL:
            number.digits = number.digits * 10 + digit
            number.exponent -= pointed
        elif digit:
            fail(r)
        else:
            number.exponent += not pointed
        pointed = pointed or skip_if(r, c'.')
    if skip_if(r, c'e'):
        small = skip_if(r, c'-')
        skip_if(r, c'+')
        while at_digit(r) and exponent < 1000:
            exponent = exponent * 10 + read_byte(r) - 48
        number.exponent += -exponent if small else exponent
    value = to_double(number)
    if not isfinite(value):
        fail(r)
    return -value if negative else value


cdef Decimal rounded(double value, int count) noexcept nogil:
    cdef char[48] text
    cdef char* at = text
    cdef uint64_t digits = 0
    snprintf(text, sizeof(text), "%.*e", count - 1, value)
    while at[0] != c'e':
        if c'0' <= at[0] <= c'9':
            digits = digits * 10 + at[0] - 48
        at += 1
    return Decimal(digits, atoi(at + 1) - count + 1)


cdef Decimal shortest(double value) noexcept nogil:
    """The fewest digits that come back as `value`, which is finite and above zero."""
    cdef Decimal number
    cdef double scaled = value
    cdef int places = 0, count
    while scaled < 1e15 and places <= SAFE_DIGITS:  # prices and the like, without the C library
        number = Decimal(<uint64_t>(scaled + 0.5), -places)
        if to_double(number) == value:
            return number
        scaled *= 10
        places += 1
    for count in range(1 if value < DBL_MIN else SAFE_DIGITS, 17):
        number = rounded(value, count)
        scaled = to_double(number)
        if scaled < value:  # at a power of two, the doubles above are twice as far apart as those below
            number.digits += 1
            scaled = to_double(number)
        if scaled == value:
            return number
    return rounded(value, 17)


cdef void print_double(Buffer* out, double value, bint mark_whole) noexcept nogil:
    """A finite double as JSON shows it; `mark_whole` gives a whole number its ".0"."""
    cdef Decimal number = shortest(fabs(value)) if value else Decimal(0, 0)
    cdef int count = 1, point, _
    while number.digits and number.digits % 10 == 0:
        number.digits //= 10
        number.exponent += 1
    while number.digits >= power_of_ten(count):
        count += 1
    point = count + number.exponent
    if signbit(value):
        put_byte(out, c'-')
    if point <= -SAFE_DIGITS or (point > SAFE_DIGITS and number.exponent >= 0):
        print_pointed(out, number.digits, count - 1)
        put(out, b"e-", 2 if point <= 0 else 1)
        put_digits(out, 1 - point if point <= 0 else point - 1, 1)
    elif point <= 0:
        put(out, b"0.", 2)
        for _ in range(-point):
            put_byte(out, c'0')
        put_digits(out, number.digits, 1)
    elif number.exponent < 0:
        print_pointed(out, number.digits, -number.exponent)
    else:
        put_digits(out, number.digits * power_of_ten(number.exponent), 1)
        put(out, b".0", 2 if mark_whole else 0)


cdef void print_pointed(Buffer* out, uint64_t digits, int places) noexcept nogil:
    put_digits(out, digits // power_of_ten(places), 1)
    if places:
        put_byte(out, c'.')
        put_digits(out, digits % power_of_ten(places), places)

"""Reads the numbers, intervals, UUIDs and JSON that a text spells. Each returns False if the text is none."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, strlen

from tailrace._bytes cimport Reader, left, read_byte, take
from tailrace.shaping._values cimport Wide, is_zero, multiply_add, widen


cdef enum:
    MOST_DIGITS = 65
    DEEPEST = 100  # MySQL's limit for JSON


cdef inline bint accept(Reader* r, const char* word) noexcept nogil:
    cdef size_t size = strlen(word)
    return left(r) >= size and not memcmp(r.at, word, size) and take(r, size) != NULL


cdef inline Reader take_digits(Reader* r) noexcept nogil:
    cdef Reader digits = r[0]
    while left(r) and c'0' <= r.at[0] <= c'9':
        read_byte(r)
    digits.end = r.at
    return digits


cdef inline bint parse_numeral(Reader text, Wide* n, int* scale, bint whole) noexcept nogil:
    """Only as a server prints one, since "007" would not come back from 7. With `whole`, it must have no point."""
    cdef bint negative = accept(&text, "-"), pointed
    cdef Reader digits = take_digits(&text), fraction
    pointed = accept(&text, ".")
    fraction = take_digits(&text)
    if left(&text) or not left(&digits) or (left(&digits) > 1 and digits.at[0] == c'0'):
        return False
    if pointed and (whole or not left(&fraction)):
        return False
    while left(&fraction) and fraction.end[-1] == c'0':
        fraction.end -= 1
    if left(&digits) + left(&fraction) > MOST_DIGITS + (digits.at[0] == c'0'):
        return False
    n[0], scale[0] = widen(0, negative), left(&fraction)
    while left(&digits):
        multiply_add(n, 10, read_byte(&digits) - c'0')
    while left(&fraction):
        multiply_add(n, 10, read_byte(&fraction) - c'0')
    return not (negative and is_zero(n))


cdef inline bint parse_bits(Reader text, Wide* n) noexcept nogil:
    n[0] = widen(0, False)
    if left(&text) > 64:
        return False
    while left(&text):
        multiply_add(n, 2, read_byte(&text) == c'1')
    return True


cdef inline int64_t small_number(Reader* r, size_t most_digits) noexcept nogil:
    """Negative if there are no digits, or too many."""
    cdef Reader digits = take_digits(r)
    cdef int64_t value = 0
    if not 0 < left(&digits) <= most_digits:
        return -1
    while left(&digits):
        value = 10 * value + read_byte(&digits) - c'0'
    return value


cdef inline int64_t read_sign(Reader* r) noexcept nogil:
    return -1 if not accept(r, "+") and accept(r, "-") else 1


cdef inline bint parse_interval(Reader text, Wide* n) noexcept nogil:
    """In microseconds, from "-2 days +03:04:05.6". Months have no one length, so an interval with any is unfit."""
    cdef int64_t sign = read_sign(&text), number = small_number(&text, 10), total = 0, minutes, seconds, micros = 0
    cdef int64_t clock = 0
    cdef Reader fraction
    cdef int _
    if accept(&text, " days") or accept(&text, " day"):
        if not 0 <= number <= 106751990:
            return False
        total = sign * number * 86400000000LL
        if accept(&text, " "):
            sign = read_sign(&text)
            number = small_number(&text, 10)
    elif not left(&text):
        return False
    if accept(&text, ":"):
        minutes = small_number(&text, 2)
        seconds = small_number(&text, 2) if accept(&text, ":") else -1
        if not 0 <= number <= 2562047787LL or minutes < 0 or seconds < 0:
            return False
        if accept(&text, "."):
            fraction = take_digits(&text)
            for _ in range(6):
                micros = 10 * micros + (read_byte(&fraction) - c'0' if left(&fraction) else 0)
        clock = sign * (((number * 60 + minutes) * 60 + seconds) * 1000000 + micros)
    if (total < 0) == (clock < 0) and (total + clock < 0) != (total < 0):  # the sum has wrapped around
        return False
    total += clock
    n[0] = widen(-<uint64_t>total if total < 0 else <uint64_t>total, total < 0)
    return not left(&text)


cdef inline bint parse_uuid(Reader text, uint8_t* uuid, bint any_case) noexcept nogil:
    """From 32 hex digits, or from 36 characters with dashes."""
    cdef bint dashes = left(&text) == 36
    cdef uint8_t digit
    cdef int i
    for i in range(32):
        if dashes and i in (8, 12, 16, 20) and not accept(&text, "-"):
            return False
        digit = read_byte(&text)
        if any_case and c'A' <= digit <= c'F':
            digit += 32
        if not (c'0' <= digit <= c'9' or c'a' <= digit <= c'f'):
            return False
        digit -= c'0' if digit <= c'9' else c'a' - 10
        uuid[i >> 1] = uuid[i >> 1] | digit if i & 1 else digit << 4
    return not left(&text)


cdef inline bint accept_token(Reader* r, const char* word) noexcept nogil:
    while left(r) and r.at[0] in b" \t\r\n":
        read_byte(r)
    return accept(r, word)


cdef inline bint skip_json_string(Reader* r) noexcept nogil:
    """From just after its opening quote."""
    cdef uint8_t byte = 0
    cdef int _
    while byte != c'"':
        byte = read_byte(r)
        if byte < 0x20:
            return False
        if byte != c'\\':
            continue
        if not accept(r, "u"):
            if read_byte(r) not in b'"\\/bfnrt':
                return False
            continue
        for _ in range(4):
            if read_byte(r) not in b"0123456789abcdefABCDEF":
                return False
    return True


cdef inline bint skip_json_number(Reader* r) noexcept nogil:
    cdef Reader digits
    accept(r, "-")
    digits = take_digits(r)
    if left(&digits) > 1 and digits.at[0] == c'0':
        return False
    if left(&digits) and accept(r, "."):
        digits = take_digits(r)
    if left(&digits) and (accept(r, "e") or accept(r, "E")):
        read_sign(r)
        digits = take_digits(r)
    return left(&digits) != 0


cdef inline bint skip_json(Reader* r, int depth) noexcept nogil:
    cdef bint is_object = accept_token(r, "{"), more
    cdef const char* closer = "}" if is_object else "]"
    if not (is_object or accept(r, "[")):
        if accept(r, '"'):
            return skip_json_string(r)
        return accept(r, "true") or accept(r, "false") or accept(r, "null") or skip_json_number(r)
    if accept_token(r, closer):
        return True
    more = depth < DEEPEST
    while more:
        if is_object and not (accept_token(r, '"') and skip_json_string(r) and accept_token(r, ":")):
            return False
        if not skip_json(r, depth + 1):
            return False
        more = accept_token(r, ",")
    return depth < DEEPEST and accept_token(r, closer)


cdef inline bint is_json(Reader text) noexcept nogil:
    return skip_json(&text, 0) and accept_token(&text, "") and not left(&text)

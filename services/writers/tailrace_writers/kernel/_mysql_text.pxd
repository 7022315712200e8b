"""MySQL's string literals, and JSON documents spelled so that they keep every digit.

The server's JSON parser reads every fraction as a double, and misrounds those with many digits or a large exponent.
Its SQL parser does neither, so a document that holds such a number is built by JSON_OBJECT and JSON_ARRAY.
"""

from libc.stdint cimport uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport atoi, strtod
from libc.string cimport memchr, memcmp, memcpy, strlen

from tailrace._bytes cimport Buffer, Reader, fail, left, put, put_byte, read_byte, reader, reserve, take
from tailrace_writers.kernel._spelling cimport put_text


cdef enum Number:
    MALFORMED
    PARSES  # the JSON parser keeps it
    AS_DOUBLE
    AS_DECIMAL

cdef enum:
    EXACT_DIGITS = 15  # a double holds this many digits, and powers of ten up to the next, exactly
    EXACT_POWER = 22
    MAX_DEPTH = 100


cdef inline void put_quoted(Buffer* out, Reader text) noexcept nogil:
    cdef uint8_t* room = reserve(out, 2 * left(&text) + 2)
    cdef uint8_t byte
    cdef size_t i
    if room == NULL:
        return
    room[0] = c"'"
    room += 1
    for i in range(left(&text)):
        byte = text.at[i]
        if byte == c"'" or byte == c'\\':
            room[0] = c'\\'
            room += 1
        room[0] = byte
        room += 1
    room[0] = c"'"
    out.size = room + 1 - out.data


cdef inline uint8_t peek(const Reader* r) noexcept nogil:
    return r.at[0] if left(r) else 0


cdef inline bint accept(Reader* r, uint8_t byte) noexcept nogil:
    return peek(r) == byte and read_byte(r) == byte


cdef inline size_t skip_digits(Reader* r) noexcept nogil:
    cdef const uint8_t* start = r.at
    while c'0' <= peek(r) <= c'9':
        read_byte(r)
    return r.at - start


cdef inline void skip_string(Reader* r) noexcept nogil:
    """From just after its opening quote."""
    cdef uint8_t byte = 0
    while byte != c'"' and not r.failed:
        byte = read_byte(r)
        if byte == c'\\':
            read_byte(r)


cdef inline bint prints_as_double(const uint8_t* start, size_t size, size_t whole, size_t fraction) noexcept nogil:
    """Whether MySQL would print the nearest double just so: in the fewest digits, and without an exponent."""
    cdef char[48] text
    cdef char[48] printed
    cdef size_t zeros = 0, digits
    cdef double value
    if size >= sizeof(text) or not fraction:
        return False
    if start[size - 1] == c'0':
        return fraction == 1 and whole <= EXACT_DIGITS
    memcpy(text, start, size)
    text[size] = 0
    if whole == 1 and text[size - fraction - 2] == c'0':
        while text[size - fraction + zeros] == c'0':
            zeros += 1
        digits = fraction - zeros
    else:
        digits = whole + fraction
    if zeros >= EXACT_DIGITS or digits > 17:
        return False
    if digits <= EXACT_DIGITS:
        return True
    value = strtod(text, NULL)
    snprintf(printed, sizeof(printed), "%.*f", <int>fraction, value)
    if memcmp(printed, text, size + 1):
        return False
    snprintf(printed, sizeof(printed), "%.*f", <int>fraction - 1, value)
    return strtod(printed, NULL) != value


cdef inline Number read_number(Reader* r) noexcept nogil:
    cdef const uint8_t* start = r.at
    cdef bint negative = accept(r, c'-'), shrinks
    cdef size_t whole = skip_digits(r), fraction = 0, size
    cdef char[4] power
    cdef const char* most = "9223372036854775808" if negative else "18446744073709551615"
    if accept(r, c'.'):
        fraction = skip_digits(r)
        if not fraction:
            return MALFORMED
    if not whole:
        return MALFORMED
    if accept(r, c'e') or accept(r, c'E'):
        shrinks = not accept(r, c'+') and accept(r, c'-')
        size = skip_digits(r)
        if not 0 < size < sizeof(power):
            return MALFORMED
        memcpy(power, r.at - size, size)
        power[size] = 0
        if whole + fraction <= EXACT_DIGITS and atoi(power) + (fraction if shrinks else 0) <= EXACT_POWER:
            return PARSES
        return AS_DOUBLE
    if not fraction:  # an integer is kept if it fits in 64 bits
        if whole < strlen(most) or (whole == strlen(most) and memcmp(r.at - whole, most, whole) <= 0):
            return PARSES
        return AS_DECIMAL
    if not prints_as_double(start, r.at - start, whole, fraction):
        return AS_DECIMAL
    return PARSES if whole + fraction <= EXACT_DIGITS else AS_DOUBLE


cdef inline bint parser_keeps(Reader document) noexcept nogil:
    """Also true of what is not JSON at all, which the server then refuses."""
    cdef Number number
    while left(&document):
        if accept(&document, c'"'):
            skip_string(&document)
        elif peek(&document) == c'-' or c'0' <= peek(&document) <= c'9':
            number = read_number(&document)
            if number != PARSES:
                return number == MALFORMED
        else:
            read_byte(&document)
    return True


cdef inline void skip_spaces(Reader* r) noexcept nogil:
    while peek(r) in b" \t\r\n":
        read_byte(r)


cdef inline bint accept_token(Reader* r, uint8_t byte) noexcept nogil:
    skip_spaces(r)
    return accept(r, byte)


cdef inline bint put_word(Buffer* out, Reader* r, const char* word, size_t size) noexcept nogil:
    if left(r) < size or memcmp(r.at, word, size):
        return False
    put(out, take(r, size), size)
    return True


cdef inline void put_json_string(Buffer* out, Reader* r) noexcept nogil:
    cdef const uint8_t* start = r.at
    skip_string(r)
    if r.failed:
        return
    if memchr(start, c'\\', r.at - start):
        put_text(out, "JSON_UNQUOTE(")
        put_quoted(out, reader(start - 1, r.at - start + 1))
        put_byte(out, c')')
    else:
        put_quoted(out, reader(start, r.at - start - 1))


cdef inline void put_json_value(Buffer* out, Reader* r, int depth) noexcept nogil:
    """Only what parses as JSON reaches the statement unquoted; anything else fails the reader."""
    cdef const uint8_t* start
    cdef bint is_object = accept_token(r, c'{')
    cdef uint8_t closer = c'}' if is_object else c']'
    cdef Number number
    if is_object or accept(r, c'['):
        if depth > MAX_DEPTH:
            fail(r)
        put_text(out, "JSON_OBJECT(" if is_object else "JSON_ARRAY(")
        while not r.failed and not accept_token(r, closer):
            if out.size and out.data[out.size - 1] != c'(':
                if not accept(r, c','):
                    fail(r)
                put_byte(out, c',')
            if is_object:
                if not accept_token(r, c'"'):
                    fail(r)
                put_json_string(out, r)
                if not accept_token(r, c':'):
                    fail(r)
                put_byte(out, c',')
            put_json_value(out, r, depth + 1)
        put_byte(out, c')')
    elif accept(r, c'"'):
        put_json_string(out, r)
    elif not (put_word(out, r, "true", 4) or put_word(out, r, "false", 5) or put_word(out, r, "null", 4)):
        start = r.at
        number = read_number(r)
        if number == MALFORMED:
            fail(r)
            return
        put(out, start, r.at - start)
        if number != AS_DECIMAL and memchr(start, c'.', r.at - start):
            if not memchr(start, c'e', r.at - start) and not memchr(start, c'E', r.at - start):
                put_text(out, "e0")


cdef inline void put_json_expression(Buffer* out, Reader document) noexcept nogil:
    cdef size_t start = out.size
    cdef Reader r = document
    put_text(out, "CAST(")
    put_json_value(out, &r, 0)
    put_text(out, " AS JSON)")
    skip_spaces(&r)
    if r.failed or left(&r):
        out.size = start
        put_quoted(out, document)

"""MySQL's binary JSON, printed exactly as the server prints it."""

from libc.math cimport isfinite
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memmove

from tailrace._bytes cimport left, put, put_blob, put_byte, put_long, read_byte, read_little, reserve, take, take_reader
from tailrace_capture.kernel._printed cimport Moment
from tailrace_capture.sources.mysql.kernel._moments cimport (
    print_clock, print_date, unpack_datetime, unpack_time,
)
from tailrace_capture.sources.mysql.kernel._numbers cimport print_packed_decimal, put_digits
from tailrace_capture.sources.mysql.kernel.doubles cimport print_double

cdef enum:
    SMALL_OBJECT, LARGE_OBJECT, SMALL_ARRAY, LARGE_ARRAY, LITERAL, INT16, UINT16, INT32, UINT32, INT64, UINT64, DOUBLE
    STRING
    OPAQUE = 15

cdef enum:  # the column types that an opaque value can have
    TIMESTAMP = 7
    DATE = 10
    TIME = 11
    DATETIME = 12
    DECIMAL = 246

cdef enum:
    MAX_DEPTH = 128  # the server stops at 100

cdef const char* HEX = b"0123456789abcdef"
cdef const char* BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"


cdef struct Printer:
    Buffer* out
    bint mark_whole
    # No byte of a sound document is read twice. Counting them down stops offsets that overlap from
    # blowing a small document up.
    int64_t unread


cdef bint put_json(Buffer* out, Reader document, bint mark_whole) noexcept nogil:
    """As an Avro string. False if the document is corrupt.

    `mark_whole` gives a whole double its ".0", as MySQL 8 does and 5.7 does not.
    """
    cdef size_t start = out.size, guess, needed, size
    put_long(out, left(&document))  # the text's length nearly always takes as many bytes as this one
    guess = out.size - start
    if not print_json(out, document, mark_whole):
        return False
    if reserve(out, 10) == NULL:
        return True
    size = out.size - start - guess
    needed = 1
    while size << 1 >> 7 * needed:
        needed += 1
    if needed != guess:
        memmove(out.data + start + needed, out.data + start + guess, size)
    out.size = start
    put_long(out, size)
    out.size += size
    return True


cdef void put_printed_json(Buffer* out, Reader text) noexcept nogil:
    """The server's own text, as an Avro string.

    MySQL 5.7 leaves U+001F and base64's line breaks bare, which is not JSON. They get MySQL 8's escapes.
    """
    cdef Reader ahead = text
    cdef size_t size = left(&text), line_breaks = 0, separators = 0
    cdef uint8_t byte
    if memchr(text.at, 0x0A, size) == NULL and memchr(text.at, 0x1F, size) == NULL:
        put_blob(out, text.at, size)
        return
    while left(&ahead):
        byte = read_byte(&ahead)
        line_breaks += byte == 0x0A
        separators += byte == 0x1F
    put_long(out, size + line_breaks + 5 * separators)
    while left(&text):
        byte = read_byte(&text)
        if byte in (0x0A, 0x1F):
            print_escape(out, byte)
        else:
            put_byte(out, byte)


cdef bint print_json(Buffer* out, Reader document, bint mark_whole) noexcept nogil:
    cdef Printer printer = Printer(out, mark_whole, left(&document))
    cdef uint8_t type
    if not left(&document):  # what a NOT NULL column gets in place of a NULL
        put(out, b"null", 4)
        return True
    type = read_byte(&document)
    return print_value(&printer, type, document, 0)


cdef bint print_value(Printer* p, uint8_t type, Reader r, int depth) noexcept nogil:
    cdef uint64_t bits
    cdef double number = 0
    cdef Reader data
    if type <= LARGE_ARRAY:
        return depth < MAX_DEPTH and print_container(p, type, r, depth + 1)
    if type == LITERAL:
        bits = read_byte(&r)
        if bits > 2:
            return False
        put(p.out, <const char*>b"nulltruefalse" + 4 * bits, 5 if bits == 2 else 4)
    elif type == INT16:
        print_signed(p.out, <int16_t>read_little(&r, 2))
    elif type == INT32:
        print_signed(p.out, <int32_t>read_little(&r, 4))
    elif type == INT64:
        print_signed(p.out, <int64_t>read_little(&r, 8))
    elif type == UINT16 or type == UINT32 or type == UINT64:
        put_digits(p.out, read_little(&r, 2 if type == UINT16 else 4 if type == UINT32 else 8), 1)
    elif type == DOUBLE:
        bits = read_little(&r, 8)
        memcpy(&number, &bits, 8)
        if not isfinite(number):
            return False
        print_double(p.out, number, p.mark_whole)
    elif type == STRING:
        data = read_data(&r)
        if not spend(p, left(&data)):
            return False
        print_string(p.out, data)
    elif type == OPAQUE:
        type = read_byte(&r)
        data = read_data(&r)
        if not spend(p, left(&data)) or not print_opaque(p.out, type, data):
            return False
    else:
        return False
    return not r.failed


cdef bint print_container(Printer* p, uint8_t type, Reader r, int depth) noexcept nogil:
    cdef bint keyed = type <= LARGE_OBJECT
    cdef size_t width = 4 if type & 1 else 2
    cdef Reader header = r, keys, values, entry, key
    cdef uint64_t count = read_little(&header, width)
    cdef uint64_t size = read_little(&header, width)
    cdef Reader whole = take_reader(&r, size)  # offsets count from its start
    cdef uint64_t i
    keys = take_reader(&header, count * (width + 2) if keyed else 0)
    values = take_reader(&header, count * (width + 1))
    if header.failed or whole.failed or not spend(p, header.at - whole.at):
        return False
    put_byte(p.out, c'{' if keyed else c'[')
    for i in range(count):
        if i:
            put(p.out, b", ", 2)
        if keyed:
            entry = beyond(whole, read_little(&keys, width))
            key = take_reader(&entry, read_little(&keys, 2))
            if key.failed or not spend(p, left(&key)):
                return False
            print_string(p.out, key)
            put(p.out, b": ", 2)
        type = read_byte(&values)
        entry = take_reader(&values, width)
        if not LITERAL <= type <= (UINT32 if width == 4 else UINT16):  # else the entry holds the value itself
            entry = beyond(whole, read_little(&entry, width))
        if not print_value(p, type, entry, depth):
            return False
    put_byte(p.out, c'}' if keyed else c']')
    return True


cdef inline bint spend(Printer* p, size_t size) noexcept nogil:
    p.unread -= size
    return p.unread >= 0


cdef inline Reader beyond(Reader r, uint64_t offset) noexcept nogil:
    take(&r, offset)
    return r


cdef Reader read_data(Reader* r) noexcept nogil:
    """Bytes after their length, which comes seven bits at a time."""
    cdef uint64_t size = 0, byte
    cdef int i
    for i in range(5):
        byte = read_byte(r)
        size |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            break
    return take_reader(r, size)


cdef void print_signed(Buffer* out, int64_t value) noexcept nogil:
    if value < 0:
        put_byte(out, c'-')
    put_digits(out, -<uint64_t>value if value < 0 else <uint64_t>value, 1)


cdef void print_string(Buffer* out, Reader text) noexcept nogil:
    cdef const uint8_t* plain = text.at
    cdef uint8_t byte
    put_byte(out, c'"')
    while left(&text):
        byte = read_byte(&text)
        if byte >= 0x20 and byte != c'"' and byte != c'\\':
            continue
        put(out, plain, text.at - 1 - plain)
        plain = text.at
        print_escape(out, byte)
    put(out, plain, text.at - plain)
    put_byte(out, c'"')


cdef void print_escape(Buffer* out, uint8_t byte) noexcept nogil:
    put_byte(out, c'\\')
    if byte >= 0x20:
        put_byte(out, byte)
    elif 8 <= byte <= 13 and byte != 11:
        put_byte(out, (<const char*>b"btn fr")[byte - 8])
    else:
        put(out, b"u00", 3)
        put_byte(out, HEX[byte >> 4])
        put_byte(out, HEX[byte & 15])


cdef bint print_opaque(Buffer* out, uint8_t type, Reader data) noexcept nogil:
    cdef int precision, scale
    cdef int64_t packed
    cdef Moment moment
    if type == DECIMAL:
        precision = read_byte(&data)
        scale = read_byte(&data)
        print_packed_decimal(out, &data, precision, scale)
        return not data.failed
    put_byte(out, c'"')
    if type == TIME:
        packed = <int64_t>read_little(&data, 8)
        moment = unpack_time(packed)
        if packed < 0:
            put_byte(out, c'-')
        print_clock(out, &moment, 6)
    elif type == DATE or type == DATETIME or type == TIMESTAMP:
        moment = unpack_datetime(read_little(&data, 8))
        print_date(out, &moment)
        if type != DATE:
            put_byte(out, c' ')
            print_clock(out, &moment, 6)
    else:
        put(out, b"base64:type", 11)
        put_digits(out, type, 1)
        put_byte(out, c':')
        print_base64(out, data)
    put_byte(out, c'"')
    return not data.failed


cdef void print_base64(Buffer* out, Reader data) noexcept nogil:
    """In lines of 76 characters."""
    cdef size_t groups = 0, size, i
    cdef uint32_t bits
    while left(&data):
        if groups and groups % 19 == 0:
            put(out, b"\\n", 2)
        size = min(left(&data), <size_t>3)
        bits = 0
        for i in range(3):
            bits = bits << 8 | (read_byte(&data) if i < size else 0)
        for i in range(4):
            put_byte(out, BASE64[bits >> 18 - 6 * i & 63] if i <= size else c'=')
        groups += 1

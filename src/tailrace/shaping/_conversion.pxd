"""Converts one column's Avro to another type's, by a `conversions.Plan`. Each function says whether the value fits."""

from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memchr, memcmp, memcpy, strlen

from tailrace._bytes cimport Buffer, Reader, left, put, put_blob, put_byte, put_long, read_blob, read_long, reader
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE
from tailrace.shaping._parsing cimport is_json, parse_bits, parse_interval, parse_numeral, parse_uuid, small_number
from tailrace.shaping._values cimport (
    BITS, BLOB, BOOLEAN, DATE, DATETIME, DECIMAL, FLOAT, LIMBS, LONG, TIME, Form, Wide, divide, is_zero, multiply_add,
    print_moment, print_wide, put_decimal, read_double, read_wide, widen
)


cdef extern from "<arpa/inet.h>" nogil:
    enum: AF_INET, AF_INET6
    int inet_pton(int family, const char* text, void* address)
    const char* inet_ntop(int family, const void* address, char* text, unsigned int size)


cdef enum Method:  # the numbers match `conversions.Method`
    UNCONVERTED, BY_COPY, BY_NUMBER, BY_REAL, BY_MOMENT, BY_TEXT, BY_BYTES, BY_UUID, BY_INET, BY_JSON

cdef enum:  # the numbers match `conversions.Flag`
    REQUIRED = 1
    ONE_SPELLING = 2
    FROM_BYTES = 4
    FROM_BITS = 8
    FROM_INTERVAL = 16
    TRIM = 32
    PAD = 64
    NO_PADDING = 128
    IN_BYTES = 256
    KEEP_RAW = 512
    AS_SET = 1024
    AS_YEAR = 2048
    DASHES = 4096
    HEX_SOURCE = 8192
    ANY_CASE = 16384

cdef struct Conversion:
    Method method
    int flags
    Form old, new
    int old_scale, new_scale
    int old_width  # of its text, with zeros in front
    int new_size
    Wide least, most
    int64_t step
    int widest
    Reader labels  # as Avro strings


cdef inline int compare(Wide one, Wide other) noexcept nogil:
    cdef int sign = -1 if one.negative else 1, i
    if one.negative != other.negative:
        return sign
    for i in range(LIMBS - 1, -1, -1):
        if one.limbs[i] != other.limbs[i]:
            return sign if one.limbs[i] > other.limbs[i] else -sign
    return 0


cdef inline int64_t narrowed(Wide n) noexcept nogil:
    cdef uint64_t magnitude = <uint64_t>n.limbs[1] << 32 | n.limbs[0]
    return <int64_t>(-magnitude if n.negative else magnitude)


cdef inline bint convert_number(Buffer* out, const Conversion* how, Reader* cell) noexcept nogil:
    cdef int scale = how.old_scale if how.old == DECIMAL else 0, i
    cdef int wanted = how.new_scale if how.new == DECIMAL else 0
    cdef Wide n
    if how.old != BLOB:
        n = read_wide(cell, how.old)
    elif not (
        parse_interval(read_blob(cell), &n) if how.flags & FROM_INTERVAL
        else parse_bits(read_blob(cell), &n) if how.flags & FROM_BITS
        else parse_numeral(read_blob(cell), &n, &scale, how.flags & ONE_SPELLING)
    ):
        return False
    for i in range(wanted, scale):
        if divide(&n, 10):
            return False
    for i in range(scale, wanted):
        multiply_add(&n, 10, 0)
    if compare(n, how.least) < 0 or compare(n, how.most) > 0 or narrowed(n) % how.step:
        return False
    if how.flags & AS_YEAR and 0 < narrowed(n) < 1901:
        return False
    if how.new == DECIMAL:
        put_decimal(out, n)
    elif how.new == BOOLEAN:
        put_byte(out, not is_zero(&n))
    elif how.new == BITS:
        put_long(out, (how.new_size + 7) // 8)
        for i in range((how.new_size + 7) // 8 - 1, -1, -1):
            put_byte(out, <uint8_t>(<uint64_t>narrowed(n) >> 8 * i))
    else:
        put_long(out, narrowed(n))
    return True


cdef inline bint convert_real(Buffer* out, const Conversion* how, Reader* cell) noexcept nogil:
    cdef double value = <double>read_long(cell) if how.old == LONG else read_double(cell, how.old)
    cdef float single = <float>value
    if how.new != FLOAT:
        put(out, &value, 8)
        return True
    put(out, &single, 4)
    return single == value or isnan(value)


cdef inline bint convert_moment(Buffer* out, const Conversion* how, Reader* cell) noexcept nogil:
    cdef int64_t micros = read_long(cell) * (86400000000LL if how.old == DATE else 1)
    put_long(out, micros // how.step if how.new == DATE else micros)
    return not micros % how.step and narrowed(how.least) <= micros <= narrowed(how.most)


cdef inline bint take_label(Reader* labels, Reader text) noexcept nogil:
    """Move on past the label that equals the text."""
    cdef Reader label
    while left(labels):
        label = read_blob(labels)
        if left(&label) == left(&text) and not memcmp(label.at, text.at, left(&text)):
            return True
    return False


cdef inline bint has_labels(const Conversion* how, Reader text) noexcept nogil:
    """A SET gives its members back in the order of its labels, so they must come in that order."""
    cdef Reader labels = how.labels
    cdef const uint8_t* comma
    if how.flags & AS_SET and not left(&text):
        return True
    while how.flags & AS_SET:
        comma = <const uint8_t*>memchr(text.at, c',', left(&text))
        if comma == NULL:
            break
        if not take_label(&labels, reader(text.at, comma - text.at)):
            return False
        text.at = comma + 1
    return take_label(&labels, text)


cdef inline int64_t fitting_length(const Conversion* how, Reader text) noexcept nogil:
    """The text's length, or -1 if it does not fit."""
    cdef int64_t length = 0
    cdef size_t i
    for i in range(left(&text)):
        if text.at[i] > how.widest:
            return -1
        if how.flags & IN_BYTES or text.at[i] & 0xC0 != 0x80:
            length += 1
    if how.flags & NO_PADDING and left(&text) and text.end[-1] == c' ':
        return -1
    return length if length <= narrowed(how.most) and (not left(&how.labels) or has_labels(how, text)) else -1


cdef inline bint convert_text(Buffer* out, const Conversion* how, Reader* cell, Buffer* printed) noexcept nogil:
    cdef Reader text
    cdef int64_t length, padding, _
    if how.old == BLOB:
        text = read_blob(cell)
    else:
        printed.size = 0
        if how.old in (DATE, DATETIME, TIME):
            print_moment(printed, read_long(cell), how.old, how.old_scale)
        else:
            print_wide(printed, read_wide(cell, how.old), how.old_scale, how.old_width)
        text = reader(printed.data, printed.size)
    while how.flags & TRIM and left(&text) and text.end[-1] == c' ':
        text.end -= 1
    length = fitting_length(how, text)
    padding = narrowed(how.most) - length if how.flags & PAD and length >= 0 else 0
    put_long(out, left(&text) + padding)
    put(out, text.at, left(&text))
    for _ in range(padding):
        put_byte(out, c' ')
    return length >= 0


cdef inline bint convert_uuid(Buffer* out, const Conversion* how, Reader text) noexcept nogil:
    cdef const char* digits = "0123456789abcdef"
    cdef bint any_spelling = not how.flags & ONE_SPELLING
    cdef uint8_t[16] uuid
    cdef int i
    if how.flags & FROM_BYTES:
        if left(&text) != 16:
            return False
        memcpy(uuid, text.at, 16)
    elif not any_spelling and left(&text) != (32 if how.flags & HEX_SOURCE else 36):
        return False
    elif not parse_uuid(text, uuid, any_spelling or how.flags & ANY_CASE):
        return False
    if how.new_size == 16:
        put_blob(out, uuid, 16)
        return True
    put_long(out, how.new_size)
    for i in range(16):
        if how.flags & DASHES and i in (4, 6, 8, 10):
            put_byte(out, c'-')
        put_byte(out, digits[uuid[i] >> 4])
        put_byte(out, digits[uuid[i] & 15])
    return True


cdef inline bint convert_inet(Buffer* out, const Conversion* how, Reader text) noexcept nogil:
    """As PostgreSQL prints an address: in its shortest form, and without a mask that covers all of it."""
    cdef const uint8_t* slash = NULL if how.flags & FROM_BYTES else <const uint8_t*>memchr(text.at, c'/', left(&text))
    cdef size_t size = left(&text) if slash == NULL else <size_t>(slash - text.at)
    cdef bint six = size == 16 if how.flags & FROM_BYTES else memchr(text.at, c':', size) != NULL
    cdef int64_t whole = 128 if six else 32, mask = whole
    cdef uint8_t[16] address
    cdef char[64] spelled
    cdef Reader rest
    if how.flags & FROM_BYTES:
        if size != 16 and size != 4:
            return False
        memcpy(address, text.at, size)
    else:
        if size >= sizeof(spelled) or memchr(text.at, 0, size) != NULL:
            return False
        memcpy(spelled, text.at, size)
        spelled[size] = 0
        if inet_pton(AF_INET6 if six else AF_INET, spelled, address) != 1:
            return False
    if slash != NULL:
        rest = reader(slash + 1, text.end - slash - 1)
        mask = small_number(&rest, 3)
        if left(&rest) or not 0 <= mask <= whole:
            return False
    inet_ntop(AF_INET6 if six else AF_INET, address, spelled, sizeof(spelled))
    size = strlen(spelled)
    if mask != whole:
        size += snprintf(&spelled[size], sizeof(spelled) - size, "/%d", <int>mask)
    put_blob(out, spelled, size)
    if how.flags & FROM_BYTES or not how.flags & ONE_SPELLING:
        return True
    return size == left(&text) and not memcmp(spelled, text.at, size)


cdef inline bint convert(Buffer* out, const Conversion* how, Reader cell, Buffer* printed) noexcept nogil:
    """A whole cell, which `skip_value` has checked. If it does not fit, what was written is of no use."""
    cdef Reader whole = cell, data
    cdef int64_t branch = read_long(&cell)
    if branch == BRANCH_NULL or branch == BRANCH_RAW or how.method == BY_COPY:
        put(out, whole.at, left(&whole))
        if branch == BRANCH_NULL:
            return not how.flags & REQUIRED
        if how.method == BY_COPY or not how.flags & KEEP_RAW:
            return how.method == BY_COPY
        if how.method != BY_TEXT:
            return True
        data = read_blob(&cell)
        return fitting_length(how, read_blob(&cell) if read_long(&cell) else data) >= 0
    put_long(out, BRANCH_VALUE)
    if how.method == BY_NUMBER:
        return convert_number(out, how, &cell)
    if how.method == BY_REAL:
        return convert_real(out, how, &cell)
    if how.method == BY_MOMENT:
        return convert_moment(out, how, &cell)
    if how.method == BY_TEXT:
        return convert_text(out, how, &cell, printed)
    data = read_blob(&cell)
    if how.method == BY_UUID:
        return convert_uuid(out, how, data)
    if how.method == BY_INET:
        return convert_inet(out, how, data)
    put_blob(out, data.at, left(&data))
    return is_json(data) if how.method == BY_JSON else narrowed(how.least) <= <int64_t>left(&data) <= narrowed(how.most)

"""A `where` as a tree that tests rows of Avro. Whatever is compared is first made into a key (see filters.pyi)."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport strtod
from libc.string cimport memcmp, memcpy

from tailrace._bytes cimport Buffer, left, put, put_byte, read_blob, read_byte, read_long, reader, release
from tailrace._envelope cimport BRANCH_RAW, BRANCH_VALUE
from tailrace.shaping._values cimport (
    DOUBLE, FLOAT, LIMBS, Form, Wide, divide, form_of, is_absent, is_null, multiply_add, power_of_ten, print_digits,
    print_moment, print_wide, read_double, read_wide, spell_wide, widen
)

from tailrace.shaping.collation import RAW_BYTES

EXACT_KEY_BYTES = 4 * LIMBS

cdef enum:
    LESS = 1
    EQUAL = 2
    GREATER = 4

cdef uint32_t FIRST_RAW_BYTE = RAW_BYTES
cdef dict ACCEPTED = {
    "=": EQUAL, "<=>": EQUAL, "<>": LESS | GREATER, "<": LESS, "<=": LESS | EQUAL, ">": GREATER, ">=": GREATER | EQUAL
}


cdef struct Run:
    uint64_t first
    uint64_t size
    size_t start  # of its first weight
    size_t width
    uint32_t step


cdef int order(Reader one, Reader other, Reader pad) noexcept nogil:
    """As memcmp. Unless `pad` is empty, the shorter key goes on with it for ever."""
    cdef size_t shared = min(left(&one), left(&other)), i
    cdef int sign = 1 if left(&one) > shared else -1
    cdef int found = memcmp(one.at, other.at, shared) if shared else 0
    cdef Reader longer = one if sign > 0 else other
    if found or left(&one) == left(&other):
        return found
    if not left(&pad):
        return sign
    for i in range(shared, left(&longer)):
        if found == 0:
            found = longer.at[i] - pad.at[i % left(&pad)]
    return found * sign


cdef inline Reader held(const Buffer* buffer) noexcept nogil:
    return reader(buffer.data, buffer.size)


cdef inline uint32_t read_utf8(Reader* r) noexcept nogil:
    cdef uint32_t point = read_byte(r)
    cdef int count = 1 if point < 0xC0 else 2 if point < 0xE0 else 3 if point < 0xF0 else 4, _
    if count > 1:
        point &= 0x7F >> count
    for _ in range(count - 1):
        point = point << 6 | read_byte(r) & 0x3F
    return point


@cython.final
cdef class Weights:
    cdef Buffer runs, weights, pad
    cdef const Run* common[256]
    cdef uint32_t least_follower  # no contraction has a lower second character
    cdef bint one_byte

    def __cinit__(self, collation):
        cdef Run run
        cdef bytes weight
        cdef int code
        self.one_byte = collation.one_byte
        self.least_follower = 1 << 21
        for first, size, weight, step in collation.runs():
            run = Run(first, size, self.weights.size, len(weight), step)
            put(&self.runs, &run, sizeof(Run))
            put(&self.weights, <const char*>weight, len(weight))
            if first >> 21:
                self.least_follower = min(self.least_follower, (first >> 21 if first >> 42 else first) & 0x1FFFFF)
        if self.runs.failed or self.weights.failed:
            raise MemoryError
        for code in range(256):
            self.common[code] = self.find(code)
        if collation.pads:
            self.put_weight(&self.pad, self.common[32], 32)

    def __dealloc__(self):
        release(&self.runs)
        release(&self.weights)
        release(&self.pad)

    def key(self, str text not None):
        cdef bytes data = text.encode()
        cdef Buffer out = Buffer(NULL, 0, 0, False)
        try:
            if not self.weigh(&out, reader(<const char*>data, len(data)), False):
                return None
            if out.failed:
                raise MemoryError
            return (<const char*>out.data)[:out.size] if out.size else b""
        finally:
            release(&out)

    cdef const Run* find(self, uint64_t code) noexcept nogil:
        cdef const Run* runs = <const Run*>self.runs.data
        cdef size_t low = 0, high = self.runs.size // sizeof(Run), middle
        while low < high:
            middle = (low + high) // 2
            if code < runs[middle].first:
                high = middle
            elif code - runs[middle].first >= runs[middle].size:
                low = middle + 1
            else:
                return &runs[middle]
        return NULL

    cdef bint put_weight(self, Buffer* out, const Run* run, uint64_t code) noexcept nogil:
        cdef uint64_t carry
        cdef size_t i
        if run == NULL:
            return False
        put(out, self.weights.data + run.start, run.width)
        carry = 0 if out.failed else (code - run.first) * run.step
        for i in range(run.width if carry else 0):
            carry += out.data[out.size - 1 - i]
            out.data[out.size - 1 - i] = <uint8_t>carry
            carry >>= 8
        return True

    cdef uint64_t read_code(self, Reader* text) noexcept nogil:
        """The longest contraction that comes next, or else one character."""
        cdef uint64_t code = read_utf8(text), longer
        cdef Reader ahead = text[0]
        cdef uint32_t second = read_utf8(&ahead)
        cdef int _
        if not code or second < self.least_follower:
            return code
        longer = code << 21 | second
        for _ in range(2):
            if not ahead.failed and self.find(longer) != NULL:
                code, text[0] = longer, ahead
            longer = longer << 21 | read_utf8(&ahead)
        return code

    cdef bint weigh(self, Buffer* out, Reader text, bint raw) noexcept nogil:
        """Into an empty buffer. False if the charset lacks one of the characters."""
        cdef size_t pad = self.pad.size
        cdef bint known = True
        cdef uint64_t code
        while left(&text):
            code = FIRST_RAW_BYTE + read_byte(&text) if raw and self.one_byte else self.read_code(&text)
            known &= self.put_weight(out, self.common[code] if code < 256 else self.find(code), code)
        while pad and out.size >= pad and not memcmp(out.data + out.size - pad, self.pad.data, pad):
            out.size -= pad
        return known


cdef class Operand:
    cdef size_t place
    cdef Form form
    cdef Reader pad

    def __init__(self, place, type):
        self.place = place
        self.form = form_of(type)

    cdef Answer key(self, const Reader* row, Buffer* room, Reader* key, Scratch* scratch) noexcept nogil:
        """YES if there is a key, which may lie in `room`; UNKNOWN for NULL."""
        cdef Reader cell = row[self.place]
        cdef int64_t branch
        if is_absent(cell):
            return UNDECIDED
        if is_null(cell):
            return UNKNOWN
        branch = read_long(&cell)
        room.size = 0
        key[0] = self.spell(&cell, branch, room)
        scratch.corrupt |= cell.failed
        return YES

    cdef Reader spell(self, Reader* value, int64_t branch, Buffer* room) noexcept nogil:
        return read_blob(value)


@cython.final
cdef class Bytes(Operand):
    pass


@cython.final
cdef class Constant(Operand):
    cdef bytes kept
    cdef Reader constant

    def __init__(self, bytes key not None):
        self.kept = key
        self.constant = reader(<const char*>key, len(key))

    cdef Answer key(self, const Reader* row, Buffer* room, Reader* key, Scratch* scratch) noexcept nogil:
        key[0] = self.constant
        return YES


cdef inline Wide read_remainder(Reader* value, Form form, uint32_t divisor) noexcept nogil:
    cdef Wide n = read_wide(value, form)
    cdef uint32_t rest
    if not divisor:
        return n
    rest = divide(&n, divisor)
    return widen(rest, n.negative and rest)


@cython.final
cdef class Exact(Operand):
    cdef int shift
    cdef uint32_t divisor

    def __init__(self, place, type, digits, divisor):
        super().__init__(place, type)
        self.shift = max(digits - type.scale, 0)
        self.divisor = divisor

    cdef Reader spell(self, Reader* value, int64_t branch, Buffer* room) noexcept nogil:
        cdef Wide n
        cdef uint8_t[4 * LIMBS] spelled
        cdef int rest
        if branch == BRANCH_RAW:  # PostgreSQL's NaN comes after every number
            for rest in range(4 * LIMBS):
                put_byte(room, 0xFF)
            return held(room)
        n = read_remainder(value, self.form, self.divisor)
        for rest in range(self.shift, 0, -9):
            multiply_add(&n, power_of_ten(min(rest, 9)), 0)
        spell_wide(n, spelled)
        spelled[0] ^= 0x80
        put(room, spelled, sizeof(spelled))
        return held(room)


@cython.final
cdef class Approximate(Operand):
    cdef int scale
    cdef uint32_t divisor

    def __init__(self, place, type, divisor=0):
        super().__init__(place, type)
        self.scale = type.scale
        self.divisor = divisor

    cdef Reader spell(self, Reader* value, int64_t branch, Buffer* room) noexcept nogil:
        cdef double number
        cdef uint64_t bits = 0
        cdef int shift
        if self.form == FLOAT or self.form == DOUBLE:
            number = read_double(value, self.form)
        elif branch == BRANCH_RAW:
            number = NAN
        else:  # with no decimal point, the locale has no say
            print_wide(room, read_remainder(value, self.form, self.divisor), 0, 0)
            put(room, b"e-", 2)
            print_digits(room, self.scale, 1, 0)
            put_byte(room, 0)
            number = 0 if room.failed else strtod(<const char*>room.data, NULL)
            room.size = 0
        if number != 0:
            memcpy(&bits, &number, 8)
        bits = ~bits if number < 0 else bits | 1ULL << 63
        for shift in range(56, -8, -8):
            put_byte(room, <uint8_t>(bits >> shift))
        return held(room)


@cython.final
cdef class Moment(Operand):
    cdef Reader spell(self, Reader* value, int64_t branch, Buffer* room) noexcept nogil:
        cdef const char* zero = b"0000-00-00 00:00:00.000000"
        cdef Reader text
        if branch == BRANCH_VALUE:
            print_moment(room, read_long(value), self.form, 6)
        else:
            text = read_blob(value)
            if left(&text) > 4 and (text.at[0] == c'-' or text.end[-1] == c'C'):  # -infinity, or a year BC
                put_byte(room, c'-')
            elif left(&text) > 4 and text.at[4] != c'-':  # infinity, or a year after 9999
                put_byte(room, c'~')
            put(room, text.at, left(&text))
        if room.size < 26:
            put(room, zero + room.size, 26 - room.size)
        return held(room)


@cython.final
cdef class Text(Operand):
    cdef Weights weights

    def __init__(self, place, type, Weights weights not None):
        super().__init__(place, type)
        self.weights = weights
        self.pad = held(&weights.pad)

    cdef Reader spell(self, Reader* value, int64_t branch, Buffer* room) noexcept nogil:
        self.weights.weigh(room, read_blob(value), branch == BRANCH_RAW)
        return held(room)


cdef class Filter:
    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        return UNDECIDED


@cython.final
cdef class Always(Filter):
    cdef Answer answer

    def __cinit__(self, answer):
        self.answer = UNKNOWN if answer is None else YES if answer else NO

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        return self.answer


@cython.final
cdef class Not(Filter):
    cdef Filter part

    def __cinit__(self, Filter part not None):
        self.part = part

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        cdef Answer answer = self.part.test(row, scratch)
        return YES if answer == NO else NO if answer == YES else answer


@cython.final
cdef class Junction(Filter):
    cdef Filter one, other
    cdef Answer decisive

    def __cinit__(self, Filter one not None, Filter other not None, either):
        self.one, self.other = one, other
        self.decisive = YES if either else NO

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        cdef Answer first = self.one.test(row, scratch), second
        if first == self.decisive:
            return first
        second = self.other.test(row, scratch)
        return second if second == self.decisive or second > first else first


@cython.final
cdef class IsNull(Filter):
    cdef size_t place

    def __cinit__(self, place):
        self.place = place

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        return UNDECIDED if is_absent(row[self.place]) else YES if is_null(row[self.place]) else NO


@cython.final
cdef class Comparison(Filter):
    cdef Operand one, other
    cdef int accepted
    cdef bint null_safe

    def __cinit__(self, Operand one not None, operator, Operand other not None):
        self.one, self.other = one, other
        self.accepted = ACCEPTED[operator]
        self.null_safe = operator == "<=>"

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        cdef Reader one, other
        cdef Answer first = self.one.key(row, &scratch.one, &one, scratch)
        cdef Answer second = self.other.key(row, &scratch.other, &other, scratch)
        cdef int found
        if first == UNDECIDED or second == UNDECIDED:
            return UNDECIDED
        if first == UNKNOWN or second == UNKNOWN:
            return UNKNOWN if not self.null_safe else YES if first == second else NO
        found = order(one, other, self.one.pad)
        return YES if self.accepted & (LESS if found < 0 else GREATER if found else EQUAL) else NO


@cython.final
cdef class In(Filter):
    cdef Operand operand
    cdef list kept
    cdef Buffer keys  # of readers, in order
    cdef Answer otherwise

    def __cinit__(self, Operand operand not None, keys, has_null):
        cdef bytes key
        cdef Reader choice
        self.operand = operand
        self.kept = sorted(keys)
        self.otherwise = UNKNOWN if has_null else NO
        for key in self.kept:
            choice = reader(<const char*>key, len(key))
            put(&self.keys, &choice, sizeof(Reader))
        if self.keys.failed:
            raise MemoryError

    def __dealloc__(self):
        release(&self.keys)

    cdef Answer test(self, const Reader* row, Scratch* scratch) noexcept nogil:
        cdef Reader key
        cdef Answer answer = self.operand.key(row, &scratch.one, &key, scratch)
        cdef size_t low = 0, high = self.keys.size // sizeof(Reader), middle
        cdef int found
        if answer != YES:
            return answer
        while low < high:
            middle = (low + high) // 2
            found = order(key, (<const Reader*>self.keys.data)[middle], reader(NULL, 0))
            if not found:
                return YES
            low, high = (low if found < 0 else middle + 1), (middle if found < 0 else high)
        return self.otherwise

"""Text in the source's charsets, as an Avro string or, where that would lose bytes, as RawText."""

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from tailrace._bytes cimport (
    left, put_blob, put_byte, put_long, read_big, read_byte, read_little, reader, release, reserve
)
from tailrace._envelope cimport BRANCH_NULL, BRANCH_RAW, BRANCH_VALUE

UNICODE_WIDTHS = {
    "ascii": 1, "binary": 1, "utf8": 3, "utf8mb3": 3, "utf8mb4": 4, "ucs2": 2, "utf16": 4, "utf16le": 4, "utf32": 4
}
cdef dict SCHEMES = {
    "binary": UTF8, "utf8": UTF8, "utf8mb3": UTF8, "utf8mb4": UTF8,
    "ucs2": UCS2, "utf16": UTF16, "utf16le": UTF16LE, "utf32": UTF32,
}

cdef enum:  # a character is its code point, with these flags above it
    POINT = 0x1FFFFF
    ONE_WAY = 1 << 24  # the server turns its code point into other bytes
    NO_UNICODE = 1 << 25
    UNMAPPED = NO_UNICODE | 0xFFFD

cdef enum:  # codes of one and two bytes are their own slots
    TRIPLES = 0x10000  # EUC-JP's, after their 0x8F
    QUADS = 0x20000  # GB 18030's, counted from 81 30 81 30
    BASIC_QUADS = 39420
    FIRST_SUPPLEMENTARY_QUAD = 189000


cdef class Charset:
    def __init__(self, str name, int width, characters=()):
        cdef size_t slots = 256 if width == 1 else TRIPLES if width == 2 else QUADS + BASIC_QUADS
        cdef size_t slot
        if self.name is not None:
            raise TypeError("a Charset cannot be changed")
        self.name = name
        self.width = width
        self.encoding.scheme = SCHEMES.get(name, MAPPED)
        self.encoding.keeps_ascii = self.encoding.scheme == UTF8
        self.encoding.width = width
        if self.encoding.scheme != MAPPED:
            return
        self.encoding.characters = <uint32_t*>malloc(slots * sizeof(uint32_t))
        if self.encoding.characters == NULL:
            raise MemoryError
        for slot in range(slots):
            self.encoding.characters[slot] = slot if slot < 128 and name == "ascii" else UNMAPPED
        for code, point, returns in characters:
            slot = slot_of(code)
            if slot >= slots:
                raise ValueError(f"{name} has no code {code:#x}")
            self.encoding.characters[slot] = checked(point) | (0 if returns else ONE_WAY)
        self.encoding.keeps_ascii = True
        for slot in range(128):
            self.encoding.keeps_ascii &= self.encoding.characters[slot] == slot

    def __dealloc__(self):
        free(self.encoding.characters)

    def decode(self, bytes data not None):
        cdef Reader text = reader(<const char*>data, len(data))
        cdef Buffer out = Buffer(NULL, 0, 0, False)
        cdef uint32_t flags = 0
        try:
            transcode(&out, &self.encoding, text, measure(&self.encoding, text, &flags))
            if out.failed:
                raise MemoryError
            return (<const char*>out.data)[:out.size].decode("utf-8")
        finally:
            release(&out)


cdef void put_text(Buffer* out, const Encoding* encoding, Reader text) noexcept nogil:
    """A textual column's value, union branch included."""
    cdef uint32_t flags = 0
    cdef size_t size
    if encoding.keeps_ascii and is_ascii(text):
        put_byte(out, BRANCH_VALUE << 1)
        put_blob(out, text.at, left(&text))
        return
    size = measure(encoding, text, &flags)
    if flags & (ONE_WAY | NO_UNICODE):
        put_long(out, BRANCH_RAW)
        put_blob(out, text.at, left(&text))
    if flags & NO_UNICODE:
        put_long(out, BRANCH_NULL)
        return
    put_long(out, BRANCH_VALUE)
    if encoding.scheme == UTF8:
        put_blob(out, text.at, size)
    else:
        put_long(out, size)
        transcode(out, encoding, text, size)


cdef inline bint is_ascii(Reader text) noexcept nogil:
    cdef uint64_t seen = 0, word = 0
    while left(&text) >= 8:
        memcpy(&word, text.at, 8)
        seen |= word
        text.at += 8
    while left(&text):
        seen |= read_byte(&text)
    return not seen & 0x8080808080808080ULL


cdef size_t measure(const Encoding* encoding, Reader text, uint32_t* flags) noexcept nogil:
    """The size in UTF-8. The flags of all characters are added to `flags`."""
    cdef size_t size = 0
    cdef uint32_t character, seen = 0
    while left(&text):
        character = read_character(encoding, &text)
        seen |= character
        size += utf8_size(character & POINT)
    flags[0] |= seen
    return size


cdef void transcode(Buffer* out, const Encoding* encoding, Reader text, size_t size) noexcept nogil:
    cdef uint8_t* room = reserve(out, size)
    cdef uint32_t point
    cdef int count, i
    if room == NULL:
        return
    while left(&text):
        point = read_character(encoding, &text) & POINT
        count = utf8_size(point)
        for i in range(count - 1, 0, -1):
            room[i] = 0x80 | point & 0x3F
            point >>= 6
        room[0] = <uint8_t>(point if count == 1 else point | 0xF00 >> count)
        room += count
    out.size += size


cdef inline int utf8_size(uint32_t point) noexcept nogil:
    return 1 if point < 0x80 else 2 if point < 0x800 else 3 if point < 0x10000 else 4


cdef inline uint32_t checked(uint64_t point) noexcept nogil:
    return UNMAPPED if point > 0x10FFFF or 0xD800 <= point <= 0xDFFF else point


cdef inline uint32_t read_character(const Encoding* encoding, Reader* r) noexcept nogil:
    """Always moves on by a byte or more."""
    cdef uint64_t unit, low
    if encoding.scheme == UTF8:
        return read_utf8(r)
    if encoding.scheme == MAPPED:
        return read_mapped(encoding, r)
    unit = read_unit(encoding, r)
    if 0xD800 <= unit < 0xDC00 and encoding.scheme in (UTF16, UTF16LE):
        low = read_unit(encoding, r)
        if 0xDC00 <= low <= 0xDFFF:
            unit = 0x10000 + ((unit & 0x3FF) << 10 | low & 0x3FF)
    return UNMAPPED if r.failed else checked(unit)


cdef inline uint64_t read_unit(const Encoding* encoding, Reader* r) noexcept nogil:
    return read_little(r, 2) if encoding.scheme == UTF16LE else read_big(r, 4 if encoding.scheme == UTF32 else 2)


cdef inline uint32_t read_utf8(Reader* r) noexcept nogil:
    cdef uint32_t point = read_byte(r)
    cdef int count, _
    if point < 0x80:
        return point
    if point < 0xC2 or point > 0xF4:
        return UNMAPPED
    count = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> count
    for _ in range(count - 1):
        if not left(r) or r.at[0] & 0xC0 != 0x80:
            return UNMAPPED
        point = point << 6 | read_byte(r) & 0x3F
    return checked(point) if utf8_size(point) == count else UNMAPPED


cdef uint32_t read_mapped(const Encoding* encoding, Reader* r) noexcept nogil:
    """The shortest code that has a character: no character's code begins another's."""
    cdef uint32_t code = read_byte(r)
    cdef uint32_t character = encoding.characters[code]
    cdef Reader ahead = r[0]
    cdef size_t slot
    cdef int size = 1
    while character == UNMAPPED and code >= 0x80 and size < encoding.width and left(&ahead):
        code = code << 8 | read_byte(&ahead)
        size += 1
        slot = slot_of(code)
        if slot < QUADS + BASIC_QUADS:
            character = encoding.characters[slot]
        elif QUADS + FIRST_SUPPLEMENTARY_QUAD <= slot < QUADS + FIRST_SUPPLEMENTARY_QUAD + 0x100000:
            character = 0x10000 + slot - QUADS - FIRST_SUPPLEMENTARY_QUAD
    if character != UNMAPPED:
        r[0] = ahead
    return character


cdef inline size_t slot_of(uint32_t code) noexcept nogil:
    """Beyond every map if no charset has such a code."""
    cdef uint32_t a = (code >> 24) - 0x81, b = (code >> 16 & 0xFF) - 0x30
    cdef uint32_t c = (code >> 8 & 0xFF) - 0x81, d = (code & 0xFF) - 0x30
    if code < TRIPLES:
        return code
    if code >> 16 == 0x8F:
        return TRIPLES + (code & 0xFFFF)
    if a < 126 and b < 10 and c < 126 and d < 10:
        return QUADS + ((a * 10 + b) * 126 + c) * 10 + d
    return <size_t>-1

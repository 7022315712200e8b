"""The one bounds-checked reader and the growable buffer that every kernel uses. Nothing here needs the GIL.

Failure is sticky: after a bad read or a failed allocation every later call does nothing, so a kernel
checks `failed` once per row or value and raises from there.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy


cdef struct Reader:
    const uint8_t* at
    const uint8_t* end
    bint failed


cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity
    bint failed


cdef inline Reader reader(const void* start, size_t size) noexcept nogil:
    cdef Reader made
    made.at = <const uint8_t*>start
    made.end = made.at + size
    made.failed = False
    return made


cdef inline size_t left(const Reader* r) noexcept nogil:
    return <size_t>(r.end - r.at)


cdef inline void fail(Reader* r) noexcept nogil:
    r.failed = True
    r.at = r.end


cdef inline const uint8_t* take(Reader* r, uint64_t size) noexcept nogil:
    """The next `size` bytes, or NULL."""
    cdef const uint8_t* start = r.at
    if r.failed or size > left(r):
        fail(r)
        return NULL
    r.at += size
    return start


cdef inline Reader take_reader(Reader* r, uint64_t size) noexcept nogil:
    """A reader over the next `size` bytes; if they are not there, both readers have failed."""
    cdef const uint8_t* start = take(r, size)
    cdef Reader part = reader(r.end if start == NULL else start, 0 if start == NULL else size)
    part.failed = r.failed
    return part


cdef inline uint8_t read_byte(Reader* r) noexcept nogil:
    if r.at >= r.end:
        fail(r)
        return 0
    r.at += 1
    return r.at[-1]


cdef inline uint64_t read_little(Reader* r, size_t size) noexcept nogil:
    cdef const uint8_t* start = take(r, size)
    cdef uint64_t value = 0
    while start != NULL and size:
        size -= 1
        value = value << 8 | start[size]
    return value


cdef inline uint64_t read_big(Reader* r, size_t size) noexcept nogil:
    cdef const uint8_t* start = take(r, size)
    cdef uint64_t value = 0
    cdef size_t i
    if start != NULL:
        for i in range(size):
            value = value << 8 | start[i]
    return value


cdef inline int64_t read_long(Reader* r) noexcept nogil:
    """An Avro int or long."""
    cdef uint64_t value = 0
    cdef unsigned int shift = 0
    cdef uint8_t byte
    while shift < 70:
        byte = read_byte(r)
        value |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return <int64_t>(value >> 1) ^ -<int64_t>(value & 1)
        shift += 7
    fail(r)
    return 0


cdef inline Reader read_blob(Reader* r) noexcept nogil:
    """Avro bytes or an Avro string."""
    cdef uint64_t size = <uint64_t>read_long(r)
    return take_reader(r, size)


cdef inline uint8_t* reserve(Buffer* b, size_t size) noexcept nogil:
    """Room for `size` more bytes, or NULL. The caller adds what it used to `b.size`."""
    cdef size_t capacity
    cdef uint8_t* data
    if b.failed:
        return NULL
    if b.data == NULL or size > b.capacity - b.size:
        capacity = b.size + size + (b.size >> 1) + 256
        data = <uint8_t*>realloc(b.data, capacity) if capacity > size else NULL
        if data == NULL:
            b.failed = True
            return NULL
        b.data = data
        b.capacity = capacity
    return b.data + b.size


cdef inline void release(Buffer* b) noexcept nogil:
    free(b.data)
    b.data = NULL
    b.size = b.capacity = 0
    b.failed = False


cdef inline void put(Buffer* b, const void* start, size_t size) noexcept nogil:
    cdef uint8_t* room = reserve(b, size)
    if room != NULL and size:
        memcpy(room, start, size)
        b.size += size


cdef inline void put_byte(Buffer* b, uint8_t value) noexcept nogil:
    cdef uint8_t* room = reserve(b, 1)
    if room != NULL:
        room[0] = value
        b.size += 1


cdef inline void put_long(Buffer* b, int64_t value) noexcept nogil:
    cdef uint64_t rest = (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)
    cdef uint8_t* room = reserve(b, 10)
    if room == NULL:
        return
    while rest >= 0x80:
        room[0] = <uint8_t>(rest | 0x80)
        room += 1
        rest >>= 7
    room[0] = <uint8_t>rest
    b.size = room + 1 - b.data


cdef inline void put_blob(Buffer* b, const void* start, size_t size) noexcept nogil:
    put_long(b, size)
    put(b, start, size)

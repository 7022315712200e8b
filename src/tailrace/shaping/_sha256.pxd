"""SHA-256 (FIPS 180-4), here so that hashing a value needs neither the GIL nor a library to link with."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tailrace._bytes cimport Reader, left, take

cdef extern from *:
    """
    static const uint32_t SHA256_ROUNDS[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
    };
    """
    const uint32_t SHA256_ROUNDS[64]


cdef struct Sha256:
    uint32_t state[8]
    uint64_t size


cdef inline Sha256 begin() noexcept nogil:
    cdef Sha256 sha
    sha.state[0], sha.state[1], sha.state[2], sha.state[3] = 0x6A09E667U, 0xBB67AE85U, 0x3C6EF372U, 0xA54FF53AU
    sha.state[4], sha.state[5], sha.state[6], sha.state[7] = 0x510E527FU, 0x9B05688CU, 0x1F83D9ABU, 0x5BE0CD19U
    sha.size = 0
    return sha


cdef inline uint32_t turn(uint32_t word, int bits) noexcept nogil:
    return word >> bits | word << 32 - bits


cdef inline void add_block(Sha256* sha, const uint8_t* block) noexcept nogil:
    """Of 64 bytes."""
    cdef uint32_t[64] w
    cdef uint32_t* s = sha.state
    cdef uint32_t a = s[0], b = s[1], c = s[2], d = s[3], e = s[4], f = s[5], g = s[6], h = s[7], x, y
    cdef int i
    for i in range(16):
        w[i] = <uint32_t>block[4 * i] << 24 | block[4 * i + 1] << 16 | block[4 * i + 2] << 8 | block[4 * i + 3]
    for i in range(16, 64):
        x, y = w[i - 15], w[i - 2]
        w[i] = w[i - 16] + (turn(x, 7) ^ turn(x, 18) ^ x >> 3) + w[i - 7] + (turn(y, 17) ^ turn(y, 19) ^ y >> 10)
    for i in range(64):
        x = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + (e & f ^ ~e & g) + SHA256_ROUNDS[i] + w[i]
        y = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + (a & b ^ a & c ^ b & c)
        h, g, f, e, d, c, b, a = g, f, e, d + x, c, b, a, x + y
    s[0], s[1], s[2], s[3] = s[0] + a, s[1] + b, s[2] + c, s[3] + d
    s[4], s[5], s[6], s[7] = s[4] + e, s[5] + f, s[6] + g, s[7] + h
    sha.size += 64


cdef inline void finish(Sha256 sha, Reader data, uint8_t* digest) noexcept nogil:
    """Add the rest of the message, and write its 32 bytes of digest."""
    cdef uint8_t[128] last
    cdef uint64_t bits = (sha.size + left(&data)) * 8
    cdef size_t size, i
    while left(&data) >= 64:
        add_block(&sha, take(&data, 64))
    memset(last, 0, sizeof(last))
    if left(&data):
        memcpy(last, data.at, left(&data))
    last[left(&data)] = 0x80
    size = 64 if left(&data) < 56 else 128
    for i in range(8):
        last[size - 1 - i] = <uint8_t>(bits >> 8 * i)
    add_block(&sha, last)
    if size == 128:
        add_block(&sha, &last[64])
    for i in range(32):
        digest[i] = <uint8_t>(sha.state[i >> 2] >> 24 - 8 * (i & 3))

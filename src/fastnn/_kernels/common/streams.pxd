"""Random numbers from a SplitMix64 generator, whose whole state is one integer."""

from libc.stdint cimport int32_t, uint64_t

ctypedef fused index:
    int32_t
    Py_ssize_t

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef inline uint64_t draw(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = stream[0]
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL
    return z ^ z >> 31


cdef inline void shuffle(index* order, Py_ssize_t n, uint64_t* stream) noexcept nogil:
    """Fisher and Yates's. Places are drawn well before their use, so no read waits for a draw."""
    cdef Py_ssize_t[64] places
    cdef Py_ssize_t i, j, start = 1
    cdef uint64_t state = stream[0]
    while start < n:
        for i in range(min(64, n - start)):
            places[i] = <uint128>draw(&state) * <uint64_t>(start + i + 1) >> 64
        for i in range(start, min(start + 64, n)):
            j = places[i - start]
            order[i], order[j] = order[j], order[i]
        start += 64
    stream[0] = state

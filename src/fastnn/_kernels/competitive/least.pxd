"""Finding the first of the least values in one pass, without unpredictable branches."""

from libc.math cimport INFINITY

from fastnn._kernels.primitives.integers cimport bits_equal, lowest_bit, vleast
from fastnn._kernels.primitives.vectors cimport (
    LANES, equal, first_lanes, less, load_upto, real, splat, store, vec, vmin, where,
)

cdef extern from "lanes.h" nogil:
    vec swap_lanes(vec v, int distance)


cdef struct Least:
    vec values, starts  # in each lane, and where the vector that had it begins


cdef struct Match:
    Py_ssize_t unit
    real measure


cdef inline Least none_yet() noexcept nogil:
    return Least(splat(INFINITY), splat(0))


cdef inline void consider(Least* least, vec values, Py_ssize_t start) noexcept nogil:
    """NaN is passed over."""
    least.starts = where(less(values, least.values), splat(start), least.starts)
    least.values = vmin(values, least.values)


cdef inline vec least_of(vec v, Py_ssize_t n) noexcept nogil:
    """The least of the first n lanes, in each of them. The other lanes must be no smaller."""
    cdef int stage
    for stage in range(4):
        if 1 << stage < min(n, <Py_ssize_t>LANES):
            v = vmin(swap_lanes(v, 1 << stage), v)
    return v


cdef inline Match first_least(Least least, Py_ssize_t n) noexcept nogil:
    """Of n values, which were padded with values no smaller."""
    cdef vec starts, smallest = least_of(least.values, n)
    cdef unsigned int bits = bits_equal(least.values, smallest)
    cdef real[2][16] lanes
    store(lanes[0], smallest)
    if n <= LANES:
        return Match(lowest_bit(bits), lanes[0][0])
    if bits & bits - 1:
        starts = where(equal(least.values, smallest), least.starts, splat(INFINITY))
        bits = bits_equal(starts, least_of(starts, LANES))
    store(lanes[1], least.starts)
    return Match(<Py_ssize_t>lanes[1][lowest_bit(bits)] + lowest_bit(bits), lanes[0][0])


cdef inline real least_between(const real* values, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef vec part, least = splat(INFINITY)
    while start < end:
        part = load_upto(values + start, end - start)
        least = vmin(where(first_lanes(min(end - start, <Py_ssize_t>LANES)), part, least), least)
        start += LANES
    return vleast(least)

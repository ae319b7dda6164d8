"""Where a short row has its first largest value."""

from fastnn._kernels.primitives.vectors cimport real


cdef inline Py_ssize_t place_of_largest(const real* x, Py_ssize_t n) noexcept nogil:
    """Without branches, which could not be foreseen."""
    cdef Py_ssize_t j, place = 0
    cdef real largest = x[0]
    for j in range(1, n):
        place, largest = max(place, j * (x[j] > largest)), max(largest, x[j])
    return place

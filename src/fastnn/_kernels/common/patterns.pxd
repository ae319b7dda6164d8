"""A table whose rows are scaled as they are read."""

from fastnn._kernels.primitives.vectors cimport optional, real


cdef struct Patterns:
    # A pattern is (x - offset) gain; NaN is a missing value.
    const real* X
    const real* offset
    const real* gain
    const real* weights  # of the rows, or NULL
    Py_ssize_t n_rows, n_columns


cdef inline Patterns read_patterns(patterns) except *:
    cdef const real[:, ::1] X = patterns.X
    cdef const real[::1] offset = patterns.offset, gain = patterns.gain, weights = patterns.weights
    return Patterns(&X[0, 0], &offset[0], &gain[0], optional(weights), X.shape[0], X.shape[1])


cdef inline real row_weight(const Patterns* patterns, Py_ssize_t row) noexcept nogil:
    return patterns.weights[row] if patterns.weights else 1

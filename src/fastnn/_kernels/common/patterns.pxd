"""A table whose rows are scaled as they are read."""

from fastnn._kernels.primitives.vectors cimport (
    LANES, equal, load_first, load_upto, optional, prefetch, real, specialized_void, splat, vec,
    where,
)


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


cdef inline specialized_void read_band(
    const Patterns* patterns, Py_ssize_t first, Py_ssize_t rows, Py_ssize_t j, real missing,
    vec* out, Py_ssize_t step,
) noexcept nogil:
    """A vector of each of some patterns, from column j, to every `step`th place of `out`."""
    cdef Py_ssize_t i, n = patterns.n_columns
    cdef int lanes = min(n - j, <Py_ssize_t>LANES)
    cdef const real* x = patterns.X + first * n + j
    cdef vec offset = load_first(patterns.offset + j, lanes)
    cdef vec value, gain = load_first(patterns.gain + j, lanes)
    for i in range(rows):
        # A later band is fetched in the order of its addresses.
        prefetch(patterns.X + (first + 2 * LANES) * n + j * LANES + i * lanes)
        value = (load_upto(x + i * n, lanes) - offset) * gain
        out[i * step] = where(equal(value, value), value, splat(missing))

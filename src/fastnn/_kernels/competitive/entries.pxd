"""CSR rows, and their products with a `table` that has a row of whole vectors for each column."""

from libc.stdint cimport int32_t

from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix, transposed
from fastnn._kernels.primitives.vectors cimport (
    LANES, dot, load, padded, real, specialized_void, splat, store, vec,
)


cdef struct Entries:
    const Py_ssize_t* starts
    const int32_t* columns
    const real* values
    Py_ssize_t count


cdef inline Entries make_entries(entries) except *:
    cdef const Py_ssize_t[::1] starts = entries[0]
    cdef const int32_t[::1] columns = entries[1]
    cdef const real[::1] values = entries[2]
    return Entries(&starts[0], &columns[0], &values[0], len(starts) - 1)


cdef inline void lay_out_columns(
    real* table, const real* prototypes, Py_ssize_t n_units, Py_ssize_t width, Py_ssize_t first
) noexcept nogil:
    """Fill the table's vector of the units from `first` on. Spare lanes get zeros."""
    cdef Py_ssize_t j, lanes = padded(n_units), count = min(n_units - first, <Py_ssize_t>LANES)
    for j in range(width if count < LANES else 0):
        store(table + j * lanes + first, splat(0))
    copy_matrix(
        Matrix(table + first, width, count, lanes, 1),
        transposed(matrix(prototypes + first * width, count, width)),
    )


cdef inline real row_square(const Entries* rows, Py_ssize_t row) noexcept nogil:
    cdef const real* values = rows.values + rows.starts[row]
    return dot(values, values, rows.starts[row + 1] - rows.starts[row])


cdef inline void add_products(
    real* out, const real* start, real factor, const Entries* rows, Py_ssize_t row,
    const real* table, Py_ssize_t lanes,
) noexcept nogil:
    """out = start + factor x table"""
    cdef Py_ssize_t unit = 0
    while unit + 4 * LANES <= lanes:
        _add_products(out + unit, start + unit, factor, rows, row, table + unit, lanes, 4)
        unit += 4 * LANES
    if unit + 2 * LANES <= lanes:
        _add_products(out + unit, start + unit, factor, rows, row, table + unit, lanes, 2)
        unit += 2 * LANES
    if unit < lanes:
        _add_products(out + unit, start + unit, factor, rows, row, table + unit, lanes, 1)


cdef inline specialized_void _add_products(
    real* out, const real* start, real factor, const Entries* rows, Py_ssize_t row,
    const real* table, Py_ssize_t lanes, int n_vectors,
) noexcept nogil:
    cdef vec[4] sums
    cdef Py_ssize_t j
    cdef int v
    for v in range(n_vectors):
        sums[v] = splat(0)
    for j in range(rows.starts[row], rows.starts[row + 1]):
        for v in range(n_vectors):
            sums[v] += splat(rows.values[j]) * load(table + rows.columns[j] * lanes + v * LANES)
    for v in range(n_vectors):
        store(out + v * LANES, load(start + v * LANES) + splat(factor) * sums[v])

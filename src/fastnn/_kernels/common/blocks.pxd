"""Patterns from any table, scaled a block at a time, as rows or as columns."""

from libc.string cimport memset

from fastnn._kernels.common.products cimport Matrix, matrix
from fastnn._kernels.common.tables cimport Table, describe, read_columns, read_rows
from fastnn._kernels.common.transposition cimport transpose_square
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, equal, load_first, load_upto, optional, padded, prefetch, real,
    specialized_void, splat, store, vec, where,
)


cdef struct Source:
    # A pattern is (x - offset) gain, with `missing` for NaN.
    Table table
    const real* offset
    const real* gain
    const real* weights  # of the rows, or NULL
    real missing


cdef inline object read_source(patterns, real missing, Source* source):
    """Keep the result for as long as the source."""
    cdef const real[::1] offset = patterns.offset, gain = patterns.gain, weights = patterns.weights
    source.offset, source.gain, source.weights = &offset[0], &gain[0], optional(weights)
    source.missing = missing
    return describe(patterns.X, &source.table)


cdef inline void pattern_rows(
    Matrix out, const Source* source, Py_ssize_t first, real* room
) noexcept nogil:
    """Into aligned rows of whole vectors. `room` is for as many rows of the table."""
    cdef Py_ssize_t i, j, n = source.table.n_columns
    cdef const real* X = read_rows(&source.table, first, out.rows, room)
    for i in range(ceil_div(out.rows, LANES)):
        for j in range(ceil_div(n, LANES)):
            _read_band(
                source, X + i * LANES * n, min(<Py_ssize_t>LANES, out.rows - i * LANES), j * LANES,
                <vec*>out.data + i * out.row_step + j, out.row_step // LANES,
            )


cdef inline Matrix pattern_columns(
    const Source* source, Py_ssize_t first, Py_ssize_t rows, real* room
) noexcept nogil:
    """One pattern to a lane, so that vectors are full however narrow the table is.

    `room` is for padded(rows) x padded(columns) values.
    """
    cdef Py_ssize_t i, j, band, n = source.table.n_columns, step = padded(rows)
    cdef const real* X
    cdef vec[16] square
    cdef vec offset, gain, missing = splat(source.missing)
    if source.table.rows and 2 * n > LANES:
        for band in range(step // LANES):
            i, j = band * LANES, 0
            X = source.table.rows + (first + i) * n
            while j < n:
                if i + LANES <= rows:
                    _read_band(source, X, LANES, j, square, 1)
                else:
                    memset(square, 0, sizeof(square))
                    _read_band(source, X, rows - i, j, square, 1)
                transpose_square(room + j * step + i, step, <real*>square, LANES)
                j += LANES
        return matrix(room, n, step)
    read_columns(Matrix(room, n, rows, step, 1), &source.table, first)
    for j in range(n):
        i, offset, gain = 0, splat(source.offset[j]), splat(source.gain[j])
        while i < rows:
            store(
                room + j * step + i,
                _scaled(load_upto(room + j * step + i, rows - i), offset, gain, missing),
            )
            i += LANES
    return matrix(room, n, step)


cdef inline specialized_void _read_band(
    const Source* source, const real* X, Py_ssize_t rows, Py_ssize_t j, vec* out, Py_ssize_t step
) noexcept nogil:
    """A vector of each of some rows, from column j, to every `step`th place of `out`."""
    cdef Py_ssize_t i, n = source.table.n_columns
    cdef int lanes = min(n - j, <Py_ssize_t>LANES)
    cdef vec offset = load_first(source.offset + j, lanes), missing = splat(source.missing)
    cdef vec gain = load_first(source.gain + j, lanes)
    for i in range(rows):
        # A later band is fetched in the order of its addresses.
        prefetch(X + 2 * LANES * n + j * LANES + i * lanes)
        out[i * step] = _scaled(load_upto(X + i * n + j, lanes), offset, gain, missing)


cdef inline vec _scaled(vec x, vec offset, vec gain, vec missing) noexcept nogil:
    x = (x - offset) * gain
    return where(equal(x, x), x, missing)

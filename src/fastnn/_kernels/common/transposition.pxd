"""Turning rows into columns, where both are contiguous."""

from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, load, real, store, vec

cdef extern from "lanes.h" nogil:
    vec interleave(vec a, vec b, int first)
    vec every_other(vec a, vec b, int first)
    void transpose_square(real* out, long out_step, const real* source, long source_step)


cdef inline bint transpose(
    real* out, Py_ssize_t out_step, const real* source, Py_ssize_t step, Py_ssize_t n_rows,
    Py_ssize_t n_columns,
) noexcept nogil:
    """Of a source with so many rows and columns; False if vectors cannot do it.

    The last piece on each axis overlaps the one before.
    """
    cdef Py_ssize_t band, piece, i, j
    if min(n_rows, n_columns) >= LANES:
        for band in range(ceil_div(n_columns, LANES)):
            j = min(band * LANES, n_columns - LANES)
            for piece in range(ceil_div(n_rows, LANES)):
                i = min(piece * LANES, n_rows - LANES)
                transpose_square(out + j * out_step + i, out_step, source + i * step + j, step)
    elif n_rows >= 2 * LANES and step == n_columns:
        for piece in range(ceil_div(n_rows, 2 * LANES)):
            i = min(piece * 2 * LANES, n_rows - 2 * LANES)
            _deal(out + i, out_step, source + i * step, n_columns)
    elif n_columns >= 2 * LANES and out_step == n_rows:
        for piece in range(ceil_div(n_columns, 2 * LANES)):
            j = min(piece * 2 * LANES, n_columns - 2 * LANES)
            _collect(out + j * out_step, source + j, step, n_rows)
    else:
        return False
    return True


cdef inline void _deal(real* out, Py_ssize_t step, const real* rows, Py_ssize_t n) noexcept nogil:
    """2 LANES short rows become n columns.

    A perfect riffle of N cards doubles each place, modulo N - 1. So k of them transpose 2^k rows.
    """
    cdef vec[2][32] room
    cdef vec a, b
    cdef real* to
    cdef Py_ssize_t m, to_step
    cdef int turn = 0, left = LANES
    while left:
        to = <real*>room[turn] if left > 1 else out
        to_step = 2 * LANES if left > 1 else step
        for m in range(n):
            a, b = load(rows + m * LANES), load(rows + (n + m) * LANES)
            store(to + m * to_step, interleave(a, b, 0))
            store(to + m * to_step + LANES, interleave(a, b, LANES // 2))
        rows, turn, left = to, 1 - turn, left // 2


cdef inline void _collect(
    real* out, const real* columns, Py_ssize_t step, Py_ssize_t n
) noexcept nogil:
    """The reverse of `_deal`."""
    cdef vec[2][32] room
    cdef vec a, b
    cdef real* to
    cdef Py_ssize_t m
    cdef int turn = 0, left = LANES
    while left:
        to = <real*>room[turn] if left > 1 else out
        for m in range(n):
            a, b = load(columns + m * step), load(columns + m * step + LANES)
            store(to + m * LANES, every_other(a, b, 0))
            store(to + (n + m) * LANES, every_other(a, b, 1))
        columns, step, turn, left = to, 2 * LANES, 1 - turn, left // 2

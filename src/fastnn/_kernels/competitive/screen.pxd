"""The winner search: a screen by integer scores, then exact distances to the units that pass.

A unit whose score is further than the margin from the best cannot be the winner.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from fastnn._kernels.common.transposition cimport transpose_square
from fastnn._kernels.competitive.distances cimport DOT, EUCLIDEAN, measure_pairs
from fastnn._kernels.competitive.scores cimport (
    BLOCK, Passed, Screen, Workspace, find_squares, lay_out_workspace, round_block, score_block,
    score_margin,
)
from fastnn._kernels.primitives.integers cimport (
    INT_LANES, bits_below, imin, isplat, ivec, lowest_bit,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, load, padded, real, specialized_void, splat, store, vmax, vsqrt,
)


cdef inline ivec _second_least(const ivec* scores, Py_ssize_t n_units) noexcept nogil:
    cdef ivec score, lower, least = isplat(INT32_MAX), second = least
    cdef Py_ssize_t unit
    for unit in range(n_units):
        score = scores[unit * (BLOCK // INT_LANES)]
        lower = imin(least, score)
        second, least = imin(second, least ^ score ^ lower), lower
    return second


cdef inline specialized_void screen_block(
    const Screen* s, void* memory, const real* x, Py_ssize_t n_rows, const real* ahead, int k,
    int32_t* units, real* measures,
) noexcept nogil:
    """The k (1 or 2) nearest units of up to BLOCK rows. A row with NaN is left as it was."""
    cdef Workspace w
    cdef Py_ssize_t v, unit
    lay_out_workspace(&w, s, memory)
    cdef uint32_t rows, finite = find_squares(s, &w, x, n_rows)
    if not finite:
        return
    round_block(s, &w, finite)
    score_block(s, &w, ahead)

    # Which units pass is unpredictable, so they are listed, and then visited, without branches.
    cdef int32_t margin = <int32_t>min(score_margin(s.width) + 1, INT32_MAX)
    cdef ivec[8] limits
    cdef const ivec* scores
    cdef Passed* end = w.passed
    for v in range(BLOCK // INT_LANES):
        limits[v] = w.least[v] if k == 1 else _second_least(w.scores + v, s.n_units)
        limits[v] = imin(limits[v], isplat(INT32_MAX - margin)) + isplat(margin)
    for unit in range(s.n_units):
        rows, scores = 0, w.scores + unit * (BLOCK // INT_LANES)
        for v in range(BLOCK // INT_LANES):
            rows |= bits_below(scores[v], limits[v]) << v * INT_LANES
        end[0] = Passed(unit, rows & finite)
        end += (rows & finite) != 0
    _visit(s, w.passed, end, x, k, units, measures)


cdef inline specialized_void _visit(
    const Screen* s, Passed* passed, Passed* end, const real* x, int k, int32_t* units,
    real* measures,
) noexcept nogil:
    """Measure the pairs of a row and a unit that passed, a vector of them at a time."""
    cdef (const real*)[16] rows, prototypes
    cdef int32_t[16] places, candidates
    cdef real[16] found
    cdef Py_ssize_t i, row, count
    cdef uint32_t left
    cdef bint nearer
    while passed < end:
        count = 0
        while count < LANES and passed < end:
            left = passed.rows
            places[count], candidates[count] = lowest_bit(left), passed.unit
            rows[count] = x + places[count] * s.width
            prototypes[count] = s.prototypes + passed.unit * s.width
            passed.rows = left = left & (left - 1)
            passed += left == 0
            count += 1
        for i in range(count, LANES):
            rows[i] = prototypes[i] = s.centre
        if s.metric == DOT:
            measure_pairs(found, rows, prototypes, s.width, DOT)
        else:
            measure_pairs(found, rows, prototypes, s.width, EUCLIDEAN)
        for i in range(count):
            row = places[i] * k
            nearer = found[i] < measures[row]
            if k == 2 and found[i] < measures[row + 1]:
                units[row + 1] = units[row] if nearer else candidates[i]
                measures[row + 1] = measures[row] if nearer else found[i]
            units[row] += nearer * (candidates[i] - units[row])
            measures[row] = min(measures[row], found[i])  # in this order, NaN is not taken


cdef inline void bound_block(
    const Screen* s, void* memory, const real* x, Py_ssize_t n_rows, real* bounds
) noexcept nogil:
    """Lower bounds on the Euclidean distances, for BLOCK rows of whole vectors of units."""
    cdef Workspace w
    lay_out_workspace(&w, s, memory)
    cdef uint32_t finite = find_squares(s, &w, x, n_rows)
    cdef real scale = 2 * round_block(s, &w, finite), slack = scale * score_margin(s.width)
    cdef real[16 * BLOCK] square
    cdef Py_ssize_t row, i, first = 0, lanes = padded(s.n_units)
    cdef const int32_t* scores
    score_block(s, &w, x)
    for row in range(BLOCK):
        w.squares[row] = 0.9999 * w.squares[row] - slack if w.squares[row] < 1e37 else -INFINITY
    while first < lanes:
        for i in range(LANES):
            scores = <int32_t*>w.scores + min(first + i, s.n_units - 1) * BLOCK
            for row in range(BLOCK):
                square[i * BLOCK + row] = w.squares[row] + scale * scores[row]
        for i in range(BLOCK):
            store(square + i * LANES, vsqrt(vmax(load(square + i * LANES), splat(0))))
        for row in range(BLOCK // LANES):
            transpose_square(
                bounds + row * LANES * lanes + first, lanes, square + row * LANES, BLOCK
            )
        first += LANES

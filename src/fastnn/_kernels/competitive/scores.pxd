"""Scores in 16-bit integers, which rank the units for a block of rows to within a known margin.

The score |w|^2 / 2 - x.w ranks the units as their distance does. Rows and prototypes are centred,
scaled to a length of at most REACH and rounded. The rows lie across the lanes, so that finding
their best scores moves nothing between lanes.
"""

from libc.math cimport sqrt
from libc.stdint cimport INT32_MAX, int16_t, int32_t, uint32_t
from libc.string cimport memset

from fastnn._kernels.competitive.distances cimport DOT, EUCLIDEAN, aligned, measure, measure_pairs
from fastnn._kernels.primitives.integers cimport (
    INT_LANES, bits_equal, imin, isplat, isplat_pair, ivec, pair_products, store_rounded,
    transpose_ints, vleast,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, VECTOR_BYTES, add_scaled, ceil_div, load, load_upto, prefetch, real,
    splat, vec, vmax,
)

cdef enum:
    REACH = 30000  # a score, at most 1.5 REACH^2, fits 32 bits
    BLOCK = 32  # rows that are screened together


cdef struct Screen:
    const real* prototypes
    real* centre
    real* half_squares  # |w|^2 / 2 for each unit, in units of radius^2
    ivec* pairs  # -w, rounded: for each INT_LANES units, one vector per pair of columns
    double radius
    Py_ssize_t n_units, width, n_pairs
    int metric


cdef inline Py_ssize_t _count_pairs(Py_ssize_t width) noexcept nogil:
    """Of columns, in whole squares."""
    return INT_LANES * ceil_div(width, 2 * INT_LANES)


cdef inline size_t screen_bytes(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n_vectors = ceil_div(n_units, INT_LANES) * _count_pairs(width)
    return (n_vectors + 1) * VECTOR_BYTES + (width + n_units) * sizeof(real)


cdef inline Screen make_screen(
    const real* prototypes, Py_ssize_t n_units, Py_ssize_t width, int metric, void* memory
) noexcept nogil:
    cdef Screen s
    s.prototypes, s.metric, s.pairs = prototypes, metric, <ivec*>aligned(memory)
    s.n_units, s.width, s.n_pairs = n_units, width, _count_pairs(width)
    s.centre = <real*>(s.pairs + ceil_div(s.n_units, INT_LANES) * s.n_pairs)
    s.half_squares, s.radius = s.centre + s.width, 0
    return s


cdef inline bint survey_units(Screen* s) noexcept nogil:
    """Centre and round the prototypes. False if they are too far apart to be screened."""
    cdef Py_ssize_t unit, i, n_averaged = 0 if s.metric == DOT else min(s.n_units, 32)
    cdef real largest = 1e-30
    cdef (const real*)[16] units
    cdef const real* w
    memset(s.centre, 0, s.width * sizeof(real))
    for unit in range(n_averaged):  # any point near their middle will do
        w = s.prototypes + (2 * unit + 1) * s.n_units // (2 * n_averaged) * s.width
        add_scaled(s.centre, s.centre, 1.0 / n_averaged, w, s.width)
    for unit in range(s.n_units):
        s.half_squares[unit] = measure(s.prototypes + unit * s.width, s.centre, s.width, EUCLIDEAN)
        if not s.half_squares[unit] < 1e30:
            return False
        largest = max(largest, s.half_squares[unit])
    s.radius = sqrt(largest)
    for unit in range(s.n_units):
        s.half_squares[unit] /= 2 * largest
    for unit in range(ceil_div(s.n_units, INT_LANES)):
        for i in range(INT_LANES):
            units[i] = s.prototypes + min(unit * INT_LANES + i, s.n_units - 1) * s.width
        _round_rows(s.pairs + unit * s.n_pairs, units, s, -REACH / s.radius)
    return True


cdef inline void _round_rows(
    ivec* pairs, const real** rows, const Screen* s, real scale
) noexcept nogil:
    """Lay INT_LANES rows across the lanes."""
    cdef Py_ssize_t square, j = 0, n = s.width
    cdef vec centre, factor = splat(scale)
    cdef int16_t* out
    cdef int i
    while j < n:
        centre = load_upto(s.centre + j, n - j)
        out = <int16_t*>(pairs + j // (2 * INT_LANES) * INT_LANES) + j % (2 * INT_LANES)
        for i in range(INT_LANES):
            store_rounded(
                out + 2 * INT_LANES * i, (load_upto(rows[i] + j, n - j) - centre) * factor
            )
        j += LANES
    for square in range(s.n_pairs // INT_LANES):
        transpose_ints(pairs + square * INT_LANES)


cdef struct Passed:
    int32_t unit
    uint32_t rows  # a bit for each row of the block that the unit may win


cdef struct Workspace:
    ivec* pairs  # the rows, rounded and laid out like the units
    ivec* least  # each row's least score
    ivec* scores  # for each unit, BLOCK of them
    Passed* passed
    int32_t* biases
    (const real*)[BLOCK] rows  # the centre stands in for those that are missing or not finite
    real[BLOCK] squares  # the rows' squared distances from the centre


cdef inline size_t workspace_bytes(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    return 4 * BLOCK * _count_pairs(width) + (n_units + 8) * (4 * BLOCK + 12)


cdef inline void lay_out_workspace(Workspace* w, const Screen* s, void* memory) noexcept nogil:
    w.pairs = <ivec*>memory
    w.least = w.pairs + BLOCK // INT_LANES * s.n_pairs
    w.scores = w.least + BLOCK // INT_LANES
    w.passed = <Passed*>(w.scores + (s.n_units + 3) * (BLOCK // INT_LANES))
    w.biases = <int32_t*>(w.passed + s.n_units + 1)


cdef inline uint32_t find_squares(
    const Screen* s, Workspace* w, const real* x, Py_ssize_t n_rows
) noexcept nogil:
    """Returns a bit for each row whose square is finite. The scores of the others mean nothing."""
    cdef (const real*)[16] centres
    cdef Py_ssize_t row, first
    cdef uint32_t finite = 0
    for row in range(BLOCK):
        w.rows[row] = x
        x += s.width
    for row in range(n_rows, BLOCK):
        w.rows[row] = s.centre
    for row in range(LANES):
        centres[row] = s.centre
    for first in range(BLOCK // LANES):
        row = first * LANES
        measure_pairs(w.squares + row, w.rows + row, centres, s.width, EUCLIDEAN)
        finite |= bits_equal(load(w.squares + row) * splat(0), splat(0)) << row
    return finite & <uint32_t>-1 >> BLOCK - n_rows


cdef inline double round_block(const Screen* s, Workspace* w, uint32_t finite) noexcept nogil:
    """Round the rows, and the units' biases, to one scale. Returns what 1 in a score stands for."""
    cdef Py_ssize_t row, first, unit
    cdef vec square, largest = splat(1e-30)
    for first in range(BLOCK // LANES):
        square = load(w.squares + first * LANES)
        largest = vmax(square + square * splat(0), largest)  # which skips infinity too
    cdef double radius = max(sqrt(-vleast(-largest)), 0 if s.metric == DOT else s.radius)
    cdef real scale = REACH / radius
    for row in range(BLOCK if finite != <uint32_t>-1 else 0):
        w.rows[row] = w.rows[row] if finite >> row & 1 else s.centre
    for first in range(BLOCK // INT_LANES):
        _round_rows(w.pairs + first * s.n_pairs, w.rows + first * INT_LANES, s, scale)

    cdef const real* half_squares = s.half_squares
    cdef int32_t* biases = w.biases
    scale = 0 if s.metric == DOT else s.radius / radius * REACH * REACH
    for unit in range(s.n_units):
        biases[unit] = <int32_t>(scale * half_squares[unit])
    for unit in range(s.n_units, s.n_units + 3):  # the spare lanes repeat the last unit
        biases[unit] = biases[unit - 1]
    return radius * s.radius / REACH / REACH


cdef inline void _score_units(
    const Screen* s, const Workspace* w, Py_ssize_t vector, const char* ahead
) noexcept nogil:
    """The scores of two vectors of rows, four units at a time."""
    cdef ivec[4][2] sums
    cdef ivec[2] least
    cdef ivec unit_pair
    cdef Py_ssize_t pair, first = 0, end = s.n_units, step = s.n_pairs
    cdef Py_ssize_t n_pairs = ceil_div(s.width, 2)
    cdef Py_ssize_t stride = 2 * BLOCK * sizeof(real) // ceil_div(end, 4) + 1
    cdef const ivec* pairs = w.pairs + vector * step
    cdef const int16_t* units
    cdef const int32_t* biases = w.biases
    cdef ivec* scores = w.scores + vector
    cdef int i, v
    least[0] = least[1] = isplat(INT32_MAX)
    while first < end:
        units = <int16_t*>(s.pairs + first // INT_LANES * step) + 2 * (first % INT_LANES)
        for i in range(4):
            sums[i][0] = sums[i][1] = isplat(biases[first + i])
        for pair in range(n_pairs):
            prefetch(ahead)
            ahead += stride
            for i in range(4):
                unit_pair = isplat_pair(units + 2 * (pair * INT_LANES + i))
                for v in range(2):
                    sums[i][v] += pair_products(unit_pair, pairs[v * step + pair])
        for i in range(4):
            for v in range(2):
                scores[(first + i) * (BLOCK // INT_LANES) + v] = sums[i][v]
                least[v] = imin(least[v], sums[i][v])
        first += 4
    w.least[vector], w.least[vector + 1] = least[0], least[1]


cdef inline void score_block(const Screen* s, const Workspace* w, const real* ahead) noexcept nogil:
    """Meanwhile the next block's rows, which begin at `ahead`, are fetched from memory."""
    cdef Py_ssize_t vector
    for vector in range(BLOCK // INT_LANES // 2):
        _score_units(s, w, 2 * vector, <const char*>ahead)


cdef inline double score_margin(Py_ssize_t width) noexcept nogil:
    """Twice what rounding can add to a score: to integers, and in the floating-point sums."""
    cdef double slip = 0.51 * sqrt(width), epsilon = 6e-8 if REAL_BITS == 32 else 1.2e-16
    return 2 * (slip * (2 * REACH + slip) + (width // LANES + 16) * epsilon * 3 * REACH * REACH + 1)

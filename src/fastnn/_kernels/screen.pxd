"""The winner search: a screen in 16-bit integers, then exact distances to the units that pass.

The score |w|^2 / 2 - x.w ranks the units as their distance does. Rows and prototypes are centred,
scaled to a length of at most REACH and rounded, which moves a score by a known amount at most. A
unit whose score is further than twice that from the best cannot be the winner.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int16_t, int32_t, uint32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.distances cimport DOT, measure, squared_distance
from fastnn._kernels.integers cimport (
    INT_LANES, bits_below, ileast, imin, isplat, isplat_pair, ivec, lowest_bit, pair_products,
    store_rounded,
)
from fastnn._kernels.vectors cimport (
    LANES, REAL_BITS, VECTOR_BYTES, ceil_div, load, load_first, real, specialized_void, splat, vec,
)

cdef enum:
    REACH = 30000  # a score, at most 1.5 REACH^2, fits 32 bits
    BLOCK = 24  # rows that are screened together
    UNSCREENED = -1


cdef struct Screen:
    const real* prototypes
    const real* centre
    real* half_squares  # |w|^2 / 2 for each unit, in units of radius^2
    ivec* pairs  # -w, rounded: for each INT_LANES units, one vector per pair of columns
    double radius
    Py_ssize_t n_units, n_vectors, width, n_pairs
    int metric


cdef struct Passed:
    # the units of one vector that passed for one row
    int32_t row, vector
    uint32_t bits


cdef inline Py_ssize_t rounded_step(Py_ssize_t width) noexcept nogil:
    return 32 * ceil_div(width, 32)


cdef inline void round_row(
    int16_t* out, const real* x, const real* centre, real scale, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef vec factor = splat(scale)
    while j + LANES <= n:
        store_rounded(out + j, (load(x + j) - load(centre + j)) * factor)
        j += LANES
    if j < n:
        store_rounded(out + j, (load_first(x + j, n - j) - load_first(centre + j, n - j)) * factor)


cdef inline void round_units(Screen* s, Py_ssize_t vector, int16_t* buffer) noexcept nogil:
    """Fill the pairs of one vector of units."""
    cdef int32_t* lanes = <int32_t*>(s.pairs + vector * s.n_pairs)
    cdef Py_ssize_t lane, pair, first = vector * INT_LANES
    memset(lanes, 0, s.n_pairs * VECTOR_BYTES)
    for lane in range(min(s.n_units - first, <Py_ssize_t>INT_LANES)):
        round_row(
            buffer, s.prototypes + (first + lane) * s.width, s.centre, -REACH / s.radius, s.width
        )
        for pair in range(s.n_pairs):
            memcpy(lanes + pair * INT_LANES + lane, buffer + 2 * pair, 4)


cdef struct Workspace:
    ivec* biases
    ivec* least  # for each row, the least score in each lane
    ivec* scores
    int16_t* rows
    Passed* passed


cdef inline size_t workspace_bytes(const Screen* s) noexcept nogil:
    return (
        (s.n_vectors + BLOCK + BLOCK * s.n_vectors) * VECTOR_BYTES
        + BLOCK * (rounded_step(s.width) * sizeof(int16_t) + (s.n_vectors + 2) * sizeof(Passed))
    )


cdef inline Workspace make_workspace(const Screen* s, void* memory) noexcept nogil:
    cdef Workspace w
    w.biases = <ivec*>memory
    w.least = w.biases + s.n_vectors
    w.scores = w.least + BLOCK
    w.rows = <int16_t*>(w.scores + BLOCK * s.n_vectors)
    w.passed = <Passed*>(w.rows + BLOCK * rounded_step(s.width))
    return w


cdef inline specialized_void _score_panel(
    const Screen* s, const Workspace* w, Py_ssize_t n_rows, Py_ssize_t vector, int breadth
) noexcept nogil:
    """The scores of `breadth` vectors of units, six rows at a time."""
    cdef ivec[6][4] sums
    cdef ivec x, least
    cdef Py_ssize_t row, pair, n_pairs = s.n_pairs, n_vectors = s.n_vectors
    cdef Py_ssize_t step = rounded_step(s.width)
    cdef const ivec* units = s.pairs + vector * n_pairs
    cdef Workspace at = w[0]
    cdef int i, v
    for row in range(0, n_rows, 6):
        for i in range(6):
            for v in range(breadth):
                sums[i][v] = at.biases[vector + v]
        for pair in range(n_pairs):
            for i in range(6):
                x = isplat_pair(at.rows + (row + i) * step + 2 * pair)
                for v in range(breadth):
                    sums[i][v] += pair_products(x, units[v * n_pairs + pair])
        for i in range(6):
            least = at.least[row + i]
            for v in range(breadth):
                at.scores[(row + i) * n_vectors + vector + v] = sums[i][v]
                least = imin(least, sums[i][v])
            at.least[row + i] = least


cdef inline void _score(const Screen* s, const Workspace* w, Py_ssize_t n_rows) noexcept nogil:
    cdef int widest = 4 if VECTOR_BYTES == 64 else 2
    cdef Py_ssize_t row, vector = 0
    for row in range(BLOCK):
        w.least[row] = isplat(INT32_MAX)
    while vector + widest <= s.n_vectors:
        _score_panel(s, w, n_rows, vector, widest)
        vector += widest
    if widest == 4 and s.n_vectors - vector == 3:
        _score_panel(s, w, n_rows, vector, 3)
    elif widest == 4 and s.n_vectors - vector == 2:
        _score_panel(s, w, n_rows, vector, 2)
    elif s.n_vectors - vector == 1:
        _score_panel(s, w, n_rows, vector, 1)


cdef inline void _round_block(
    const Screen* s, const Workspace* w, const real* x, Py_ssize_t n_rows, bint* usable
) noexcept nogil:
    """Round the rows, and the units' biases, to one scale. A row with NaN is not usable."""
    cdef Py_ssize_t row, unit, step = rounded_step(s.width)
    cdef real square, largest = 1e-30
    for row in range(n_rows):
        square = squared_distance(x + row * s.width, s.centre, s.width)
        usable[row] = square < INFINITY
        largest = max(largest, square if usable[row] else 0)
    cdef double radius = sqrt(largest) if s.metric == DOT else max(sqrt(largest), s.radius)
    for row in range(n_rows):
        if usable[row]:
            round_row(w.rows + row * step, x + row * s.width, s.centre, REACH / radius, s.width)
    for row in range(6 * ceil_div(n_rows, 6)):
        if row >= n_rows or not usable[row]:
            memset(w.rows + row * step, 0, step * sizeof(int16_t))

    cdef real scale = 0 if s.metric == DOT else s.radius / radius * REACH * REACH
    cdef int32_t* biases = <int32_t*>w.biases
    cdef const real* half_squares = s.half_squares
    cdef Py_ssize_t n_units = s.n_units
    w.biases[s.n_vectors - 1] = isplat(INT32_MAX)
    for unit in range(n_units):
        biases[unit] = <int32_t>(scale * half_squares[unit])


cdef inline double _margin(Py_ssize_t width) noexcept nogil:
    """Twice what rounding can add to a score: to integers, and in the floating-point sums."""
    cdef double slip = 0.51 * sqrt(width), epsilon = 6e-8 if REAL_BITS == 32 else 1.2e-16
    return 2 * (slip * (2 * REACH + slip) + (width // LANES + 16) * epsilon * 3 * REACH * REACH + 1)


cdef inline int32_t _second_least(ivec* least) noexcept nogil:
    """Of the lanes' least scores, which is no less than the second least of all. Spoils them."""
    cdef int32_t best = ileast(least[0])
    (<int32_t*>least)[lowest_bit(~bits_below(isplat(best), least[0]))] = INT32_MAX
    return ileast(least[0])


cdef inline specialized_void screen_block(
    const Screen* s, void* memory, const real* x, Py_ssize_t n_rows, int k,
    int32_t* units, real* measures,
) noexcept nogil:
    """The k (1 or 2) nearest units of up to BLOCK rows, or UNSCREENED for a row with NaN."""
    cdef Workspace w = make_workspace(s, memory)
    cdef bint[BLOCK] usable
    _round_block(s, &w, x, n_rows, usable)
    _score(s, &w, n_rows)

    # Which units pass is unpredictable, so they are listed, and then visited, without branches.
    cdef Py_ssize_t row, vector, n_vectors = s.n_vectors, width = s.width
    cdef long long best, margin = <long long>_margin(width) + 1
    cdef Passed* end = w.passed
    cdef ivec limit
    cdef uint32_t bits
    for row in range(n_rows):
        units[k * row] = units[k * row + k - 1] = UNSCREENED
        measures[k * row] = measures[k * row + k - 1] = INFINITY
        if usable[row]:
            best = ileast(w.least[row]) if k == 1 else _second_least(w.least + row)
            limit = isplat(min(best + margin, <long long>INT32_MAX))
            for vector in range(n_vectors):
                bits = bits_below(w.scores[row * n_vectors + vector], limit)
                end[0] = Passed(row, vector, bits)
                end += bits != 0

    cdef Passed* passed = w.passed
    cdef int32_t unit
    cdef real found
    cdef bint nearer
    while passed < end:
        row, bits = passed.row, passed.bits
        unit = passed.vector * INT_LANES + lowest_bit(bits)
        passed.bits = bits = bits & (bits - 1)
        passed += bits == 0
        found = measure(x + row * width, s.prototypes + unit * width, width, s.metric)
        nearer = found < measures[k * row]
        if k == 2 and found < measures[2 * row + 1]:
            units[2 * row + 1] = units[2 * row] if nearer else unit
            measures[2 * row + 1] = measures[2 * row] if nearer else found
        units[k * row] += nearer * (unit - units[k * row])
        measures[k * row] = min(found, measures[k * row])

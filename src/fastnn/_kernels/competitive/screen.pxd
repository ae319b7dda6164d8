"""The winner search: a screen in 16-bit integers, then exact distances to the units that pass.

The score |w|^2 / 2 - x.w ranks the units as their distance does. Rows and prototypes are centred,
scaled to a length of at most REACH and rounded, which moves a score by a known amount at most. A
unit whose score is further than twice that from the best cannot be the winner.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT32_MAX, int16_t, int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastnn._kernels.competitive.distances cimport DOT, aligned, measure, squared_distance
from fastnn._kernels.primitives.integers cimport (
    INT_LANES, bits_below, ileast, imin, isplat, isplat_pair, ivec, lowest_bit, pair_products,
    prefetch, store_rounded,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, VECTOR_BYTES, add_scaled, ceil_div, load, load_first, padded, real,
    specialized_void, splat, store, vec, vmax, vsqrt,
)

cdef enum:
    REACH = 30000  # a score, at most 1.5 REACH^2, fits 32 bits
    BLOCK = 24  # rows that are screened together
    UNSCREENED = -1


cdef struct Screen:
    const real* prototypes
    real* centre
    real* half_squares  # |w|^2 / 2 for each unit, in units of radius^2
    ivec* pairs  # -w, rounded: for each INT_LANES units, one vector per pair of columns
    double radius
    Py_ssize_t n_units, n_vectors, width, n_pairs
    int metric


cdef struct Passed:
    # which of 64 units, from `first` on, passed for one row
    int32_t row, first
    uint64_t bits


cdef inline size_t screen_bytes(Py_ssize_t n_units, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t n_vectors = ceil_div(n_units, INT_LANES) * ceil_div(width, 2)
    return (n_vectors + 1) * VECTOR_BYTES + (width + n_units) * sizeof(real)


cdef inline Screen make_screen(const real[:, ::1] prototypes, int metric, void* memory) noexcept:
    cdef Screen s
    s.prototypes, s.metric, s.pairs = &prototypes[0, 0], metric, <ivec*>aligned(memory)
    s.n_units, s.width = prototypes.shape[0], prototypes.shape[1]
    s.n_vectors, s.n_pairs = ceil_div(s.n_units, INT_LANES), ceil_div(s.width, 2)
    s.centre = <real*>(s.pairs + s.n_vectors * s.n_pairs)
    s.half_squares, s.radius = s.centre + s.width, 0
    return s


cdef inline bint survey_units(Screen* s) noexcept nogil:
    """Find the prototypes' centre and radius. False if they are too far apart to be screened."""
    cdef Py_ssize_t unit
    cdef real largest = 1e-30
    memset(s.centre, 0, s.width * sizeof(real))
    for unit in range(0 if s.metric == DOT else s.n_units):
        add_scaled(s.centre, s.centre, 1.0 / s.n_units, s.prototypes + unit * s.width, s.width)
    for unit in range(s.n_units):
        s.half_squares[unit] = squared_distance(s.prototypes + unit * s.width, s.centre, s.width)
        if not s.half_squares[unit] < 1e30:
            return False
        largest = max(largest, s.half_squares[unit])
    for unit in range(s.n_units):
        s.half_squares[unit] /= 2 * largest
    s.radius = sqrt(largest)
    return True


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
    cdef Py_ssize_t lane, pair, n_pairs = s.n_pairs, first = vector * INT_LANES
    if first + INT_LANES > s.n_units:
        memset(lanes, 0, n_pairs * VECTOR_BYTES)
    for lane in range(min(s.n_units - first, <Py_ssize_t>INT_LANES)):
        round_row(
            buffer, s.prototypes + (first + lane) * s.width, s.centre, -REACH / s.radius, s.width
        )
        for pair in range(n_pairs):
            memcpy(lanes + pair * INT_LANES + lane, buffer + 2 * pair, 4)


cdef struct Workspace:
    ivec* biases
    ivec* least  # for each row, the least score in each lane
    ivec* scores
    int16_t* rows
    Passed* passed
    const char* ahead  # the next block's rows, to be fetched from memory meanwhile


cdef inline size_t workspace_bytes(const Screen* s) noexcept nogil:
    return (
        (s.n_vectors + BLOCK + BLOCK * s.n_vectors) * VECTOR_BYTES
        + BLOCK * (rounded_step(s.width) * sizeof(int16_t) + (s.n_vectors + 2) * sizeof(Passed))
    )


cdef inline Workspace make_workspace(
    const Screen* s, void* memory, const real* ahead
) noexcept nogil:
    cdef Workspace w
    w.biases, w.ahead = <ivec*>memory, <const char*>ahead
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
    cdef const char* ahead = at.ahead
    cdef Py_ssize_t stride = 12 * sizeof(real) if vector == 0 else 0
    cdef int i, v
    for row in range(0, n_rows, 6):
        for i in range(6):
            for v in range(breadth):
                sums[i][v] = at.biases[vector + v]
        for pair in range(n_pairs):
            prefetch(ahead)
            ahead += stride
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


cdef inline double _round_block(
    const Screen* s, const Workspace* w, const real* x, Py_ssize_t n_rows, real* squares
) noexcept nogil:
    """Round the rows, and the units' biases, to one scale, and return what 1 in a score stands for.

    `squares` get the rows' squared distances from the centre. Unless that is finite, a row's
    scores mean nothing.
    """
    cdef Py_ssize_t row, unit, width = s.width, step = rounded_step(width)
    cdef real largest = 1e-30
    for row in range(n_rows):
        squares[row] = squared_distance(x + row * width, s.centre, width)
        largest = max(largest, squares[row] if squares[row] < INFINITY else 0)
    cdef double radius = sqrt(largest) if s.metric == DOT else max(sqrt(largest), s.radius)
    for row in range(6 * ceil_div(n_rows, 6)):
        if row < n_rows and squares[row] < INFINITY:
            round_row(w.rows + row * step, x + row * width, s.centre, REACH / radius, width)
        else:
            memset(w.rows + row * step, 0, step * sizeof(int16_t))

    cdef real scale = 0 if s.metric == DOT else s.radius / radius * REACH * REACH
    cdef int32_t* biases = <int32_t*>w.biases
    cdef const real* half_squares = s.half_squares
    cdef Py_ssize_t n_units = s.n_units
    w.biases[s.n_vectors - 1] = isplat(INT32_MAX)
    for unit in range(n_units):
        biases[unit] = <int32_t>(scale * half_squares[unit])
    return radius * s.radius / REACH / REACH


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
    const Screen* s, void* memory, const real* x, Py_ssize_t n_rows, const real* ahead, int k,
    int32_t* units, real* measures,
) noexcept nogil:
    """The k (1 or 2) nearest units of up to BLOCK rows, or UNSCREENED for a row with NaN."""
    cdef Workspace w = make_workspace(s, memory, ahead)
    cdef real[BLOCK] squares
    _round_block(s, &w, x, n_rows, squares)
    _score(s, &w, n_rows)

    # Which units pass is unpredictable, so they are listed, and then visited, without branches.
    cdef Py_ssize_t row, v, first, n_units = s.n_units, width = s.width
    cdef long long best, margin = <long long>_margin(width) + 1
    cdef Passed* end = w.passed
    cdef ivec limit
    cdef const ivec* scores
    cdef uint64_t bits
    for row in range(n_rows):
        units[k * row] = units[k * row + k - 1] = UNSCREENED
        measures[k * row] = measures[k * row + k - 1] = INFINITY
        if squares[row] < INFINITY:
            best = ileast(w.least[row]) if k == 1 else _second_least(w.least + row)
            limit = isplat(min(best + margin, <long long>INT32_MAX))
            for first in range(0, n_units, 64):
                scores, bits = w.scores + row * s.n_vectors + first // INT_LANES, 0
                for v in range(64 // INT_LANES):
                    bits |= <uint64_t>bits_below(scores[v], limit) << v * INT_LANES
                bits &= <uint64_t>-1 >> max(first + 64 - n_units, 0)
                end[0] = Passed(row, first, bits)
                end += bits != 0

    cdef Passed* passed = w.passed
    cdef int32_t unit
    cdef real found
    cdef bint nearer
    while passed < end:
        row, bits = passed.row, passed.bits
        unit = passed.first + lowest_bit(bits)
        passed.bits = bits = bits & (bits - 1)
        passed += bits == 0
        found = measure(x + row * width, s.prototypes + unit * width, width, s.metric)
        nearer = found < measures[k * row]
        if k == 2 and found < measures[2 * row + 1]:
            units[2 * row + 1] = units[2 * row] if nearer else unit
            measures[2 * row + 1] = measures[2 * row] if nearer else found
        units[k * row] += nearer * (unit - units[k * row])
        measures[k * row] = min(found, measures[k * row])


cdef inline void bound_block(
    const Screen* s, void* memory, const real* x, Py_ssize_t n_rows, const real* ahead, real* bounds
) noexcept nogil:
    """Lower bounds on the Euclidean distances of up to BLOCK rows, padded to whole vectors."""
    cdef Workspace w = make_workspace(s, memory, ahead)
    cdef real[BLOCK] squares
    cdef real base, scale = 2 * _round_block(s, &w, x, n_rows, squares)
    cdef Py_ssize_t row, i, lanes = padded(s.n_units)
    cdef const int32_t* scores
    _score(s, &w, n_rows)
    for row in range(n_rows):
        scores = <int32_t*>(w.scores + row * s.n_vectors)
        base = 0.9999 * squares[row] - scale * _margin(s.width)
        base = base if base < 1e37 else -INFINITY
        for i in range(lanes):
            bounds[row * lanes + i] = base + scale * scores[i]
    for i in range(n_rows * lanes // LANES):
        store(bounds + i * LANES, vsqrt(vmax(load(bounds + i * LANES), splat(0))))

"""J'J from tables of pairs, at a cost that hardly grows with the number of outputs.

The entry for the weights from input i to unit u and from input j to unit v is the sum, over the
rows, of a_i a_j times the sum, over the outputs, of d_u d_v. So two layers' entries are the dot
products of a table of pairs of inputs with one of pairs of units; within a layer, half of each will
do. Every input, delta and pair has a line, with its values in a block of rows.
"""

from libc.math cimport sqrt
from libc.string cimport memset

from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix, sum_each, transposed
from fastnn._kernels.common.stack cimport Layer, Stack, layer_size
from fastnn._kernels.common.views cimport at, part
from fastnn._kernels.feedforward.examples cimport Block
from fastnn._kernels.feedforward.jacobian cimport Curvature, deltas_size, differentiate_outputs
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, ceil_div, load, load_upto, padded, real, specialized_void, splat, store,
    store_upto, vec,
)
from fastnn._kernels.team cimport Worker, chunk_start, interrupted

cdef extern from "lanes.h" nogil:
    vec load_once(const real* p)

cdef enum:
    BAND = 8  # lines of the larger table that exist at a time


cdef struct Pairs:
    # Line left + i times line right + j, summed over some terms; j <= i if left is right.
    Py_ssize_t left, right, n_right, n_terms, count


cdef struct Couple:
    # Two layers' tables. Their sums are a matrix small x 4 for every four lines of the large one.
    Pairs small, large
    bint units_are_large
    # A tiny table is multiplied by each left line instead, and the large one is never formed.
    bint folded
    Py_ssize_t size


cdef inline Py_ssize_t _line(const Stack* stack, Py_ssize_t t, bint of_deltas) noexcept nogil:
    """Layer t's first: all the inputs, each layer's with ones, come before each output's deltas."""
    cdef Py_ssize_t k, line = _line(stack, stack.depth, False) if of_deltas else 0
    for k in range(t):
        line += stack.layers[k].n_out if of_deltas else stack.layers[k].n_in + 1
    return line


cdef inline Pairs _pairs(
    const Stack* stack, Py_ssize_t s, Py_ssize_t t, bint of_deltas
) noexcept nogil:
    cdef Py_ssize_t left = _line(stack, s, of_deltas), m = _line(stack, s + 1, of_deltas) - left
    cdef Py_ssize_t right = _line(stack, t, of_deltas), n = _line(stack, t + 1, of_deltas) - right
    cdef Py_ssize_t count = m * n if s < t else n * (n + 1) // 2
    return Pairs(left, right, n, stack.n_out if of_deltas else 1, count)


cdef inline Couple _couple(const Stack* stack, Py_ssize_t s, Py_ssize_t t) noexcept nogil:
    cdef Pairs small = _pairs(stack, s, t, True), large = _pairs(stack, s, t, False)
    cdef bint swapped = small.count > large.count
    if swapped:
        small, large = large, small
    if s == t and large.n_terms == 1 and small.count <= min(large.n_right // 3, <Py_ssize_t>BAND):
        return Couple(small, large, swapped, True, _padded_triangle(large.n_right) * small.count)
    return Couple(small, large, swapped, False, 4 * ceil_div(large.count, 4) * small.count)


cdef inline Py_ssize_t _padded_triangle(Py_ssize_t n) noexcept nogil:
    """1 + 2 + ... + n, with each term rounded up to a multiple of four."""
    return 4 * (n // 4 + 1) * (n // 4 * 2 + n % 4)


cdef inline Py_ssize_t _count_lines(const Stack* stack) noexcept nogil:
    return _line(stack, 0, True) + stack.n_out * stack.n_units


cdef inline Py_ssize_t plan_pairs(Curvature* job) noexcept nogil:
    """Set the size of the sums and the chunks; returns that of a worker's scratch space."""
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t s, t, most = 0, n_rows = job.examples.n_rows
    for s in range(stack.depth):
        for t in range(s, stack.depth):
            job.size += _couple(stack, s, t).size
            most = max(most, _couple(stack, s, t).small.count)
    # Parts of the rows have sums of their own. Slices of the sums repeat the passes.
    cdef double most_parts = min(16, 1.6e7 / job.size, n_rows / max(150, job.size / 1000.0))
    while 2 * job.n_parts <= most_parts:
        job.n_parts *= 2
    while job.n_parts * job.n_slices < 8 and job.n_slices * 150 * stack.n_out < stack.n_weights:
        job.n_slices *= 2
    return deltas_size(job) + (_count_lines(stack) + BAND + most) * (padded(job.block) + LANES)


cdef inline void sum_pairs(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Curvature* job = <Curvature*>argument
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t s, t, rows, own = chunk // job.n_slices
    cdef Py_ssize_t first = chunk_start(own, job.n_parts, job.examples.n_rows), start = first
    cdef Py_ssize_t end = chunk_start(own + 1, job.n_parts, job.examples.n_rows)
    cdef Py_ssize_t block = padded(ceil_div(end - first, ceil_div(end - first, job.block)))
    cdef real* memory = <real*>worker.scratch
    cdef real* sums
    cdef Matrix lines = Matrix(memory + deltas_size(job), _count_lines(stack), 0, block + LANES, 1)
    while first < end and not interrupted(worker):
        rows, sums = min(block, job.block, end - first), job.sums + own * job.size
        lines.columns = padded(rows)
        _fill_lines(stack, differentiate_outputs(job, first, rows, memory), lines)
        for s in range(stack.depth):
            for t in range(s, stack.depth):
                _add_couple(job, _couple(stack, s, t), lines, chunk, first > start, sums)
                sums += _couple(stack, s, t).size
        first += rows


cdef inline void _fill_lines(const Stack* stack, Block block, Matrix lines) noexcept nogil:
    cdef real* source = block.inputs
    cdef Py_ssize_t t, i, n, rows = block.rows, line = 0
    for i in range(lines.rows):
        store(at(lines, i, lines.columns - LANES), splat(0))
    for t in range(stack.depth * (1 + stack.n_out)):
        n = stack.layers[t].n_in if t < stack.depth else stack.layers[t % stack.depth].n_out
        source = block.deltas if t == stack.depth else block.units if t == 1 else source
        copy_matrix(part(lines, line, n, 0, rows), transposed(matrix(source, rows, n)))
        for i in range(rows if t < stack.depth else 0):
            at(lines, line + n, i)[0] = 1
        line, source = line + n + (t < stack.depth), source + rows * n


cdef inline void _add_couple(
    const Curvature* job, Couple couple, Matrix lines, Py_ssize_t chunk, bint adds, real* sums
) noexcept nogil:
    """Every `n_slices`th band. The tables lie after the lines."""
    cdef Py_ssize_t count, n = couple.small.count, first = chunk % job.n_slices
    cdef real* band = at(lines, lines.rows, 0)
    cdef real* small = band + BAND * lines.row_step
    _multiply_lines(job, couple.small, lines, 0, n, small)
    while couple.folded and first < couple.large.n_right:
        _multiply_lines(
            job, Pairs(couple.large.left + first, lines.rows + BAND, n, 1, n), lines, 0, n, band
        )
        _add_band(
            sums + _padded_triangle(first) * n, band, n, at(lines, couple.large.right, 0),
            first + 1, lines, adds,
        )
        first += job.n_slices
    while not couple.folded and first * BAND < couple.large.count:
        count = min(couple.large.count - first * BAND, <Py_ssize_t>BAND)
        _multiply_lines(job, couple.large, lines, first * BAND, count, band)
        _add_band(sums + first * BAND * n, small, n, band, count, lines, adds)
        first += job.n_slices


cdef inline void _add_band(
    real* sums, const real* a, Py_ssize_t n, const real* b, Py_ssize_t count, Matrix lines,
    bint adds,
) noexcept nogil:
    """The dot products of n lines of a with `count` of b, rounded up to fours."""
    cdef Py_ssize_t height, k, top = 0, step = lines.row_step
    if not adds:
        memset(sums, 0, 4 * ceil_div(count, 4) * n * sizeof(real))
    while top < n:
        height = min(n - top, 4 if VECTOR_BYTES == 64 else 3)
        for k in range(0, count, 4):
            _add_dots(sums + k * n + 4 * top, a + top * step, b + k * step, lines, height)
        top += height


cdef inline void _multiply_lines(
    const Curvature* job, Pairs pairs, Matrix lines, Py_ssize_t first, Py_ssize_t count, real* out
) noexcept nogil:
    cdef Py_ssize_t _pair, term, k, i = first // pairs.n_right, j = first % pairs.n_right
    cdef const real* left
    cdef const real* right
    cdef vec product
    if pairs.left == pairs.right:
        i = <Py_ssize_t>((sqrt(8.0 * first + 1) - 1) / 2)
        j = first - i * (i + 1) // 2
    for _pair in range(count):
        for term in range(pairs.n_terms):
            left = at(lines, pairs.left + i + term * job.stack.n_units, 0)
            right = at(lines, pairs.right + j + term * job.stack.n_units, 0)
            for k in range(lines.columns // LANES):
                product = load(left + k * LANES) * load(right + k * LANES)
                store(out + k * LANES, product + load(out + k * LANES) if term else product)
        out, j = out + lines.row_step, j + 1
        if j == (i + 1 if pairs.left == pairs.right else pairs.n_right):
            i, j = i + 1, 0


cdef inline void _add_dots(
    real* out, const real* a, const real* b, Matrix lines, int height
) noexcept nogil:
    """out += a b', for `height` lines of a and four of b."""
    if height == 1:
        _add_tile(out, a, b, lines, 1)
    elif height == 2:
        _add_tile(out, a, b, lines, 2)
    elif height == 3:
        _add_tile(out, a, b, lines, 3)
    elif VECTOR_BYTES == 64:
        _add_tile(out, a, b, lines, 4)


cdef inline specialized_void _add_tile(
    real* out, const real* a, const real* b, Matrix lines, int height
) noexcept nogil:
    cdef vec[4][4] sums
    cdef vec[16] flat
    cdef vec values
    cdef Py_ssize_t i, j, k
    for i in range(height):
        sums[i][0] = sums[i][1] = sums[i][2] = sums[i][3] = splat(0)
    for k in range(lines.columns // LANES):
        for i in range(height):
            flat[i] = load_once(a + i * lines.row_step + k * LANES)
        for j in range(4):
            values = load_once(b + j * lines.row_step + k * LANES)
            for i in range(height):
                sums[i][j] += flat[i] * values
    for i in range(ceil_div(4 * height, LANES)):
        for j in range(LANES):
            k = min(i * LANES + j, 4 * height - 1)
            flat[j] = sums[k // 4][k % 4]
        values = load_upto(out + i * LANES, 4 * height - i * LANES) + sum_each(flat)
        store_upto(out + i * LANES, values, 4 * height - i * LANES)


cdef inline void lay_out_sums(void* argument, Py_ssize_t unit, Worker* worker) noexcept nogil:
    """The rows of J'J for one unit's weights, from the diagonal on."""
    cdef Curvature* job = <Curvature*>argument
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t s, t, i, j, v, place, left, top = 0
    cdef Py_ssize_t* places = <Py_ssize_t*>worker.scratch
    cdef const real* sums = job.sums
    cdef real* out
    cdef Layer one, other
    cdef Couple couple
    for s in range(stack.depth):
        one, left = stack.layers[s], top
        for t in range(s, stack.depth):
            other, couple = stack.layers[t], _couple(stack, s, t)
            for v in range(other.n_out):
                places[v] = _place(&couple, couple.units_are_large, unit, v)
            for i in range(one.n_in + 1 if 0 <= unit < one.n_out else 0):
                out = job.out + (top + i * one.n_out + unit) * stack.n_weights + left
                for j in range(i if s == t else 0, other.n_in + 1):
                    place = _place(&couple, not couple.units_are_large, i, j)
                    for v in range(other.n_out):
                        out[j * other.n_out + v] = sums[place + places[v]]
            sums, left = sums + couple.size, left + layer_size(other)
        top, unit = top + layer_size(one), unit - one.n_out


cdef inline Py_ssize_t _place(
    const Couple* couple, bint in_large, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """One pair's share of an entry's place in the sums."""
    cdef Pairs pairs = couple.large if in_large else couple.small
    cdef Py_ssize_t k = i * pairs.n_right + j
    if in_large and couple.folded:
        k = _padded_triangle(max(i, j)) + min(i, j)
    elif pairs.left == pairs.right:
        k = max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
    return (k & ~3) * couple.small.count + (k & 3) if in_large else 4 * k

"""Training examples: fetching a block of them, its loss, and the loss's gradient at the outputs."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from fastnn._kernels.common.buffers cimport data_of, whole_lines
from fastnn._kernels.common.functions cimport vexp, vlog, vlog1p
from fastnn._kernels.common.products cimport Matrix, matrix
from fastnn._kernels.common.stack cimport (
    LOGISTIC, RELU, SOFTMAX, Layer, Stack, activation_of, exponentiate_rows, forward, last_layer,
    slope_of, stack_of,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, first_lanes, less, load_upto, prefetch, real, splat, store_upto, vabs, vec, vmax, vsum,
    where,
)


cdef struct Examples:  # fastnn._core.examples.Examples says what the fields mean
    const real* inputs
    const real* targets
    const real* weights
    const Py_ssize_t* rows
    const real* shift
    const real* factor
    Py_ssize_t n_rows, n_inputs, n_targets
    bint cross_entropy
    real noise
    uint32_t seed


cdef inline Stack read_stack(layout, weights) except *:
    return stack_of(<Layer*>data_of(layout), len(layout), <real*>data_of(weights))


cdef inline Examples read_examples(examples) except *:
    inputs, targets, weights, rows, shift, factor, cross_entropy, noise, seed = examples
    return Examples(
        <real*>data_of(inputs), <real*>data_of(targets), <real*>data_of(weights),
        <Py_ssize_t*>data_of(rows), <real*>data_of(shift), <real*>data_of(factor),
        len(inputs if rows is None else rows), inputs.shape[1], targets.shape[1], cross_entropy,
        noise, seed,
    )


cdef struct Block:
    Py_ssize_t rows
    real* inputs
    real* targets  # rows x outputs
    real* weights  # each row's, repeated for its outputs; NULL if all are 1
    real* units
    real* deltas
    real* totals  # rows x outputs, for the softmax


cdef inline Py_ssize_t block_size(const Stack* stack, Py_ssize_t rows) noexcept nogil:
    return (
        whole_lines(rows * stack.n_in)
        + 3 * whole_lines(rows * stack.n_out)
        + 2 * whole_lines(rows * stack.n_units)
    )


cdef inline Block place_block(
    const Stack* stack, const Examples* examples, Py_ssize_t first, Py_ssize_t rows, real* memory
) noexcept nogil:
    """Where a block lies. Inputs that need no reordering or change stay where they are."""
    cdef Block block
    block.rows, block.units = rows, memory
    block.deltas = block.units + whole_lines(rows * stack.n_units)
    block.inputs = block.deltas + whole_lines(rows * stack.n_units)
    block.totals = block.inputs + whole_lines(rows * stack.n_in)
    block.targets = block.totals + whole_lines(rows * stack.n_out)
    block.weights = block.targets + whole_lines(rows * stack.n_out) if examples.weights else NULL
    if _inputs_stay(examples):
        block.inputs = <real*>examples.inputs + first * stack.n_in
    return block


cdef inline bint _inputs_stay(const Examples* examples) noexcept nogil:
    return not examples.rows and not examples.shift and not examples.noise


cdef inline Block fetch_block(
    const Stack* stack, const Examples* examples, Py_ssize_t first, Py_ssize_t rows, real* memory
) noexcept nogil:
    """Examples first to first + rows."""
    cdef Block block = place_block(stack, examples, first, rows, memory)
    if not _inputs_stay(examples):
        fetch_inputs(examples, first, 0, matrix(block.inputs, rows, stack.n_in))
    fetch_targets(stack, examples, first, block)
    return block


cdef inline void fetch_inputs(
    const Examples* examples, Py_ssize_t first, Py_ssize_t column, Matrix out
) noexcept nogil:
    """Inputs from this example and column on, standardised and with their noise."""
    cdef Examples e = examples[0]
    cdef uint32_t key = _mix(e.seed)
    cdef Py_ssize_t i, row, n = out.columns
    cdef real* x
    if e.shift:
        e.shift, e.factor = e.shift + column, e.factor + column
    for i in range(out.rows):
        prefetch_example(&e, first + i + 16, column, min(n, 64))  # the processor does the rest
        row, x = e.rows[first + i] if e.rows else first + i, out.data + i * out.row_step
        _standardize(x, e.inputs + row * e.n_inputs + column, e.shift, e.factor, n)
        if e.noise:
            _add_noise(x, column, n, e.noise, _mix(key + <uint32_t>row))


cdef inline void prefetch_example(
    const Examples* e, Py_ssize_t i, Py_ssize_t column, Py_ssize_t n
) noexcept nogil:
    """Ask early for n inputs and the target of an example, if it is out of order."""
    cdef Py_ssize_t line
    if e.rows and i < e.n_rows:
        for line in range(n * sizeof(real) // 64 + 2):
            prefetch(<const char*>(e.inputs + e.rows[i] * e.n_inputs + column) + 64 * line)
        prefetch(e.targets + e.rows[i] * e.n_targets)


cdef inline void fetch_targets(
    const Stack* stack, const Examples* examples, Py_ssize_t first, Block block
) noexcept nogil:
    """The block's targets and weights."""
    cdef Examples e = examples[0]
    cdef Py_ssize_t i, j, row, rows = block.rows, n_out = stack.n_out
    cdef Py_ssize_t activation = stack.layers[stack.depth - 1].activation
    cdef real other = 0 if activation in (LOGISTIC, RELU, SOFTMAX) else -1
    if e.n_targets != n_out:
        for j in range(rows * n_out):
            block.targets[j] = other
        for i in range(rows):
            row = e.rows[first + i] if e.rows else first + i
            block.targets[i * n_out + <Py_ssize_t>e.targets[row]] = 1
    elif not e.rows:
        memcpy(block.targets, e.targets + first * n_out, rows * n_out * sizeof(real))
    else:
        for j in range(n_out):
            for i in range(rows):
                block.targets[i * n_out + j] = e.targets[e.rows[first + i] * n_out + j]
    for j in range(n_out if e.weights else 0):
        for i in range(rows):
            block.weights[i * n_out + j] = e.weights[e.rows[first + i] if e.rows else first + i]


cdef inline void _standardize(
    real* out, const real* x, const real* shift, const real* factor, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef vec values
    while j < n:
        values = load_upto(x + j, n - j)
        if shift:
            values = (values - load_upto(shift + j, n - j)) * load_upto(factor + j, n - j)
        store_upto(out + j, values, n - j)
        j += LANES


cdef inline uint32_t _mix(uint32_t x) noexcept nogil:
    """The finaliser of MurmurHash3."""
    x = (x ^ x >> 16) * 0x85EBCA6BU
    x = (x ^ x >> 13) * 0xC2B2AE35U
    return x ^ x >> 16


cdef inline void _add_noise(
    real* x, Py_ssize_t column, Py_ssize_t n, real deviation, uint32_t key
) noexcept nogil:
    """Nearly normal noise, the sum of a hash's four bytes, which any thread can draw alike."""
    cdef Py_ssize_t j
    cdef uint32_t bits
    cdef real unit = deviation / 147.80054127099805
    for j in range(n):
        bits = _mix(key + <uint32_t>(column + j) * 0x9E3779B9U)
        bits = (bits & 0x00FF00FFU) + (bits >> 8 & 0x00FF00FFU)
        x[j] += unit * (<int>((bits & 0xFFFFU) + (bits >> 16)) - 510)


cdef inline double block_loss(
    const Stack* stack, const Examples* examples, Block block, real scale
) noexcept nogil:
    """The forward pass and `output_loss`."""
    forward(stack, block.inputs, block.rows, block.units)
    return output_loss(stack, examples, block, scale)


cdef inline double output_loss(
    const Stack* stack, const Examples* examples, Block block, real scale
) noexcept nogil:
    """The weighted sum of the losses. Sets the last layer's deltas, times `scale`."""
    cdef Py_ssize_t activation = stack.layers[stack.depth - 1].activation
    cdef real* nets = last_layer(stack, block.units, block.rows)
    cdef real* deltas = last_layer(stack, block.deltas, block.rows)
    cdef Py_ssize_t left, i = 0, n = block.rows * stack.n_out
    cdef vec net, target, weight, output, power, total, delta, loss, losses = splat(0)
    if activation == SOFTMAX:
        exponentiate_rows(deltas, block.totals, nets, block.rows, stack.n_out)
    while i < n:
        left = min(n - i, <Py_ssize_t>LANES)
        net, target = load_upto(nets + i, left), load_upto(block.targets + i, left)
        weight = load_upto(block.weights + i, left) if block.weights else splat(1)
        if activation == SOFTMAX:
            total = load_upto(block.totals + i, left)
            delta = load_upto(deltas + i, left) / total - target
            loss = target * (vlog(total, stack.n_out) - net)
        elif examples.cross_entropy:
            power = vexp(-vabs(net))
            delta = where(less(net, splat(0)), power, splat(1)) / (splat(1) + power) - target
            loss = vmax(splat(0), net) - target * net + vlog1p(power)
        else:
            output = activation_of(net, activation)
            delta = splat(2) * (output - target) * slope_of(output, activation)
            loss = (output - target) * (output - target)
        losses += where(first_lanes(left), weight * loss, splat(0))
        store_upto(deltas + i, splat(scale) * weight * delta, left)
        i += LANES
    return vsum(losses)

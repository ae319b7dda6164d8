"""The error pass of up-propagation, against its patterns."""

from fastnn._kernels.common.patterns cimport Patterns
from fastnn._kernels.common.stack cimport (
    IDENTITY, LOGISTIC, Stack, activate, backward, forward, last_layer, slope_of,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, equal, first_lanes, load, load_first, real, specialized_void, splat, store, store_first,
    vec, vsum, where,
)


cdef inline vec _error(
    vec output, vec pattern, Py_ssize_t activation, real leak, vec* delta
) noexcept nogil:
    cdef vec error = where(equal(pattern, pattern), output - pattern, splat(0))
    delta[0] = error * (slope_of(output, activation) * splat(1 - leak) + splat(leak / 6))
    return error


cdef inline specialized_void _compare(
    const Patterns* patterns, Py_ssize_t row, const real* outputs, Py_ssize_t activation, real leak,
    real* deltas, real* cost,
) noexcept nogil:
    cdef Py_ssize_t j = 0, n = patterns.n_columns
    cdef const real* x = patterns.X + row * n
    cdef const real* offset = patterns.offset
    cdef const real* gain = patterns.gain
    cdef vec pattern, error, delta, total = splat(0)
    while j + LANES <= n:
        pattern = (load(x + j) - load(offset + j)) * load(gain + j)
        error = _error(load(outputs + j), pattern, activation, leak, &delta)
        store(deltas + j, delta)
        total += error * error
        j += LANES
    if j < n:
        n -= j
        pattern = (load_first(x + j, n) - load_first(offset + j, n)) * load_first(gain + j, n)
        error = _error(load_first(outputs + j, n), pattern, activation, leak, &delta)
        store_first(deltas + j, delta, n)
        total += where(first_lanes(n), error * error, splat(0))
    cost[0] = vsum(total) / 2


cdef struct Block:
    # One thread's room for explaining a block of rows.
    real* units
    real* deltas
    real* codes
    real* gradients
    real* costs


cdef inline Py_ssize_t block_size(const Stack* stack, Py_ssize_t rows) noexcept nogil:
    return rows * (2 * stack.n_units + 2 * stack.n_in + 1)


cdef inline Block make_block(const Stack* stack, Py_ssize_t rows, real* room) noexcept nogil:
    cdef Py_ssize_t units = rows * stack.n_units, codes = rows * stack.n_in
    # The last layer's outputs are done with once they are compared, so one layer needs no more.
    cdef real* deltas = room if stack.depth == 1 else room + units
    cdef real* rest = room + 2 * units
    return Block(room, deltas, rest, rest + codes, rest + 2 * codes)


cdef inline void explain(
    const Stack* stack, const Patterns* patterns, const Py_ssize_t* rows, Py_ssize_t n, Block block,
    real leak,
) noexcept nogil:
    """Generate from the block's codes, and send the errors against these rows back up.

    Leaves each row's cost |pattern - output|^2 / 2, and its gradient for the code. A `leak`
    between 0 and 1 blends the last layer's slope with 1/6, so that errors pass saturated outputs.
    """
    cdef Py_ssize_t i, width = stack.n_out, activation = stack.layers[stack.depth - 1].activation
    cdef real* outputs = last_layer(stack, block.units, n)
    cdef real* deltas = last_layer(stack, block.deltas, n)
    forward(stack, block.codes, n, block.units)
    activate(outputs, n * width, activation)
    for i in range(n):
        if activation == LOGISTIC:
            _compare(patterns, rows[i], outputs, LOGISTIC, leak, deltas, block.costs + i)
        elif activation == IDENTITY:
            _compare(patterns, rows[i], outputs, IDENTITY, leak, deltas, block.costs + i)
        else:
            _compare(patterns, rows[i], outputs, activation, leak, deltas, block.costs + i)
        outputs += width
        deltas += width
    backward(stack, block.units, n, block.deltas, block.gradients)

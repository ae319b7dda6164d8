"""The layer stack: the forward and backward passes over a block of rows.

A network is a `layout`, with one row (inputs, outputs, activation) per layer, and flat `weights`:
layer by layer, the inputs x outputs matrix and then the biases. A block's `units` hold each
layer's outputs in turn, as a rows x outputs matrix; its `deltas` are laid out alike.
"""

from libc.string cimport memcpy

from fastnn._kernels.common.functions cimport vexp, vlogistic, vtanh
from fastnn._kernels.common.products cimport (
    Matrix, add_rows, copy_matrix, dot_rows, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, less, load, load_first, load_upto, real, specialized_void, splat, store,
    store_first, store_upto, vec, vmax, vsum, where,
)

cdef enum:  # in the order of fastnn._core.network.OUTPUT_ACTIVATIONS
    IDENTITY, LOGISTIC, TANH, RELU, SOFTMAX


cdef struct Layer:
    Py_ssize_t n_in, n_out, activation


cdef struct Stack:
    const Layer* layers
    Py_ssize_t depth, n_in, n_out, n_units, n_weights
    const real* weights
    # Each matrix transposed, at its offset in `weights`, for the backward pass. With NULL that
    # pass takes dot products, which is quicker where the weights change after every few rows.
    real* transposes


cdef inline Stack make_stack(const Py_ssize_t[:, ::1] layout, const real* weights) noexcept:
    return stack_of(<const Layer*>&layout[0, 0], layout.shape[0], weights)


cdef inline Stack stack_of(
    const Layer* layers, Py_ssize_t depth, const real* weights
) noexcept nogil:
    cdef Py_ssize_t t
    cdef Stack stack = Stack(
        layers, depth, layers[0].n_in, layers[depth - 1].n_out, 0, 0, weights, NULL
    )
    for t in range(depth):
        stack.n_units += stack.layers[t].n_out
        stack.n_weights += layer_size(stack.layers[t])
    return stack


cdef inline Py_ssize_t layer_size(Layer layer) noexcept nogil:
    return (layer.n_in + 1) * layer.n_out


cdef inline void transpose_weights(Stack* stack, Py_ssize_t first_layer) noexcept nogil:
    """Refresh `transposes`. Only a gradient for the input needs that of layer 0."""
    cdef Py_ssize_t t, offset = 0
    cdef Layer layer
    for t in range(stack.depth):
        layer = stack.layers[t]
        if t >= first_layer:
            copy_matrix(
                matrix(stack.transposes + offset, layer.n_out, layer.n_in),
                transposed(matrix(stack.weights + offset, layer.n_in, layer.n_out)),
            )
        offset += layer_size(layer)


cdef inline vec activation_of(vec net, Py_ssize_t activation) noexcept nogil:
    if activation == LOGISTIC:
        return vlogistic(net)
    if activation == TANH:
        return vtanh(net)
    if activation == RELU:
        return vmax(splat(0), net)
    return net


cdef inline vec slope_of(vec output, Py_ssize_t activation) noexcept nogil:
    """The activation's derivative, from its output."""
    if activation == LOGISTIC:
        return output - output * output
    if activation == TANH:
        return splat(1) - output * output
    if activation == RELU:
        return where(less(splat(0), output), splat(1), splat(0))
    return splat(1)


cdef inline specialized_void _activate(real* x, Py_ssize_t n, Py_ssize_t activation) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i + LANES <= n:
        store(x + i, activation_of(load(x + i), activation))
        i += LANES
    if i < n:
        store_first(x + i, activation_of(load_first(x + i, n - i), activation), n - i)


cdef inline void activate(real* x, Py_ssize_t n, Py_ssize_t activation) noexcept nogil:
    if activation == LOGISTIC:
        _activate(x, n, LOGISTIC)
    elif activation == TANH:
        _activate(x, n, TANH)
    elif activation == RELU:
        _activate(x, n, RELU)


cdef inline real _largest(const real* x, Py_ssize_t n) noexcept nogil:
    cdef real[16] lanes
    cdef vec tops
    cdef Py_ssize_t j
    if n > 2 * LANES:
        tops = load(x + n - LANES)
        for j in range(n // LANES):
            tops = vmax(tops, load(x + j * LANES))
        store(lanes, tops)
        x, n = lanes, LANES
    cdef real largest = x[0]
    for j in range(1, n):
        largest = max(largest, x[j])
    return largest


cdef inline real _total(const real* x, Py_ssize_t n) noexcept nogil:
    cdef vec totals = load_upto(x, n)
    cdef Py_ssize_t j
    for j in range(1, ceil_div(n, LANES)):
        totals += load_upto(x + j * LANES, n - j * LANES)
    return vsum(totals)


cdef inline void _fill(real* x, real value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(ceil_div(n, LANES)):
        store_upto(x + j * LANES, splat(value), n - j * LANES)


cdef inline void exponentiate_rows(
    real* powers, real* totals, real* net, Py_ssize_t rows, Py_ssize_t n
) noexcept nogil:
    """Softmax is powers / totals. Lowers each row of `net` by its largest; `totals` may be `net`.

    What belongs to a row is repeated along it, so that the costly part runs on whole vectors.
    """
    cdef Py_ssize_t row, i = 0, size = rows * n
    cdef vec lowered
    for row in range(rows):
        _fill(powers + row * n, _largest(net + row * n, n), n)
    while i < size:
        lowered = load_upto(net + i, size - i) - load_upto(powers + i, size - i)
        store_upto(net + i, lowered, size - i)
        store_upto(powers + i, vexp(lowered), size - i)
        i += LANES
    for row in range(rows):
        _fill(totals + row * n, _total(powers + row * n, n), n)


cdef inline void activate_rows(
    real* out, real* net, Py_ssize_t rows, Py_ssize_t n, Py_ssize_t activation
) noexcept nogil:
    """out = the output layer's activation of `net`, which may be spoilt."""
    cdef Py_ssize_t i
    if activation == SOFTMAX:
        exponentiate_rows(out, net, net, rows, n)
        for i in range(rows * n):
            out[i] /= net[i]
    else:
        activate(net, rows * n, activation)
        memcpy(out, net, rows * n * sizeof(real))


cdef inline specialized_void _multiply_by_slope(
    real* deltas, const real* outputs, Py_ssize_t n, Py_ssize_t activation
) noexcept nogil:
    cdef Py_ssize_t i = 0
    cdef vec slope
    while i + LANES <= n:
        store(deltas + i, load(deltas + i) * slope_of(load(outputs + i), activation))
        i += LANES
    if i < n:
        slope = slope_of(load_first(outputs + i, n - i), activation)
        store_first(deltas + i, load_first(deltas + i, n - i) * slope, n - i)


cdef inline void multiply_by_slope(
    real* deltas, const real* outputs, Py_ssize_t n, Py_ssize_t activation
) noexcept nogil:
    if activation == LOGISTIC:
        _multiply_by_slope(deltas, outputs, n, LOGISTIC)
    elif activation == TANH:
        _multiply_by_slope(deltas, outputs, n, TANH)
    elif activation == RELU:
        _multiply_by_slope(deltas, outputs, n, RELU)


cdef inline real* last_layer(const Stack* stack, const real* units, Py_ssize_t rows) noexcept nogil:
    """The output layer's part of a block's units or deltas."""
    return <real*>units + rows * (stack.n_units - stack.n_out)


cdef inline void forward(
    const Stack* stack, const real* inputs, Py_ssize_t rows, real* units
) noexcept nogil:
    """Fill `units`, but leave the last layer as net inputs: its activation fuses with the loss."""
    cdef const real* weights = stack.weights
    cdef Py_ssize_t t
    cdef Layer layer
    for t in range(stack.depth):
        layer = stack.layers[t]
        multiply(
            matrix(units, rows, layer.n_out),
            matrix(inputs, rows, layer.n_in),
            matrix(weights, layer.n_in, layer.n_out),
            weights + layer.n_in * layer.n_out,
        )
        if t + 1 < stack.depth:
            activate(units, rows * layer.n_out, layer.activation)
        inputs = units
        units += rows * layer.n_out
        weights += layer_size(layer)


cdef inline void backward(
    const Stack* stack, const real* units, Py_ssize_t rows, real* deltas, real* input_gradient
) noexcept nogil:
    """Carry the last layer's deltas back through the others, and to the input unless NULL."""
    cdef Py_ssize_t t, row, offset = stack.n_weights, start = rows * stack.n_units
    cdef Layer layer
    cdef real* below
    cdef const real* turned
    for t in range(stack.depth - 1, -1, -1):
        layer = stack.layers[t]
        offset -= layer_size(layer)
        start -= rows * layer.n_out
        below = deltas + start - rows * layer.n_in if t else input_gradient
        # A single column is its own transpose.
        turned = stack.weights if layer.n_out == 1 else stack.transposes
        if below and not turned:
            for row in range(rows):
                dot_rows(
                    below + row * layer.n_in,
                    matrix(stack.weights + offset, layer.n_in, layer.n_out),
                    deltas + start + row * layer.n_out,
                    0,
                )
        elif below:
            multiply(
                matrix(below, rows, layer.n_in),
                matrix(deltas + start, rows, layer.n_out),
                matrix(turned + offset, layer.n_out, layer.n_in),
                NULL,
            )
        if t:
            multiply_by_slope(
                below, units + start - rows * layer.n_in, rows * layer.n_in,
                stack.layers[t - 1].activation,
            )


cdef inline void add_weight_gradient(
    const Stack* stack, const real* inputs, const real* units, const real* deltas,
    Py_ssize_t rows, real* gradient,
) noexcept nogil:
    """gradient += the sum over the rows of each layer's input times its deltas."""
    cdef Py_ssize_t t
    cdef Layer layer
    cdef Matrix errors
    for t in range(stack.depth):
        layer = stack.layers[t]
        errors = matrix(deltas, rows, layer.n_out)
        multiply_add(
            matrix(gradient, layer.n_in, layer.n_out),
            transposed(matrix(inputs, rows, layer.n_in)),
            errors,
        )
        add_rows(gradient + layer.n_in * layer.n_out, errors)
        inputs = units
        units += rows * layer.n_out
        deltas += rows * layer.n_out
        gradient += layer_size(layer)


cdef inline Py_ssize_t block_rows(const Stack* stack) noexcept nogil:
    """Rows per block: whole tiles of the product, with more of them where the layers are narrow."""
    return 24 * min(max(512 // stack.n_units, 1), 4)


cdef inline Py_ssize_t long_block_rows(const Stack* stack) noexcept nogil:
    """As `block_rows`, but weights that outgrow the cache are fetched for more rows at a time."""
    return 96 if stack.n_weights > 50000 else block_rows(stack)

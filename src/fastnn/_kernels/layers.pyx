"""A network's outputs."""

from numpy import dtype, empty, ndarray

from libc.stdlib cimport free

from fastnn._kernels.buffers cimport allocate, data_if_shaped, data_of
from fastnn._kernels.products cimport matrix, multiply
from fastnn._kernels.stack cimport (
    Layer, Stack, activate, activate_rows, forward, last_layer, long_block_rows, make_stack,
)
from fastnn._kernels.team cimport Team, Worker
from fastnn._kernels.vectors cimport ceil_div, dot, padded, real, real_dtype

cdef enum:
    MOST_LAYERS = 16
    MOST_PRODUCTS = 4000000  # beyond this, threads repay the copying of the weights

cdef object DTYPE = dtype(real_dtype())
cdef dict CODES = {"identity": 0, "logistic": 1, "tanh": 2, "relu": 3, "softmax": 4}


cdef struct Pass:
    Stack stack
    const real* inputs
    real* outputs
    Py_ssize_t n_rows, block


def propagate(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] weights,
    const real[:, ::1] inputs,
    real[:, ::1] outputs,
    Team team not None,
):
    """outputs = f(... f(inputs W + b) ... W + b)"""
    cdef Stack stack = make_stack(layout, &weights[0])
    cdef Pass job = Pass(
        stack, &inputs[0, 0], &outputs[0, 0], inputs.shape[0], long_block_rows(&stack)
    )
    with nogil:
        team.run(
            propagate_block, &job, ceil_div(job.n_rows, job.block),
            job.n_rows * (stack.n_weights + 16.0 * stack.n_units),
            min(job.block, job.n_rows) * stack.n_units * sizeof(real),
        )


cdef void propagate_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Pass* job = <Pass*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t first = chunk * job.block, rows = min(job.block, job.n_rows - first)
    cdef real* units = <real*>worker.scratch
    forward(stack, job.inputs + first * stack.n_in, rows, units)
    activate_rows(
        job.outputs + first * stack.n_out, last_layer(stack, units, rows), rows, stack.n_out,
        stack.layers[stack.depth - 1].activation,
    )


def propagate_few(coefs, intercepts, activations, inputs):
    """The outputs for a few rows, straight from a model's attributes, which it checks itself.

    None means that the job is large or something is amiss, and leaves both to `propagate`.
    """
    cdef Layer[MOST_LAYERS] layers
    cdef const real* matrices[MOST_LAYERS]
    cdef const real* biases[MOST_LAYERS]
    cdef Py_ssize_t[2] shape
    if not (type(coefs) is type(intercepts) is type(activations) is list):
        return None
    cdef Py_ssize_t t, depth = len(coefs), n_weights = 0, widest = 0
    cdef const real* x = data_if_shaped(inputs, ndarray, DTYPE, 2, shape)
    if not (x and 0 < depth <= MOST_LAYERS and depth == len(intercepts) == len(activations)):
        return None
    cdef Py_ssize_t rows = shape[0], width = shape[1]
    held = coefs + intercepts  # alive while the GIL is released
    for t in range(depth):
        matrices[t] = data_if_shaped(held[t], ndarray, DTYPE, 2, shape)
        if not matrices[t] or shape[0] != width or activations[t] not in CODES:
            return None
        layers[t], width = Layer(width, shape[1], CODES[activations[t]]), shape[1]
        biases[t] = data_if_shaped(held[depth + t], ndarray, DTYPE, 1, shape)
        if not biases[t] or shape[0] != width:
            return None
        n_weights, widest = n_weights + layers[t].n_in * width, max(widest, width)
    if rows > 4 and rows * (n_weights + 64.0 * widest) > MOST_PRODUCTS:
        return None
    if not moderate(x, rows * layers[0].n_in):
        return None

    outputs = empty((rows, width), DTYPE)
    cdef real* out = <real*>data_of(outputs)
    cdef real* units = allocate(2 * padded(rows * widest))
    cdef real* net
    with nogil:
        for t in range(depth):
            net = units + t % 2 * padded(rows * widest)
            multiply(
                matrix(net, rows, layers[t].n_out), matrix(x, rows, layers[t].n_in),
                matrix(matrices[t], layers[t].n_in, layers[t].n_out), biases[t],
            )
            if t + 1 < depth:
                activate(net, rows * layers[t].n_out, layers[t].activation)
            x = net
        activate_rows(out, net, rows, width, layers[depth - 1].activation)
        free(units)
    return outputs if moderate(out, rows * width) else None


cdef inline bint moderate(const real* values, Py_ssize_t n) noexcept nogil:
    """Whether the sum of the squares is finite."""
    cdef real squares = dot(values, values, n)
    return squares - squares == 0

"""The first layer on a few rows, shared out by its inputs.

Sharing by rows would send all its weights from core to core at every step. This way each thread
keeps the weights that it updates, and only the net inputs travel.
"""

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.products cimport Matrix, matrix, multiply
from fastnn._kernels.common.stack cimport Layer, Stack, activate, forward, layer_size
from fastnn._kernels.feedforward.examples cimport Block, Examples, fetch_inputs
from fastnn._kernels.primitives.vectors cimport add_scaled, real
from fastnn._kernels.team cimport chunk_start

cdef enum:
    MOST_CHUNKS = 64


cdef struct Front:
    const Stack* stack
    const Examples* examples
    Py_ssize_t n_parts, capacity  # in rows
    real* memory  # the inputs, and then each part's share of the net inputs


cdef inline Py_ssize_t count_chunks(double wanted) noexcept nogil:
    """A power of two, to share evenly among the usual numbers of cores."""
    cdef Py_ssize_t n = 1
    while 2 * n <= min(wanted, <double>MOST_CHUNKS):
        n *= 2
    return n


cdef inline Front plan_front(
    const Stack* stack, const Examples* examples, Py_ssize_t rows
) noexcept nogil:
    cdef double wanted = min(rows * layer_size(stack.layers[0]) / 2e5, max(stack.n_in / 128.0, 2))
    return Front(stack, examples, count_chunks(min(wanted, stack.n_in)), rows, NULL)


cdef inline Py_ssize_t _nets_start(const Front* front, Py_ssize_t part) noexcept nogil:
    return (
        whole_lines(front.capacity * front.stack.n_in)
        + part * whole_lines(front.capacity * front.stack.layers[0].n_out)
    )


cdef inline Py_ssize_t front_size(const Front* front) noexcept nogil:
    return _nets_start(front, front.n_parts)


cdef inline Matrix inputs_of(const Front* front, Py_ssize_t part, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t n_in = front.stack.n_in, start = chunk_start(part, front.n_parts, n_in)
    cdef Py_ssize_t end = chunk_start(part + 1, front.n_parts, n_in)
    return Matrix(front.memory + start, rows, end - start, n_in, 1)


cdef inline Matrix weights_of(const Front* front, Matrix inputs) noexcept nogil:
    cdef Py_ssize_t width = front.stack.layers[0].n_out
    return matrix(front.stack.weights + (inputs.data - front.memory) * width, inputs.columns, width)


cdef inline void forward_part(
    const Front* front, Py_ssize_t part, Py_ssize_t first, Py_ssize_t rows
) noexcept nogil:
    cdef Matrix inputs = inputs_of(front, part, rows), weights = weights_of(front, inputs)
    cdef real* nets = front.memory + _nets_start(front, part)
    fetch_inputs(front.examples, first, inputs.data - front.memory, inputs)
    multiply(matrix(nets, rows, weights.columns), inputs, weights, NULL)


cdef inline void gather_nets(
    const Front* front, Py_ssize_t row, real factor, real* out
) noexcept nogil:
    """out = the biases + `factor` times the parts' sum for one row"""
    cdef Py_ssize_t part, width = front.stack.layers[0].n_out
    cdef const real* total = front.stack.weights + front.stack.n_in * width
    for part in range(front.n_parts):
        add_scaled(out, total, factor, front.memory + _nets_start(front, part) + row * width, width)
        total = out


cdef inline void forward_from_nets(const Stack* stack, Block block) noexcept nogil:
    """The rest of `forward`, when the block's units begin with the first layer's net inputs."""
    cdef Layer bottom = stack.layers[0]
    cdef Stack upper = stack[0]
    upper.layers, upper.depth = stack.layers + 1, stack.depth - 1
    upper.weights += layer_size(bottom)
    if upper.depth:
        activate(block.units, block.rows * bottom.n_out, bottom.activation)
    forward(&upper, block.units, block.rows, block.units + block.rows * bottom.n_out)

"""The Jacobian of a network's outputs by its weights."""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.stack cimport (
    SOFTMAX, Layer, Stack, activate_rows, backward, forward, last_layer, multiply_by_slope,
)
from fastnn._kernels.feedforward.examples cimport Block, Examples, block_size, fetch_block
from fastnn._kernels.primitives.vectors cimport LANES, load, real, splat, store, vec
from fastnn._kernels.team cimport Worker


cdef struct Curvature:
    Stack stack
    Examples examples
    real* out
    Py_ssize_t block  # in rows
    real* sums  # of pairs: `size` values for each part of the rows
    Py_ssize_t size, n_parts, n_slices


cdef inline void spread(
    const Stack* stack, Block block, const real* deltas, Py_ssize_t row, Py_ssize_t first_layer,
    real* out,
) noexcept nogil:
    """One row's gradient for the layers from `first_layer` on. Spills up to a vector past it."""
    cdef const real* inputs = block.inputs
    cdef const real* units = block.units
    cdef Py_ssize_t t, i, j
    cdef Layer layer
    cdef vec factor
    for t in range(stack.depth):
        layer = stack.layers[t]
        if t >= first_layer:
            for i in range(layer.n_in + 1):
                factor, j = splat(inputs[row * layer.n_in + i] if i < layer.n_in else 1), 0
                while j < layer.n_out:
                    store(out + j, factor * load(deltas + row * layer.n_out + j))
                    j += LANES
                out += layer.n_out
        inputs = units
        units += block.rows * layer.n_out
        deltas += block.rows * layer.n_out


cdef inline void output_curvature(
    const Curvature* job, Block block, real* outputs, real* curvatures
) noexcept nogil:
    """The outputs, and each one's weighted share of Gauss-Newton's curvature by the net inputs.

    That is the diagonal matrix of these, except for softmax, where it is their sum over
    (e_k - p)(e_k - p)'.
    """
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t i, n = block.rows * stack.n_out
    cdef Py_ssize_t activation = stack.layers[stack.depth - 1].activation
    cdef real share = (1.0 if job.examples.cross_entropy else 2.0) / job.examples.n_rows
    activate_rows(
        outputs, last_layer(stack, block.units, block.rows), block.rows, stack.n_out, activation
    )
    for i in range(n):
        curvatures[i] = share * (block.weights[i] if block.weights else 1)
        if activation == SOFTMAX:
            curvatures[i] *= outputs[i]
    multiply_by_slope(curvatures, outputs, n, activation)
    if not job.examples.cross_entropy:
        multiply_by_slope(curvatures, outputs, n, activation)


cdef inline Py_ssize_t deltas_size(const Curvature* job) noexcept nogil:
    cdef Py_ssize_t n = job.block * job.stack.n_out
    return block_size(&job.stack, job.block) + whole_lines(n * (2 + job.stack.n_units) + LANES)


cdef inline Block differentiate_outputs(
    const Curvature* job, Py_ssize_t first, Py_ssize_t rows, real* memory
) noexcept nogil:
    """A block with one set of deltas for each output, which give its rows of sqrt(L) J."""
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t k, j, row, n_out = stack.n_out
    cdef Block block = fetch_block(stack, &job.examples, first, rows, memory)
    block.deltas = memory + block_size(stack, rows)
    cdef real* outputs = block.deltas + n_out * rows * stack.n_units
    cdef real* curvatures = outputs + rows * n_out
    cdef real* deltas
    cdef real* seeds
    cdef real root
    forward(stack, block.inputs, rows, block.units)
    output_curvature(job, block, outputs, curvatures)
    for k in range(n_out):
        deltas = block.deltas + k * rows * stack.n_units
        seeds = <real*>memset(last_layer(stack, deltas, rows), 0, rows * n_out * sizeof(real))
        for row in range(rows):
            root = sqrt(curvatures[row * n_out + k])
            if stack.layers[stack.depth - 1].activation == SOFTMAX:
                for j in range(n_out):
                    seeds[row * n_out + j] = -root * outputs[row * n_out + j]
            seeds[row * n_out + k] += root
        backward(stack, block.units, rows, deltas, NULL)
    return block


cdef inline void fill_jacobian(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Curvature* job = <Curvature*>argument
    cdef const Stack* stack = &job.stack
    cdef Py_ssize_t k, row, first = chunk * job.block, n = stack.n_weights
    cdef Py_ssize_t rows = min(job.block, job.examples.n_rows - first)
    cdef real* line = <real*>worker.scratch + deltas_size(job)
    cdef Block block = differentiate_outputs(job, first, rows, <real*>worker.scratch)
    for row in range(rows):
        for k in range(stack.n_out):
            spread(stack, block, block.deltas + k * rows * stack.n_units, row, 0, line)
            memcpy(job.out + ((first + row) * stack.n_out + k) * n, line, n * sizeof(real))

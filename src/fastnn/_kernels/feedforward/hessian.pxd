"""The exact Hessian of a network's loss, one unit's weights at a time."""

from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.products cimport (
    Matrix, add_rows, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.common.stack cimport (
    LOGISTIC, SOFTMAX, TANH, Layer, Stack, backward, layer_size, multiply_by_slope,
)
from fastnn._kernels.feedforward.examples cimport Block, block_loss, block_size, fetch_block
from fastnn._kernels.feedforward.jacobian cimport Curvature, output_curvature, spread
from fastnn._kernels.primitives.vectors cimport add_scaled, dot, real
from fastnn._kernels.team cimport Worker, interrupted

cdef enum:
    HESSIAN_BLOCK = 48


cdef inline void differentiate_by_unit(
    void* argument, Py_ssize_t unit, Worker* worker
) noexcept nogil:
    """The Hessian's rows for one unit's weights, in the columns of its layer and those above.

    They are the unit's inputs times the derivative of the gradient by the unit's net input.
    """
    cdef Curvature* job = <Curvature*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t t = 0, offset = 0, units_before = 0, n = stack.n_weights
    while unit >= units_before + stack.layers[t].n_out:
        offset += layer_size(stack.layers[t])
        units_before += stack.layers[t].n_out
        t += 1
    cdef Layer layer = stack.layers[t]
    cdef Py_ssize_t row, rows, first = 0, step = whole_lines(n - offset + 16)
    cdef real* memory = <real*>worker.scratch
    cdef real* lines = memory + 3 * block_size(stack, HESSIAN_BLOCK)
    cdef real* out = job.out + (offset + unit - units_before) * n + offset
    cdef const real* inputs
    cdef Matrix table
    cdef Block block, change
    while first < job.examples.n_rows and not interrupted(worker):
        rows = min(job.examples.n_rows - first, <Py_ssize_t>HESSIAN_BLOCK)
        block = change = fetch_block(stack, &job.examples, first, rows, memory)
        block_loss(stack, &job.examples, block, 1.0 / job.examples.n_rows)
        backward(stack, block.units, rows, block.deltas, NULL)
        change.units = memory + block_size(stack, HESSIAN_BLOCK)
        change.deltas = change.units + whole_lines(rows * stack.n_units)
        memset(change.deltas + rows * units_before, 0, rows * layer.n_out * sizeof(real))
        for row in range(rows):
            change.deltas[rows * units_before + row * layer.n_out + unit - units_before] = 1
        carry_change(
            job, block, change, t, offset, rows * units_before,
            memory + 2 * block_size(stack, HESSIAN_BLOCK),
        )
        for row in range(rows):
            spread(stack, block, change.deltas, row, t, lines + row * step)
            add_input_changes(stack, block, change, row, t, units_before, lines + row * step)
        table = Matrix(lines, rows, n - offset, step, 1)
        inputs = block.units + rows * (units_before - layer.n_in) if t else block.inputs
        multiply_add(
            Matrix(out, layer.n_in, n - offset, layer.n_out * n, 1),
            transposed(matrix(inputs, rows, layer.n_in)),
            table,
        )
        add_rows(out + layer.n_in * layer.n_out * n, table)
        first += rows


cdef inline void carry_change(
    const Curvature* job, Block block, Block change, Py_ssize_t t, Py_ssize_t offset,
    Py_ssize_t start, real* spare,
) noexcept nogil:
    """Follow a change in layer t's net inputs up to the loss and back (Pearlmutter, 1994).

    The change comes in `change.deltas`. That of the outputs is left in `change.units`, and that of
    the deltas in its place. The layer's weights begin at `offset`, and its units at `start`.
    """
    cdef const Stack* stack = &job.stack
    cdef Layer above, layer = stack.layers[t]
    cdef Py_ssize_t i, j, rows = block.rows, n = rows * layer.n_out
    cdef real* net = change.deltas + start
    cdef real* outputs = block.units + start
    cdef real mean
    if t + 1 < stack.depth:
        above, offset = stack.layers[t + 1], offset + layer_size(layer)
        memcpy(change.units + start, net, n * sizeof(real))
        multiply_by_slope(change.units + start, outputs, n, layer.activation)
        multiply(
            matrix(net + n, rows, above.n_out), matrix(change.units + start, rows, above.n_in),
            matrix(stack.weights + offset, above.n_in, above.n_out), NULL,
        )
        carry_change(job, block, change, t + 1, offset, start + n, spare)
        multiply(
            matrix(spare, rows, above.n_in), matrix(net + n, rows, above.n_out),
            matrix(stack.transposes + offset, above.n_out, above.n_in), NULL,
        )
        multiply_by_slope(spare, outputs, n, layer.activation)
    else:
        outputs = change.units + start
        output_curvature(job, block, outputs, spare)
        for i in range(rows if layer.activation == SOFTMAX else 0):
            mean = dot(outputs + i * layer.n_out, net + i * layer.n_out, layer.n_out)
            for j in range(layer.n_out):
                net[i * layer.n_out + j] -= mean
        for i in range(n):
            spare[i] *= net[i]
        if job.examples.cross_entropy:
            layer.activation = SOFTMAX  # whose deltas, like the logistic's here, have no slope
    # The slope changes too, by the fraction f''/f' = level - 2 output.
    cdef real level = layer.activation == LOGISTIC
    if layer.activation in (LOGISTIC, TANH):
        for i in range(n):
            spare[i] += (level - 2 * outputs[i]) * block.deltas[start + i] * net[i]
    memcpy(net, spare, n * sizeof(real))


cdef inline void add_input_changes(
    const Stack* stack, Block block, Block change, Py_ssize_t row, Py_ssize_t first_layer,
    Py_ssize_t units_before, real* line,
) noexcept nogil:
    """The product rule's other term: the change in each higher layer's inputs, times its deltas."""
    cdef Py_ssize_t t, i
    cdef const real* inputs
    cdef const real* deltas
    cdef Layer layer
    for t in range(first_layer + 1, stack.depth):
        layer, line = stack.layers[t], line + layer_size(stack.layers[t - 1])
        inputs = change.units + block.rows * units_before + row * layer.n_in
        units_before += layer.n_in
        deltas = block.deltas + block.rows * units_before + row * layer.n_out
        for i in range(layer.n_in):
            if inputs[i]:
                add_scaled(
                    line + i * layer.n_out, line + i * layer.n_out, inputs[i], deltas, layer.n_out
                )

"""Second derivatives of a multilayer network's mean loss: Gauss-Newton's J'J, and the Hessian."""

from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fastnn._kernels.buffers cimport allocate, whole_lines
from fastnn._kernels.examples cimport (
    Block, Examples, block_loss, block_size, fetch_block, read_examples, read_stack,
)
from fastnn._kernels.products cimport (
    Matrix, add_rows, copy_matrix, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.stack cimport (
    LOGISTIC, SOFTMAX, TANH, Layer, Stack, activate_rows, backward, forward, last_layer,
    layer_size, multiply_by_slope, transpose_weights,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted
from fastnn._kernels.vectors cimport (
    LANES, VECTOR_BYTES, add_scaled, ceil_div, dot, load, real, splat, store, vec,
)

cdef enum:
    STRIP = 16  # rows of J'J in one chunk
    BLOCKS_AT_ONCE = 8
    HESSIAN_BLOCK = 48


cdef struct Curvature:
    Stack stack
    Examples examples
    real* out
    real* parts  # further sums, to be added to `out`
    real* panels  # J for the `rows` examples from `first` on, with room for `capacity` lines
    Py_ssize_t n_parts, first, rows, block, capacity


cdef inline Py_ssize_t panel_width() noexcept nogil:
    return 4 * LANES if VECTOR_BYTES == 64 else STRIP


def gauss_newton(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the mean of J' L J over the examples.

    J holds the derivatives of an example's outputs by the weights, and L the second derivatives of
    its loss by the outputs. Only a few hundred rows of J exist at a time.
    """
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t part, n = stack.n_weights, n_rows = job.examples.n_rows
    job.block = max(min(max(16384 // n, 48), 192) // stack.n_out, 1)
    job.capacity = BLOCKS_AT_ONCE * job.block * stack.n_out + 1  # odd, to spread over the cache
    # Threads that each sum a J'J of their own need not pass J to one another.
    while job.n_parts < 16 and job.n_parts * max(4 * n, 1000) <= n_rows * stack.n_out and n < 1024:
        job.n_parts *= 2
    cdef Py_ssize_t size = panels_size(&job) if job.n_parts == 1 else (job.n_parts - 1) * n * n
    job.panels = job.parts = allocate(size + n)
    try:
        with nogil:
            stack.transposes = job.panels + size
            transpose_weights(stack, 1)
            if job.n_parts > 1:
                team.run(
                    sum_part, &job, job.n_parts, n_rows * stack.n_out * (0.5 * n * n + 1000),
                    (panels_size(&job) + jacobian_scratch(&job)) * sizeof(real),
                )
            while job.n_parts == 1 and job.first < n_rows:
                take_rows(&job, n_rows)
                team.run(
                    fill_jacobian, &job, ceil_div(job.rows, job.block),
                    job.rows * stack.n_out * (10.0 * n + 1000),
                    jacobian_scratch(&job) * sizeof(real),
                )
                team.run(add_strip, &job, count_strips(n), 0.5 * job.rows * stack.n_out * n * n, 0)
                job.first += job.rows
            for part in range(job.n_parts - 1):
                add_scaled(job.out, job.out, 1, job.parts + part * n * n, n * n)
            mirror(job.out, n)
    finally:
        free(job.parts)


cdef void sum_part(void* argument, Py_ssize_t part, Worker* worker) noexcept nogil:
    cdef Curvature job = (<Curvature*>argument)[0]
    cdef Py_ssize_t chunk, n = job.stack.n_weights
    cdef Py_ssize_t end = chunk_start(part + 1, job.n_parts, job.examples.n_rows)
    job.first = chunk_start(part, job.n_parts, job.examples.n_rows)
    job.panels = <real*>worker.scratch + jacobian_scratch(&job)
    if part:
        job.out = <real*>memset(job.parts + (part - 1) * n * n, 0, n * n * sizeof(real))
    while job.first < end and not interrupted(worker):
        take_rows(&job, end)
        for chunk in range(ceil_div(job.rows, job.block)):
            fill_jacobian(&job, chunk, worker)
        for chunk in range(count_strips(n)):
            add_strip(&job, chunk, worker)
        job.first += job.rows


cdef inline void take_rows(Curvature* job, Py_ssize_t end) noexcept nogil:
    job.rows = min(BLOCKS_AT_ONCE * job.block, end - job.first)


cdef inline Py_ssize_t panels_size(const Curvature* job) noexcept nogil:
    return ceil_div(job.stack.n_weights, panel_width()) * panel_width() * job.capacity


cdef inline Py_ssize_t jacobian_scratch(const Curvature* job) noexcept nogil:
    return (
        block_size(&job.stack, job.block) + 2 * whole_lines(job.block * job.stack.n_out)
        + whole_lines(job.stack.n_weights + 2 * panel_width())
    )


cdef inline Py_ssize_t count_strips(Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t n_panels = ceil_div(n, panel_width())
    return n_panels * (n_panels + 1) // 2 * (panel_width() // STRIP)


def hessian(layout, weights, examples, real[:, ::1] out, Team team not None):
    """out = the second derivatives of the mean loss by the weights."""
    cdef Curvature job = prepare(layout, weights, examples, out)
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t n = stack.n_weights
    stack.transposes = allocate(n)
    try:
        with nogil:
            transpose_weights(stack, 1)
            team.run(
                differentiate_by_unit, &job, stack.n_units,
                job.examples.n_rows * (n + 10.0 * stack.n_units) * n,
                (3 * block_size(stack, HESSIAN_BLOCK) + HESSIAN_BLOCK * (n + 32)) * sizeof(real),
            )
            mirror(job.out, n)
    finally:
        free(stack.transposes)


cdef Curvature prepare(layout, weights, examples, real[:, ::1] out) except *:
    cdef Stack stack = read_stack(layout, weights)
    memset(&out[0, 0], 0, out.shape[0] * out.shape[1] * sizeof(real))
    return Curvature(stack, read_examples(examples, &stack), &out[0, 0], NULL, NULL, 1, 0, 0, 0, 0)


cdef void mirror(real* square, Py_ssize_t n) noexcept nogil:
    """Copy the upper triangle to the lower."""
    cdef Py_ssize_t i, j, band, height
    for band in range(0, n, 16):
        height = min(n - band, 16)
        copy_matrix(
            Matrix(square + band * n, height, band, n, 1), Matrix(square + band, height, band, 1, n)
        )
        for i in range(band, band + height):
            for j in range(band, i):
                square[i * n + j] = square[j * n + i]


cdef void spread(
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
        if t >= first_layer and layer.n_out == 1:
            for i in range(layer.n_in):
                out[i] = inputs[row * layer.n_in + i] * deltas[row]
            out[layer.n_in] = deltas[row]
            out += layer.n_in + 1
        elif t >= first_layer:
            for i in range(layer.n_in + 1):
                factor, j = splat(inputs[row * layer.n_in + i] if i < layer.n_in else 1), 0
                while j < layer.n_out:
                    store(out + j, factor * load(deltas + row * layer.n_out + j))
                    j += LANES
                out += layer.n_out
        inputs = units
        units += block.rows * layer.n_out
        deltas += block.rows * layer.n_out


cdef void output_curvature(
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


cdef void fill_jacobian(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """A block's rows of sqrt(L) J: one backward pass for each output."""
    cdef Curvature* job = <Curvature*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t first = job.first + chunk * job.block, n_out = stack.n_out
    cdef Py_ssize_t k, row, panel, rows = min(job.block, job.first + job.rows - first)
    cdef real* outputs = <real*>worker.scratch + block_size(stack, job.block)
    cdef real* curvatures = outputs + whole_lines(job.block * n_out)
    cdef real* line = curvatures + whole_lines(job.block * n_out)
    cdef real* target = job.panels + chunk * job.block * n_out * panel_width()
    cdef Block block = fetch_block(stack, &job.examples, first, rows, <real*>worker.scratch)
    cdef real* seeds = last_layer(stack, block.deltas, rows)
    cdef real root
    forward(stack, block.inputs, rows, block.units)
    output_curvature(job, block, outputs, curvatures)
    for k in range(n_out):
        memset(seeds, 0, rows * n_out * sizeof(real))
        for row in range(rows):
            root = seeds[row * n_out + k] = sqrt(curvatures[row * n_out + k])
            if stack.layers[stack.depth - 1].activation == SOFTMAX:
                add_scaled(
                    seeds + row * n_out, seeds + row * n_out, -root, outputs + row * n_out, n_out
                )
        backward(stack, block.units, rows, block.deltas, NULL)
        for row in range(rows):
            spread(stack, block, block.deltas, row, 0, line)
            for panel in range(ceil_div(stack.n_weights, panel_width())):
                memcpy(
                    target + panel * job.capacity * panel_width(), line + panel * panel_width(),
                    panel_width() * sizeof(real),
                )
            target += panel_width()


cdef void add_strip(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """Add to one strip of one panel of J'J; they are numbered panel by panel, to the diagonal."""
    cdef Curvature* job = <Curvature*>argument
    cdef Py_ssize_t n = job.stack.n_weights, width = panel_width(), strips = width // STRIP
    cdef Py_ssize_t panel = <Py_ssize_t>((sqrt(8.0 * (chunk // strips) + 1) - 1) / 2)
    cdef Py_ssize_t top = (chunk - panel * (panel + 1) // 2 * strips) * STRIP
    cdef Py_ssize_t left = max(panel * width, top), columns = min((panel + 1) * width, n) - left
    cdef Py_ssize_t rows = min(n - top, <Py_ssize_t>STRIP)
    if rows > 0:
        multiply_add(
            Matrix(job.out + top * n + left, rows, columns, n, 1),
            transposed(jacobian_columns(job, top, rows)),
            jacobian_columns(job, left, columns),
        )


cdef inline Matrix jacobian_columns(
    const Curvature* job, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t width = panel_width()
    cdef real* data = job.panels + first // width * width * job.capacity + first % width
    return Matrix(data, job.rows * job.stack.n_out, count, width, 1)


cdef void differentiate_by_unit(void* argument, Py_ssize_t unit, Worker* worker) noexcept nogil:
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


cdef void carry_change(
    const Curvature* job, Block block, Block change, Py_ssize_t t, Py_ssize_t offset,
    Py_ssize_t start, real* spare,
) noexcept nogil:
    """Follow a change in layer t's net inputs up to the loss and back (Pearlmutter, 1994).

    The change comes in `change.deltas`. That of the outputs is left in `change.units`, and that of
    the deltas in its place. The layer's weights begin at `offset`, and its units at `start`.
    """
    cdef const Stack* stack = &job.stack
    cdef Layer above, layer = stack.layers[t]
    cdef Py_ssize_t i, rows = block.rows, n = rows * layer.n_out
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
            subtract(net + i * layer.n_out, mean, layer.n_out)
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


cdef inline void subtract(real* x, real amount, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] -= amount


cdef void add_input_changes(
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

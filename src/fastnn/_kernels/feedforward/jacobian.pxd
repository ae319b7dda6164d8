"""The Jacobian of a network's outputs by its weights, and J'J from a few of its rows at a time."""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.products cimport Matrix, multiply_add, transposed
from fastnn._kernels.common.stack cimport (
    SOFTMAX, Layer, Stack, activate_rows, backward, forward, last_layer, multiply_by_slope,
)
from fastnn._kernels.feedforward.examples cimport Block, Examples, block_size, fetch_block
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, add_scaled, ceil_div, load, real, splat, store, vec,
)
from fastnn._kernels.team cimport Worker, chunk_start, interrupted

cdef enum:
    STRIP = 16  # rows of J'J in one chunk
    BLOCKS_AT_ONCE = 8


cdef struct Curvature:
    Stack stack
    Examples examples
    real* out
    real* parts  # further sums, to be added to `out`
    real* panels  # J for the `rows` examples from `first` on, with room for `capacity` lines
    Py_ssize_t n_parts, first, rows, block, capacity


cdef inline Py_ssize_t panel_width() noexcept nogil:
    return 4 * LANES if VECTOR_BYTES == 64 else STRIP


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


cdef inline void sum_part(void* argument, Py_ssize_t part, Worker* worker) noexcept nogil:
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


cdef inline void fill_jacobian(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """A block's rows of sqrt(L) J: one backward pass for each output.

    They go to the panels or, if there are none, straight to `out`.
    """
    cdef Curvature* job = <Curvature*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t first = job.first + chunk * job.block, n_out = stack.n_out
    cdef Py_ssize_t k, row, panel, rows = min(job.block, job.first + job.rows - first)
    cdef real* outputs = <real*>worker.scratch + block_size(stack, job.block)
    cdef real* curvatures = outputs + whole_lines(job.block * n_out)
    cdef real* line = curvatures + whole_lines(job.block * n_out)
    cdef Py_ssize_t at, n = stack.n_weights, width = panel_width()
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
            at = (chunk * job.block + row) * n_out + k
            if not job.panels:
                memcpy(job.out + at * n, line, n * sizeof(real))
                continue
            for panel in range(ceil_div(n, width)):
                memcpy(
                    job.panels + (panel * job.capacity + at) * width, line + panel * width,
                    width * sizeof(real),
                )


cdef inline void add_strip(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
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

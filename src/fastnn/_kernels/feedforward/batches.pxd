"""One batch: its loss and gradient, and the update of the weights.

There are two phases, each shared among threads. The first runs blocks of rows forward and
backward; the second finishes the gradient for slices of the weights, and moves each slice while it
is in cache. What passes between them is whichever is smaller: the blocks themselves, or one
partial gradient for each chunk of rows. A first layer with far more inputs than the batch has rows
runs before both, as a `Front`.
"""

from libc.string cimport memcpy, memset

from fastnn._kernels.common.adam cimport Adam, adam_update
from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.common.products cimport (
    Matrix, add_rows, copy_matrix, matrix, multiply, multiply_add, transposed,
)
from fastnn._kernels.common.stack cimport (
    Layer, Stack, add_weight_gradient, backward, forward, layer_size, long_block_rows,
)
from fastnn._kernels.feedforward.examples cimport (
    Block, Examples, block_loss, block_size, fetch_block, fetch_targets, output_loss, place_block,
)
from fastnn._kernels.feedforward.front cimport (
    MOST_CHUNKS, Front, count_chunks, forward_from_nets, forward_part, gather_nets, plan_front,
)
from fastnn._kernels.feedforward.head cimport has_narrow_head, run_with_narrow_head
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, ceil_div, load_upto, real, splat, store_upto, vec,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    SLICE_ROWS = 48  # whole tiles of the product and whole squares of the transposition
    COST_OF_A_CHUNK = 150000

cdef enum Rule:
    LOSS_ONLY, GRADIENT, MOMENTUM, ADAM


cdef struct Batch:
    Stack stack
    Examples examples
    Rule rule
    real decay, rate, momentum
    Adam adam
    real* memory  # the gradient, the last move, or Adam's two moments
    Py_ssize_t first, rows, n_chunks, n_slices
    bint keeps_blocks, shared
    Front front  # unused if it has one part
    real* handed_over
    Py_ssize_t stride  # of `handed_over`, from one chunk to the next
    double[MOST_CHUNKS][8] losses  # a cache line for each chunk


cdef inline double row_cost(const Stack* stack) noexcept nogil:
    return 2.0 * stack.n_weights + 40 * stack.n_units + 500


cdef inline double step_cost(const Batch* batch) noexcept nogil:
    return batch.rows * row_cost(&batch.stack) + (batch.rule != LOSS_ONLY) * _slices_cost(batch)


cdef inline Py_ssize_t plan_batch(Batch* batch) noexcept nogil:
    """Cut the work for batches of up to `batch.rows` rows; returns the size of `handed_over`."""
    cdef Stack* stack = &batch.stack
    cdef Py_ssize_t rows = batch.rows, n_first = layer_size(stack.layers[0])
    cdef double blocks_over_gradient = <double>block_size(stack, rows) / stack.n_weights
    cdef bint few_rows = rows <= min(stack.n_in // 4, 256)
    batch.front = plan_front(stack, &batch.examples, rows)
    if batch.rule == LOSS_ONLY or 2 * n_first < stack.n_weights or not few_rows:
        batch.front.n_parts = 1
    batch.keeps_blocks = batch.rule != LOSS_ONLY and (
        blocks_over_gradient < 2 or batch.front.n_parts > 1
    )
    cdef double work = rows * _cost_of_rows_phase(batch) / COST_OF_A_CHUNK
    if batch.rule == LOSS_ONLY:
        batch.n_chunks, batch.stride = count_chunks(min(work, rows / 24.0)), 0
    elif batch.keeps_blocks:
        batch.n_chunks = count_chunks(min(work, rows / 4.0, max(2, rows / 40.0)))
        batch.stride = block_size(stack, ceil_div(rows, batch.n_chunks))
    else:
        batch.n_chunks = count_chunks(
            min(work, max(2, min(work / 8, blocks_over_gradient / 4, 5e7 / stack.n_weights)), rows)
        )
        batch.stride = whole_lines(stack.n_weights)
    batch.n_slices = count_chunks(
        min(_slices_cost(batch) / COST_OF_A_CHUNK, max(2, stack.n_weights / 8000.0))
    )
    return batch.n_chunks * batch.stride


cdef inline double _cost_of_rows_phase(const Batch* batch) noexcept nogil:
    """For each row."""
    cdef Py_ssize_t in_front = layer_size(batch.stack.layers[0]) if batch.front.n_parts > 1 else 0
    return row_cost(&batch.stack) - 2 * in_front


cdef inline double _slices_cost(const Batch* batch) noexcept nogil:
    cdef double summing = batch.rows if batch.keeps_blocks else 4 * batch.n_chunks
    return batch.stack.n_weights * (summing + (16 if batch.rule == ADAM else 6))


cdef inline int run_batch(Batch* batch, Team team, double* loss) except -1 nogil:
    """Apply the rule, and add the batch's losses to `loss`."""
    cdef Stack* stack = &batch.stack
    cdef Py_ssize_t i, widest = 0
    cdef double cost = batch.shared * step_cost(batch)
    if batch.front.n_parts > 1:
        team.run(_run_front, batch, batch.front.n_parts, cost, 0)
    if batch.keeps_blocks:
        team.run(_keep_block, batch, batch.n_chunks, cost, 0)
    else:
        team.run(
            _sum_rows, batch, batch.n_chunks, cost,
            block_size(stack, min(batch.rows, long_block_rows(stack))) * sizeof(real),
        )
    for i in range(batch.n_chunks):
        loss[0] += batch.losses[i][0]
    if batch.rule == LOSS_ONLY:
        return 0
    for i in range(stack.depth):
        widest = max(widest, stack.layers[i].n_out * min(stack.layers[i].n_in, SLICE_ROWS))
    team.run(_run_slice, batch, batch.n_slices, cost, widest * sizeof(real))
    return 0


cdef inline Py_ssize_t _first_row(const Batch* batch, Py_ssize_t chunk) noexcept nogil:
    return batch.first + chunk_start(chunk, batch.n_chunks, batch.rows)


cdef inline void _run_front(void* job, Py_ssize_t part, Worker* worker) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    forward_part(&batch.front, part, batch.first, batch.rows)


cdef inline Block _kept_block(const Batch* batch, Py_ssize_t chunk) noexcept nogil:
    cdef Py_ssize_t first = _first_row(batch, chunk)
    cdef Block block = place_block(
        &batch.stack, &batch.examples, first, _first_row(batch, chunk + 1) - first,
        batch.handed_over + chunk * batch.stride,
    )
    if batch.front.n_parts > 1:
        block.inputs = batch.front.memory + (first - batch.first) * batch.stack.n_in
    return block


cdef inline void _keep_block(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef Stack* stack = &batch.stack
    cdef Py_ssize_t i, first = _first_row(batch, chunk), width = stack.layers[0].n_out
    cdef Block block = _kept_block(batch, chunk)
    if batch.front.n_parts > 1:
        fetch_targets(stack, &batch.examples, first, block)
        for i in range(block.rows):
            gather_nets(&batch.front, first - batch.first + i, 1, block.units + i * width)
        forward_from_nets(stack, block)
    else:
        fetch_block(stack, &batch.examples, first, block.rows, block.units)
        forward(stack, block.inputs, block.rows, block.units)
    batch.losses[chunk][0] = output_loss(stack, &batch.examples, block, 1.0 / batch.rows)
    backward(stack, block.units, block.rows, block.deltas, NULL)


cdef inline void _sum_rows(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Batch* batch = <Batch*>job
    cdef Stack* stack = &batch.stack
    cdef Py_ssize_t first = _first_row(batch, chunk), end = _first_row(batch, chunk + 1)
    cdef Py_ssize_t rows = long_block_rows(stack)
    cdef real* own = batch.handed_over + chunk * batch.stride
    cdef double loss = 0, unpolled = 0
    cdef Block block
    if batch.rule != LOSS_ONLY:
        memset(own, 0, stack.n_weights * sizeof(real))
    while first < end:
        block = fetch_block(
            stack, &batch.examples, first, min(rows, end - first), <real*>worker.scratch
        )
        if stack.transposes and has_narrow_head(stack):
            loss += run_with_narrow_head(stack, &batch.examples, block, 1.0 / batch.rows, own)
        else:
            loss += block_loss(stack, &batch.examples, block, 1.0 / batch.rows)
            if batch.rule != LOSS_ONLY:
                backward(stack, block.units, block.rows, block.deltas, NULL)
                add_weight_gradient(stack, block.inputs, block.units, block.deltas, block.rows, own)
        first, unpolled = first + rows, unpolled + rows * row_cost(stack)
        if unpolled > 1e7:
            unpolled = 0
            if interrupted(worker):
                return
    batch.losses[chunk][0] = loss


cdef inline void _run_slice(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """The rows of the weight matrices that begin in this chunk's share of the flat weights."""
    cdef Batch* batch = <Batch*>job
    cdef Stack* stack = &batch.stack
    cdef Py_ssize_t low = chunk_start(chunk, batch.n_slices, stack.n_weights)
    cdef Py_ssize_t high = chunk_start(chunk + 1, batch.n_slices, stack.n_weights)
    cdef Py_ssize_t t, row, end, rows, at, n, offset = 0, units_before = 0
    cdef real* gradient = <real*>worker.scratch
    cdef real* weights
    cdef Layer layer
    for t in range(stack.depth):
        layer = stack.layers[t]
        row = ceil_div(max(low - offset, 0), layer.n_out)
        end = min(ceil_div(max(high - offset, 0), layer.n_out), layer.n_in + 1)
        while row < end:
            rows = max(min(end - row, layer.n_in - row, <Py_ssize_t>SLICE_ROWS), 1)
            at, n = offset + row * layer.n_out, rows * layer.n_out
            weights = <real*>stack.weights + at
            if batch.keeps_blocks:
                _sum_blocks(batch, t, units_before, row, matrix(gradient, rows, layer.n_out))
            else:
                _sum_partials(batch, at, n, gradient)
            _apply_rule(batch, at, n, gradient, 2 * batch.decay if row < layer.n_in else 0)
            if row < layer.n_in and t and stack.transposes and batch.rule != GRADIENT:
                copy_matrix(
                    Matrix(stack.transposes + offset + row, layer.n_out, rows, layer.n_in, 1),
                    transposed(matrix(weights, rows, layer.n_out)),
                )
            row += rows
        offset, units_before = offset + layer_size(layer), units_before + layer.n_out


cdef inline void _sum_blocks(
    const Batch* batch, Py_ssize_t t, Py_ssize_t units_before, Py_ssize_t row, Matrix gradient
) noexcept nogil:
    """The gradient for layer t's matrix from `row` on, or for its biases if that is past it."""
    cdef Layer layer = batch.stack.layers[t]
    cdef Py_ssize_t chunk
    cdef const real* below
    cdef Matrix inputs, deltas
    cdef Block block
    if row == layer.n_in:
        memset(gradient.data, 0, layer.n_out * sizeof(real))
    for chunk in range(batch.n_chunks):
        block = _kept_block(batch, chunk)
        below = block.units + block.rows * (units_before - layer.n_in) if t else block.inputs
        inputs = Matrix(<real*>below + row, gradient.rows, block.rows, 1, layer.n_in)
        deltas = matrix(block.deltas + block.rows * units_before, block.rows, layer.n_out)
        if row == layer.n_in:
            add_rows(gradient.data, deltas)
        elif chunk:
            multiply_add(gradient, inputs, deltas)
        else:
            multiply(gradient, inputs, deltas, NULL)


cdef inline void _sum_partials(
    const Batch* batch, Py_ssize_t at, Py_ssize_t n, real* gradient
) noexcept nogil:
    cdef Py_ssize_t chunk
    memcpy(gradient, batch.handed_over + at, n * sizeof(real))
    for chunk in range(1, batch.n_chunks):
        add_scaled(gradient, gradient, 1, batch.handed_over + chunk * batch.stride + at, n)


cdef inline void _apply_rule(
    const Batch* batch, Py_ssize_t at, Py_ssize_t n, const real* gradient, real decay
) noexcept nogil:
    """The whole gradient is `gradient` + decay weights."""
    cdef real* weights = <real*>batch.stack.weights + at
    cdef real* memory = batch.memory + at
    cdef vec old, move, rate = splat((batch.momentum - 1) * batch.rate)
    cdef real kept = batch.momentum
    cdef Adam adam = batch.adam
    cdef Py_ssize_t i = 0
    if batch.rule == GRADIENT:
        add_scaled(memory, gradient, decay, weights, n)
    elif batch.rule == ADAM:
        adam.decay = decay
        adam_update(adam, weights, gradient, memory, memory + batch.stack.n_weights, n)
    else:
        while i < n:
            old = load_upto(weights + i, n - i)
            move = rate * (load_upto(gradient + i, n - i) + splat(decay) * old)
            if kept:
                move += splat(kept) * load_upto(memory + i, n - i)
                store_upto(memory + i, move, n - i)
            store_upto(weights + i, old + move, n - i)
            i += LANES

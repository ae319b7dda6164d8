"""Up-propagation's learning: weights and codes descend one cost together.

cost = sum over rows of w (|pattern - output|^2 + code_alpha |code|^2) / 2 + alpha |W|^2 / 2
"""

from libc.math cimport pow
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fastnn._kernels.common.adam cimport Adam, adam_at, adam_update
from fastnn._kernels.common.buffers cimport allocate
from fastnn._kernels.common.patterns cimport Patterns, read_patterns, row_weight
from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix, transposed
from fastnn._kernels.common.stack cimport (
    Layer, Stack, add_weight_gradient, block_rows, layer_size, make_stack, transpose_weights,
)
from fastnn._kernels.generative.errors cimport Block, block_size, explain, make_block
from fastnn._kernels.primitives.vectors cimport (
    add_scaled, ceil_div, clip_at_zero, copy_vector, dot, optional, padded, prefetch, real, rescale,
    specialized_void,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    MOST_CHUNKS = 64
    MOST_BLOCK_ROWS = 96
    BAND = 16  # rows of a weight matrix that one thread finishes at a time


cdef struct Job:
    Stack stack
    Patterns patterns
    real* codes
    Py_ssize_t n_free  # of a code's variables; the others are clamped
    real alpha, code_alpha
    # The batch, whose chunks each sum a gradient of their own
    const Py_ssize_t* order  # NULL is all rows in turn
    Py_ssize_t n_rows, n_chunks
    real* sums
    double[MOST_CHUNKS] losses, penalties
    # Either the gradient is wanted...
    real* gradient
    real* code_gradients
    # ...or Adam's step
    Adam adam, code_adam
    real* moments
    real* code_moments
    real* row_costs
    real leak
    bint positive
    bint is_last  # of the epoch's batches, after which the transposes are not needed


def cost(
    const Py_ssize_t[:, ::1] layout,
    const real[::1] x,
    patterns,
    double alpha,
    double code_alpha,
    real[::1] gradient,
    Team team not None,
):
    """The summed loss and the penalty at x, which is the weights and then the codes.

    Fills `gradient`, in which the codes' part is not multiplied by the rows' weights.
    """
    cdef Job job
    prepare(&job, layout, &x[0], patterns, len(patterns.X))
    job.codes = <real*>&x[0] + job.stack.n_weights
    job.gradient, job.code_gradients = &gradient[0], &gradient[0] + job.stack.n_weights
    job.alpha, job.code_alpha, job.n_free = alpha, code_alpha, job.stack.n_in
    try:
        with nogil:
            run_batch(&job, job.patterns.n_rows, team)
    finally:
        free(job.stack.transposes)
    return totals(&job, alpha)


def adam_epoch(
    const Py_ssize_t[:, ::1] layout,
    real[::1] weights,
    real[:, ::1] codes,
    real[:, ::1] moments,
    real[:, :, ::1] code_moments,
    patterns,
    const Py_ssize_t[::1] order,
    Py_ssize_t n_batches,
    Py_ssize_t epoch,
    settings,
    real[::1] row_costs,
    Team team not None,
):
    """One step for each code, and one for the weights after each of `n_batches` even batches.

    An `order` of None is the rows' own, in one batch. `epoch` counts from 0, and the last
    `settings.n_clamped` variables of a code stay as they are. Returns the summed loss met on the
    way, and the penalty. `row_costs`, unless None, gets each row's loss plus its code's penalty.
    """
    cdef Job job
    cdef Py_ssize_t batch, first, n_rows = codes.shape[0]
    cdef double rate = settings.rate, alpha = settings.alpha
    cdef double beta1 = settings.beta1, beta2 = settings.beta2, direct = settings.direct
    prepare(&job, layout, &weights[0], patterns, ceil_div(n_rows, n_batches))
    job.codes, job.moments, job.code_moments = &codes[0, 0], &moments[0, 0], &code_moments[0, 0, 0]
    job.alpha, job.code_alpha = alpha / n_batches, settings.code_alpha
    job.n_free, job.positive = job.stack.n_in - settings.n_clamped, settings.positive
    job.row_costs, job.leak = optional(row_costs), settings.leak
    job.code_adam = damped_adam(settings.code_rate, beta1, beta2, direct, epoch + 1)
    job.code_adam.decay = job.code_alpha
    try:
        with nogil:
            for batch in range(n_batches):
                first = chunk_start(batch, n_batches, n_rows)
                if order is not None:
                    job.order = &order[first]
                job.is_last = batch == n_batches - 1
                job.adam = damped_adam(rate, beta1, beta2, direct, epoch * n_batches + batch + 1)
                run_batch(&job, chunk_start(batch + 1, n_batches, n_rows) - first, team)
    finally:
        free(job.stack.transposes)
    return totals(&job, alpha)


cdef inline Adam damped_adam(
    double rate, double beta1, double beta2, double direct, double step
) noexcept nogil:
    cdef Adam adam = adam_at(rate, beta1, beta2, step)
    adam.direct_rate = direct * adam.rate * (1 - pow(beta1, step))
    return adam


cdef int prepare(
    Job* job, const Py_ssize_t[:, ::1] layout, const real* weights, patterns, Py_ssize_t batch_rows
) except -1:
    """Set up a job. The caller frees its `stack.transposes`."""
    memset(job, 0, sizeof(Job))
    job.stack, job.patterns = make_stack(layout, weights), read_patterns(patterns)
    cdef Py_ssize_t size = padded(job.stack.n_weights)
    # A power of two shares out evenly. Each chunk pays for clearing and adding up its gradient.
    cdef Py_ssize_t most_small = 16 if size > 10000 else 2
    job.n_chunks = 1
    while (
        job.n_chunks < MOST_CHUNKS
        and batch_rows >= 2 * job.n_chunks * (48 if job.n_chunks < most_small else 192)
        and job.n_chunks * size < 1 << 24
    ):
        job.n_chunks *= 2
    job.stack.transposes = allocate((job.n_chunks + 1) * size)
    job.sums = job.stack.transposes + size
    transpose_weights(&job.stack, 0)
    return 0


cdef tuple totals(Job* job, double alpha):
    cdef double loss = 0, penalty = 0
    cdef const real* weights = job.stack.weights
    cdef Py_ssize_t i
    cdef Layer layer
    for i in range(job.n_chunks):
        loss += job.losses[i]
        penalty += job.code_alpha * job.penalties[i]
    for i in range(job.stack.depth):
        layer = job.stack.layers[i]
        penalty += alpha * dot(weights, weights, layer.n_in * layer.n_out)
        weights += layer_size(layer)
    return loss, penalty / 2


cdef int run_batch(Job* job, Py_ssize_t n_rows, Team team) except -1 nogil:
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t t, n_bands = 0
    for t in range(stack.depth):
        n_bands += ceil_div(stack.layers[t].n_in + 1, BAND)
    job.n_rows = n_rows
    team.run(
        sum_chunk, job, job.n_chunks, n_rows * (3.0 * stack.n_weights + 24 * stack.n_units),
        block_size(stack, block_rows(stack)) * sizeof(real),
    )
    return team.run(finish_band, job, n_bands, 8.0 * (job.n_chunks + 4) * stack.n_weights, 0)


cdef void sum_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """Explain a chunk of the batch, deal with its codes, and sum its gradient for the weights."""
    cdef Job* job = <Job*>argument
    cdef Stack* stack = &job.stack
    cdef Py_ssize_t i, n, k = stack.n_in, most = min(block_rows(stack), <Py_ssize_t>MOST_BLOCK_ROWS)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.n_rows)
    cdef Py_ssize_t[MOST_BLOCK_ROWS] rows
    cdef Block block = make_block(stack, most, <real*>worker.scratch)
    cdef real* sums = job.sums + chunk * padded(stack.n_weights)
    cdef real square
    cdef bint scattered = job.order or job.n_free < k
    cdef double loss = 0, penalty = 0

    memset(sums, 0, stack.n_weights * sizeof(real))
    while first < end and not interrupted(worker):
        n = min(most, end - first)
        for i in range(n):
            rows[i] = job.order[first + i] if job.order else first + i
            copy_vector(block.codes + i * k, job.codes + rows[i] * k, k)
        explain(stack, &job.patterns, rows, n, block, job.leak)
        if job.patterns.weights:
            weigh_deltas(job, rows, n, block.deltas)
        add_weight_gradient(stack, block.codes, block.units, block.deltas, n, sums)
        for i in range(n):
            square = dot(block.codes + i * k, block.codes + i * k, job.n_free)
            loss += row_weight(&job.patterns, rows[i]) * block.costs[i]
            penalty += row_weight(&job.patterns, rows[i]) * square
            if job.row_costs:
                job.row_costs[rows[i]] = block.costs[i] + job.code_alpha * square / 2
            if job.order and first + most + i < end:
                fetch_row(job, job.order[first + most + i])
            if scattered:
                finish_codes(job, rows[i], job.n_free, block.gradients + i * k)
        if not scattered:
            finish_codes(job, first, n * k, block.gradients)
        first += n
    job.losses[chunk] += loss
    job.penalties[chunk] += penalty


cdef inline specialized_void fetch_row(Job* job, Py_ssize_t row) noexcept nogil:
    """A shuffled row would keep the next block waiting for memory."""
    cdef Py_ssize_t k = job.stack.n_in, n = job.stack.n_out
    fetch(job.patterns.X + row * n, min(n, 128))
    fetch(job.codes + row * k, k)
    fetch(job.code_moments + row * k, k)
    fetch(job.code_moments + (job.patterns.n_rows + row) * k, k)


cdef inline specialized_void fetch(const real* x, Py_ssize_t n) noexcept nogil:
    """Every cache line that whole vectors over x touch."""
    cdef Py_ssize_t line
    for line in range(1 + ceil_div(padded(n) * sizeof(real), 64)):
        prefetch(<const char*>x + 64 * line)


cdef void weigh_deltas(Job* job, const Py_ssize_t* rows, Py_ssize_t n, real* deltas) noexcept nogil:
    cdef Py_ssize_t t, i
    for t in range(job.stack.depth):
        for i in range(n):
            rescale(deltas, job.patterns.weights[rows[i]], job.stack.layers[t].n_out)
            deltas += job.stack.layers[t].n_out


cdef inline void finish_codes(
    Job* job, Py_ssize_t row, Py_ssize_t n, const real* gradient
) noexcept nogil:
    """Hand over the gradient of n variables from this row's on, or take their step."""
    cdef Py_ssize_t start = row * job.stack.n_in
    cdef real* codes = job.codes + start
    cdef real* moments
    if job.gradient:
        add_scaled(job.code_gradients + start, gradient, job.code_alpha, codes, n)
        return
    moments = job.code_moments + start
    adam_update(
        job.code_adam, codes, gradient, moments, moments + job.patterns.n_rows * job.stack.n_in, n
    )
    if job.positive:
        clip_at_zero(codes, n)


cdef void finish_band(void* argument, Py_ssize_t band, Worker* worker) noexcept nogil:
    """Add up the chunks' gradients for a band of weights, then hand it over or take the step."""
    cdef Job* job = <Job*>argument
    cdef const Layer* layer = job.stack.layers
    cdef Py_ssize_t chunk, offset = 0, n_weights = job.stack.n_weights
    while band * BAND > layer.n_in:
        band -= ceil_div(layer.n_in + 1, BAND)
        offset += layer_size(layer[0])
        layer += 1
    cdef Py_ssize_t row = band * BAND, start = offset + row * layer.n_out
    cdef Py_ssize_t size = min(<Py_ssize_t>BAND, layer.n_in + 1 - row) * layer.n_out
    cdef Py_ssize_t penalized_rows = min(<Py_ssize_t>BAND, layer.n_in - row)  # not the biases
    cdef real* weights = <real*>job.stack.weights + start
    cdef real* gradient = job.sums + start

    for chunk in range(1, job.n_chunks):
        add_scaled(gradient, gradient, 1, gradient + chunk * padded(n_weights), size)
    add_scaled(gradient, gradient, job.alpha, weights, penalized_rows * layer.n_out)
    if job.gradient:
        memcpy(job.gradient + start, gradient, size * sizeof(real))
        return
    adam_update(
        job.adam, weights, gradient, job.moments + start, job.moments + n_weights + start, size
    )
    if job.is_last:
        return
    copy_matrix(
        Matrix(job.stack.transposes + offset + row, layer.n_out, penalized_rows, layer.n_in, 1),
        transposed(matrix(weights, penalized_rows, layer.n_out)),
    )

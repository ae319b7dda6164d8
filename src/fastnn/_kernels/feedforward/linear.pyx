"""One layer of neurons, trained sample by sample.

The layer sees a row x as z = ((x - offset) / scale, bias_input), given by `inputs`, the tuple
(X, offset, 1/scale, bias_input). `weights` has a row per neuron, with the bias last.
"""

import numpy as np

from libc.string cimport memcpy, memset

from fastnn._kernels.common.products cimport Matrix, copy_matrix, matrix
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, less, load, load_upto, optional, padded, prefetch, real, splat, store, vec,
    vsum, where,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    GROUP = 16  # neurons that share a pass over the data
    RUN = 256  # rows summed in working precision before they are added to doubles


cdef struct Inputs:
    const real* X
    const real* offset
    const real* factor
    const real* sample_weight
    real bias_input
    Py_ssize_t n_rows, n_features, width, look_ahead


cdef Inputs read_inputs(inputs, const real[::1] sample_weight) except *:
    cdef const real[:, ::1] X = inputs[0]
    cdef const real[::1] offset = inputs[1], factor = inputs[2]
    return Inputs(
        &X[0, 0], &offset[0], &factor[0], optional(sample_weight), inputs[3],
        X.shape[0], X.shape[1], padded(X.shape[1]), min(2 + 1024 // X.shape[1], 32),
    )


cdef inline void scale_row(
    const Inputs* inputs, Py_ssize_t row, Py_ssize_t later_row, real* z
) noexcept nogil:
    """Meanwhile a later row is fetched from memory."""
    cdef Py_ssize_t j = 0, n = inputs.n_features
    cdef const real* x = inputs.X + row * n
    cdef const real* later = inputs.X + later_row * n
    while j + LANES <= n:
        prefetch(later + j)
        store(z + j, (load(x + j) - load(inputs.offset + j)) * load(inputs.factor + j))
        j += LANES
    prefetch(later + j)
    prefetch(later + n - 1)
    if j < n:
        store(z + j, (load_upto(x + j, n - j) - load_upto(inputs.offset + j, n - j))
              * load_upto(inputs.factor + j, n - j))


cdef inline real whole_dot(const real* a, const real* b, Py_ssize_t width) noexcept nogil:
    """For padded rows, which need no masks: a masked load cannot take a value just stored."""
    cdef vec[4] sums
    cdef Py_ssize_t k, j = LANES
    sums[0] = load(a) * load(b)
    if width > 4 * LANES:
        sums[1] = sums[2] = sums[3] = splat(0)
        while j + 4 * LANES <= width:
            for k in range(4):
                sums[k] += load(a + j + k * LANES) * load(b + j + k * LANES)
            j += 4 * LANES
        sums[0] += sums[1] + sums[2] + sums[3]
    while j < width:
        sums[0] += load(a + j) * load(b + j)
        j += LANES
    return vsum(sums[0])


cdef inline void add_whole(real* out, real factor, const real* z, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j < width:
        store(out + j, load(out + j) + splat(factor) * load(z + j))
        j += LANES


cdef struct Epoch:
    Inputs inputs
    const real* targets
    const Py_ssize_t* order
    real* weights
    double* losses
    Py_ssize_t n_steps, n_neurons, n_chunks
    real gain
    bint threshold


def train_epoch(
    inputs,
    const real[:, ::1] targets,
    const real[::1] sample_weight,
    const Py_ssize_t[::1] order,
    real[:, ::1] weights,
    real gain,
    bint threshold,
    Team team not None,
):
    """W += gain weight e z' for each row in `order`; returns each neuron's sum of weight e^2.

    e = t - W z, or with `threshold` t - hardlims(W z).
    """
    cdef Py_ssize_t k = weights.shape[0], size = weights.shape[1]
    cdef bint in_lanes = size <= 12 + 6 * min(k, <Py_ssize_t>LANES)
    losses = np.zeros(k)
    cdef double[::1] out = losses
    cdef Epoch job = Epoch(
        read_inputs(inputs, sample_weight), &targets[0, 0], &order[0], &weights[0, 0], &out[0],
        order.shape[0], k, ceil_div(k, LANES) if in_lanes else min(k, 2 * ceil_div(k, 2 * GROUP)),
        gain, threshold,
    )
    with nogil:
        team.run(
            train_in_lanes if in_lanes else train_in_turn, &job, job.n_chunks,
            (100.0 + 8 * job.inputs.width) * job.n_steps * k,
            (GROUP + 2) * padded(size + 3) * sizeof(real),
        )
    return losses


cdef inline Py_ssize_t read_step(
    const Epoch* job, Py_ssize_t step, Py_ssize_t first, Py_ssize_t count, real* z
) noexcept nogil:
    """The step's row, whose inputs go to z. Meanwhile a later one is fetched from memory."""
    cdef Py_ssize_t later = job.order[min(step + job.inputs.look_ahead, job.n_steps - 1)]
    prefetch(job.targets + later * job.n_neurons + first)
    prefetch(job.targets + later * job.n_neurons + first + count - 1)
    if job.inputs.sample_weight:
        prefetch(job.inputs.sample_weight + later)
    scale_row(&job.inputs, job.order[step], later, z)
    return job.order[step]


cdef void train_in_lanes(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """A neuron to a lane: for short rows, where a sum across a vector would be most of the work."""
    cdef Epoch job = (<Epoch*>argument)[0]
    cdef Py_ssize_t step, row, i, j, n = job.inputs.n_features, width = padded(n + 4)
    cdef Py_ssize_t first = chunk * LANES, count = min(job.n_neurons - first, <Py_ssize_t>LANES)
    cdef real* z = <real*>worker.scratch
    cdef real* last_z = z + width
    cdef vec* W = <vec*>(last_z + width)
    cdef Matrix columns = Matrix(<real*>W, count, n + 1, 1, LANES)
    cdef vec[4] sums
    cdef vec net, move = splat(0)
    cdef real[16] errors
    cdef double[16] losses
    cdef real weight
    memset(z, 0, (LANES + 2) * width * sizeof(real))
    memset(losses, 0, sizeof(losses))
    copy_matrix(columns, matrix(job.weights + first * (n + 1), count, n + 1))

    for step in range(job.n_steps):
        if step % RUN == RUN - 1 and interrupted(worker):
            return
        row = read_step(&job, step, first, count, z)
        z[n] = job.inputs.bias_input
        # One pass makes the last step's move, and finds this step's outputs.
        sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
        for j in range(0, n + 1, 4):
            for i in range(4):
                W[j + i] += move * splat(last_z[j + i])
                sums[i] += W[j + i] * splat(z[j + i])
        net = (sums[0] + sums[1]) + (sums[2] + sums[3])
        if job.threshold:
            net = where(less(net, splat(0)), splat(-1), splat(1))
        move = load_upto(job.targets + row * job.n_neurons + first, count) - net
        store(errors, move)
        weight = job.inputs.sample_weight[row] if job.inputs.sample_weight else 1
        move *= splat(job.gain * weight)
        for i in range(LANES):
            losses[i] += <double>weight * errors[i] * errors[i]
        z, last_z = last_z, z

    for j in range(n + 1):
        W[j] += move * splat(last_z[j])
    copy_matrix(matrix(job.weights + first * (n + 1), count, n + 1), columns)
    memcpy(job.losses + first, losses, count * sizeof(double))


cdef void train_in_turn(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Epoch job = (<Epoch*>argument)[0]
    cdef Py_ssize_t step, row, i, n = job.inputs.n_features, width = job.inputs.width
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_neurons)
    cdef Py_ssize_t count = chunk_start(chunk + 1, job.n_chunks, job.n_neurons) - first
    cdef real* z = <real*>worker.scratch
    cdef real* W = z + width
    cdef real[GROUP] biases, errors
    cdef double[GROUP] losses
    cdef real output, weight, move
    memset(W, 0, count * width * sizeof(real))
    for i in range(count):
        memcpy(W + i * width, job.weights + (first + i) * (n + 1), n * sizeof(real))
        biases[i], losses[i] = job.weights[(first + i) * (n + 1) + n], 0

    for step in range(job.n_steps):
        if step % RUN == RUN - 1 and interrupted(worker):
            return
        row = read_step(&job, step, first, count, z)
        weight = job.inputs.sample_weight[row] if job.inputs.sample_weight else 1
        for i in range(count):
            output = whole_dot(W + i * width, z, width) + biases[i] * job.inputs.bias_input
            if job.threshold:
                output = 1 if output >= 0 else -1
            errors[i] = job.targets[row * job.n_neurons + first + i] - output
        for i in range(count):
            if errors[i] != 0:
                move = job.gain * weight * errors[i]
                add_whole(W + i * width, move, z, width)
                biases[i] += move * job.inputs.bias_input
                losses[i] += <double>weight * errors[i] * errors[i]

    for i in range(count):
        memcpy(job.weights + (first + i) * (n + 1), W + i * width, n * sizeof(real))
        job.weights[(first + i) * (n + 1) + n], job.losses[first + i] = biases[i], losses[i]


cdef struct Sweep:
    Inputs inputs
    const real* vector
    double* partial
    Py_ssize_t n_chunks


cdef sweep_rows(inputs, const real[::1] sample_weight, const real[::1] vector, Team team):
    cdef Inputs rows = read_inputs(inputs, sample_weight)
    cdef double cost = (100.0 + 12 * rows.width) * rows.n_rows
    cdef Py_ssize_t n_chunks = min(ceil_div(rows.n_rows, 32), 1 + <Py_ssize_t>(cost / 1e6), 64)
    sums = np.zeros((n_chunks, rows.n_features + 1))
    cdef double[:, ::1] partial = sums
    cdef Sweep job = Sweep(rows, optional(vector), &partial[0, 0], n_chunks)
    with nogil:
        team.run(sweep_chunk, &job, n_chunks, cost, 3 * rows.width * sizeof(real))
    return sums


def largest_square(inputs, sample_weight, Team team not None):
    """The largest weight |z|^2."""
    return sweep_rows(inputs, sample_weight, None, team).max()


def correlate(inputs, sample_weight, vector, Team team not None):
    """The sum over the rows of weight z z'vector."""
    return sweep_rows(inputs, sample_weight, vector, team).sum(axis=0)


cdef void sweep_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Sweep job = (<Sweep*>argument)[0]
    cdef Py_ssize_t row, j, n = job.inputs.n_features, width = job.inputs.width
    cdef Py_ssize_t start = chunk_start(chunk, job.n_chunks, job.inputs.n_rows)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.inputs.n_rows)
    cdef real* z = <real*>worker.scratch
    cdef real* total = z + width
    cdef real* other = total + width if job.vector else z
    cdef real bias_input = job.inputs.bias_input, product, bias_total, largest = 0
    cdef real bias_term = bias_input * (job.vector[n] if job.vector else bias_input)
    cdef double* sums = job.partial + chunk * (n + 1)
    memset(total, 0, 2 * width * sizeof(real))
    if job.vector:
        memcpy(other, job.vector, n * sizeof(real))
    while start < end and not interrupted(worker):
        bias_total = 0
        for row in range(start, min(start + RUN, end)):
            scale_row(&job.inputs, row, min(row + job.inputs.look_ahead, end - 1), z)
            product = whole_dot(z, other, width) + bias_term
            if job.inputs.sample_weight:
                product *= job.inputs.sample_weight[row]
            if job.vector:
                add_whole(total, product, z, width)
                bias_total += product
            largest = max(largest, product)
        for j in range(n):
            sums[j] += total[j]
            total[j] = 0
        sums[n] = sums[n] + bias_total * bias_input if job.vector else largest
        start += RUN

"""The rules of associative learning: Hebb's, the instar's and the outstar's."""

from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, dot_rows, matrix, sum_each
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, less, load, load_upto, padded, prefetch, real, specialized_void, splat, store,
    store_upto, vec, vmax, vmin, vsum, where,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef extern from "lanes.h" nogil:
    real first_lane(vec v)

cdef enum:  # in the order of the names in fastnn.associative.associators
    HEBB, INSTAR, OUTSTAR

cdef enum:
    HARDLIM, HARDLIMS, SATLINS, IDENTITY

cdef enum:
    CACHED_BYTES = 32768  # of the weights of the units that share a pass over the data
    CHUNK = 32768


cdef struct Lesson:
    const real* X
    const real* unconditioned
    const real* fixed
    const real* bias
    real* weights
    real* history
    Py_ssize_t n_steps, n_features, n_unconditioned, n_units, n_chunks
    int rule, activation
    real rate, decay


def associate(
    const real[:, ::1] X,
    const real[:, ::1] unconditioned,
    const real[:, ::1] fixed,
    const real[::1] bias,
    real[:, ::1] weights,
    int rule,
    int activation,
    real rate,
    real decay,
    real[:, :, ::1] history,
    Team team not None,
):
    """For each row p in turn, a = f(W0 p0 + W p + b), and then W changes by the rule.

    `unconditioned` may be None for no stimulus, and `fixed` for the identity. history[t], unless
    None, gets the weights after row t.
    """
    cdef Py_ssize_t n_units = weights.shape[0], n = X.shape[1]
    cdef Py_ssize_t group = min(<Py_ssize_t>LANES, max(4, CACHED_BYTES // (n * sizeof(real))))
    cdef Lesson job = Lesson(
        &X[0, 0], NULL, NULL, &bias[0], &weights[0, 0], NULL,
        X.shape[0], n, 0, n_units,
        min(n_units, 2 * ceil_div(n_units, 2 * group)), rule, activation, rate, decay,
    )
    if unconditioned is not None:
        job.unconditioned, job.n_unconditioned = &unconditioned[0, 0], unconditioned.shape[1]
    if fixed is not None:
        job.fixed = &fixed[0, 0]
    if history is not None:
        job.history = &history[0, 0, 0]
    with nogil:
        team.run(
            teach_group, &job, job.n_chunks, (50.0 + 4 * n) * job.n_steps * n_units,
            ceil_div(n_units, job.n_chunks) * padded(n) * sizeof(real),
        )


cdef void teach_group(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Lesson job = (<Lesson*>argument)[0]
    cdef Py_ssize_t t, i, n = job.n_features, width = padded(n)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_units)
    cdef Py_ssize_t count = chunk_start(chunk + 1, job.n_chunks, job.n_units) - first
    cdef real* W = <real*>worker.scratch
    cdef real[16] gains
    cdef vec[16] sums
    cdef vec net
    memset(W, 0, count * width * sizeof(real))
    for i in range(count):
        memcpy(W + i * width, job.weights + (first + i) * n, n * sizeof(real))
    store(gains, splat(0))
    dot_rows(gains, Matrix(W, count, n, width, 1), job.X, 0)
    net = load(gains)

    for t in range(job.n_steps):
        if t % 256 == 255 and interrupted(worker):
            return
        net += fixed_input(&job, t, first, count)
        if count == 1 and job.activation == HARDLIM:
            # The processor guesses which way a branch goes, and need not wait for the net input.
            if first_lane(net) < 0:
                gains[0] = 0
                learn(&job, t, W, gains, sums, 0, 1)
            else:
                learn(&job, t, W, &job.rate, sums, 0, 1)
        else:
            store(gains, splat(job.rate) * respond(job.activation, net))
            for i in range(LANES):
                sums[i] = splat(0)
            for i in range(count // 4):
                learn(&job, t, W, gains, sums, 4 * i, 4)
            if count & 2:
                learn(&job, t, W, gains, sums, count & ~3, 2)
            if count & 1:
                learn(&job, t, W, gains, sums, count - 1, 1)
        net = splat(vsum(sums[0])) if count == 1 else sum_each(sums)
        for i in range(count if job.history else 0):
            memcpy(job.history + (t * job.n_units + first + i) * n, W + i * width, n * sizeof(real))
    for i in range(count):
        memcpy(job.weights + (first + i) * n, W + i * width, n * sizeof(real))


cdef inline vec fixed_input(
    const Lesson* job, Py_ssize_t t, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t n = job.n_unconditioned
    cdef real[16] products
    cdef vec bias = load_upto(job.bias + first, count)
    if not job.unconditioned:
        return bias
    # The stride may be too long for the processor to foresee.
    prefetch(job.unconditioned + (t + 16) * n + first)
    prefetch(job.unconditioned + (t + 16) * n + first + count - 1)
    if not job.fixed:
        return bias + load_upto(job.unconditioned + t * n + first, count)
    dot_rows(products, matrix(job.fixed + first * n, count, n), job.unconditioned + t * n, 0)
    return bias + load_upto(products, count)


cdef inline specialized_void learn(
    const Lesson* job, Py_ssize_t t, real* W, const real* gains, vec* sums, Py_ssize_t first,
    int count,
) noexcept nogil:
    """Update some units with row t, and multiply their new weights with the next row.

    The rules differ in how the weights decay: always, with the output, or with their input.
    """
    cdef vec[4] totals, gain, keep
    cdef vec w, x, next_x
    cdef Py_ssize_t j = 0, n = job.n_features, width = padded(n)
    cdef const real* p = job.X + t * n
    cdef const real* following = p + n if t + 1 < job.n_steps else p
    cdef int i
    for i in range(count):
        totals[i], gain[i] = splat(0), splat(gains[first + i])
        keep[i] = splat(1) - (gain[i] if job.rule == INSTAR else splat(job.decay))
    W += first * width
    while j < width:
        x, next_x = load_upto(p + j, n - j), load_upto(following + j, n - j)
        prefetch(following + max(n, 512) + j)
        for i in range(count):
            if job.rule == OUTSTAR:
                keep[i] = splat(1) - splat(job.rate) * x
            w = gain[i] * x + keep[i] * load(W + i * width + j)
            store(W + i * width + j, w)
            totals[i] += w * next_x
        j += LANES
    for i in range(count):
        sums[first + i] = totals[i]


cdef inline vec respond(int activation, vec net) noexcept nogil:
    if activation == HARDLIM or activation == HARDLIMS:
        return where(less(net, splat(0)), splat(0 if activation == HARDLIM else -1), splat(1))
    return vmin(splat(1), vmax(splat(-1), net)) if activation == SATLINS else net


cdef struct Response:
    real* net
    const real* extra
    Py_ssize_t size
    int activation


def activate(net, extra, int activation, Team team not None):
    """net = f(net + extra), for arrays of one shape in C order; `extra` may be None."""
    cdef Response job = Response(<real*>data_of(net), <real*>data_of(extra), net.size, activation)
    with nogil:
        team.run(activate_chunk, &job, ceil_div(job.size, CHUNK), 10.0 * job.size, 0)


cdef void activate_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Response job = (<Response*>argument)[0]
    cdef Py_ssize_t i = chunk * CHUNK, end = min(i + CHUNK, job.size)
    cdef vec net
    while i < end:
        net = load_upto(job.net + i, end - i)
        if job.extra:
            net += load_upto(job.extra + i, end - i)
        store_upto(job.net + i, respond(job.activation, net), end - i)
        i += LANES

"""The rules of associative learning: Hebb's, the instar's and the outstar's."""

from libc.string cimport memcpy

from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, dot, load, load_upto, padded, real, splat, store, vec,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:  # in the order of the names in fastnn.associative.associators
    HEBB, INSTAR, OUTSTAR

cdef enum:
    HARDLIM, HARDLIMS, SATLINS, IDENTITY

cdef enum:
    GROUP = 16  # units that share a pass over the data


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
    cdef Lesson job = Lesson(
        &X[0, 0], NULL, NULL, &bias[0], &weights[0, 0], NULL,
        X.shape[0], n, 0, n_units,
        min(n_units, 2 * ceil_div(n_units, 2 * GROUP)), rule, activation, rate, decay,
    )
    if unconditioned is not None:
        job.unconditioned, job.n_unconditioned = &unconditioned[0, 0], unconditioned.shape[1]
    if fixed is not None:
        job.fixed = &fixed[0, 0]
    if history is not None:
        job.history = &history[0, 0, 0]
    with nogil:
        team.run(
            teach_group, &job, job.n_chunks, (100.0 + 8 * n) * job.n_steps * n_units,
            (ceil_div(n_units, job.n_chunks) + 1) * padded(n) * sizeof(real),
        )


cdef void teach_group(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Lesson job = (<Lesson*>argument)[0]
    cdef Py_ssize_t t, i, n = job.n_features, width = padded(n)
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_units)
    cdef Py_ssize_t count = chunk_start(chunk + 1, job.n_chunks, job.n_units) - first
    cdef real* p = <real*>worker.scratch
    cdef real* W = p + width
    cdef real[GROUP] outputs
    for i in range(count):
        pad_row(W + i * width, job.weights + (first + i) * n, n)
    for t in range(job.n_steps):
        if t % 256 == 255 and interrupted(worker):
            return
        pad_row(p, job.X + t * n, n)
        for i in range(count):
            outputs[i] = respond(
                job.activation, dot(W + i * width, p, width) + fixed_input(&job, t, first + i)
            )
        for i in range(count):
            learn(&job, W + i * width, p, outputs[i], width)
            if job.history:
                memcpy(
                    job.history + (t * job.n_units + first + i) * n, W + i * width, n * sizeof(real)
                )
    for i in range(count):
        memcpy(job.weights + (first + i) * n, W + i * width, n * sizeof(real))


cdef inline void pad_row(real* out, const real* row, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j < n:
        store(out + j, load_upto(row + j, n - j))
        j += LANES


cdef inline real fixed_input(const Lesson* job, Py_ssize_t t, Py_ssize_t unit) noexcept nogil:
    cdef Py_ssize_t n = job.n_unconditioned
    if not job.unconditioned:
        return job.bias[unit]
    if not job.fixed:
        return job.bias[unit] + job.unconditioned[t * n + unit]
    return job.bias[unit] + dot(job.fixed + unit * n, job.unconditioned + t * n, n)


cdef inline real respond(int activation, real net) noexcept nogil:
    if activation == HARDLIM:
        return net >= 0
    if activation == HARDLIMS:
        return 1 if net >= 0 else -1
    return min(max(net, <real>-1), <real>1) if activation == SATLINS else net


cdef inline void learn(
    const Lesson* job, real* w, const real* p, real output, Py_ssize_t width
) noexcept nogil:
    """The rules differ in how the weights decay: always, with the output, or with their input."""
    cdef real gain = job.rate * output
    cdef vec keep = splat(1 - (gain if job.rule == INSTAR else job.decay))
    cdef Py_ssize_t j = 0
    while j < width:
        if job.rule == OUTSTAR:
            keep = splat(1) - splat(job.rate) * load(p + j)
        store(w + j, keep * load(w + j) + splat(gain) * load(p + j))
        j += LANES

"""Line searches and directions over a flat vector.

An objective is called as `objective(x, gradient)`: it fills `gradient` and returns the value.
"""

from fastnn._kernels.primitives.vectors cimport (
    LANES, load_upto, real, splat, store_upto, vec, vmax, vsum,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start

cdef enum:
    MOST_HALVINGS = 60
    MOST_CHUNKS = 16
    RUN = 1024  # values summed in working precision before they are added to a double


def armijo(
    objective,
    const real[::1] x,
    double value,
    const real[::1] gradient,
    const real[::1] direction,
    double step,
    trial,
    trial_gradient,
    Py_ssize_t n_positive=0,
):
    """Halve `step` until F(x + step direction) <= F(x) + 1e-4 g'(that move).

    The last `n_positive` entries of a trial point are clipped at zero. Returns the step and the
    value there, with the point and its gradient in `trial` and `trial_gradient`; the step is 0 if
    none lowers the value.
    """
    cdef real[::1] point = trial
    cdef Py_ssize_t _attempt, n = x.shape[0], free = n - n_positive
    cdef double slope, reached
    for _attempt in range(MOST_HALVINGS):
        with nogil:
            slope = move(&point[0], &x[0], &gradient[0], &direction[0], step, 0, free, False)
            slope += move(&point[0], &x[0], &gradient[0], &direction[0], step, free, n, True)
        if slope == 0:
            break
        reached = objective(trial, trial_gradient)
        if reached < value and reached <= value + 1e-4 * slope:
            return step, reached
        step /= 2
    return 0.0, value


cdef double move(
    real* point, const real* x, const real* gradient, const real* direction, real step,
    Py_ssize_t i, Py_ssize_t end, bint positive,
) noexcept nogil:
    """point = x + step direction; returns gradient'(point - x)."""
    cdef double slope = 0
    cdef Py_ssize_t run_end
    cdef vec old, new, total
    while i < end:
        run_end, total = min(i + RUN, end), splat(0)
        while i < run_end:
            old = load_upto(x + i, end - i)
            new = old + splat(step) * load_upto(direction + i, end - i)
            if positive:
                new = vmax(splat(0), new)
            store_upto(point + i, new, end - i)
            total += load_upto(gradient + i, end - i) * (new - old)
            i += LANES
        slope += vsum(total)
    return slope


cdef struct Turn:
    real* direction
    Py_ssize_t n, n_chunks
    real keep, factor
    const real* along
    const real* probe
    real[MOST_CHUNKS][16] dots  # a cache line for each chunk


def quasi_newton_direction(
    const real[::1] gradient, const real[:, :, ::1] pairs, const real[:, ::1] dots,
    Py_ssize_t n_seen, real[::1] direction, Team team not None,
):
    """direction = -H gradient, with H the L-BFGS estimate of the inverse Hessian.

    Pair k, a move s and the gradient's change y over it, is pairs[k mod m]; m is at most 32.
    Its s'y and y'y are in `dots`.
    """
    cdef Py_ssize_t i, k, m = pairs.shape[0], oldest = max(n_seen - m, 0), newest = n_seen - 1
    cdef real[32] shares
    cdef real found, scale
    cdef Turn job
    job.direction, job.n = &direction[0], gradient.shape[0]
    job.n_chunks = max(min(2 * (job.n // 32768), <Py_ssize_t>MOST_CHUNKS), 1)
    with nogil:
        found = turn(&job, 0, -1, &gradient[0], &pairs[max(newest, 0) % m, 0, 0], team)
        for k in range(newest, oldest - 1, -1):
            i = k % m
            shares[i] = found / dots[i, 0]
            if k > oldest:
                found = turn(&job, 1, -shares[i], &pairs[i, 1, 0], &pairs[(k - 1) % m, 0, 0], team)
            else:
                scale = dots[newest % m, 0] / dots[newest % m, 1]
                found = turn(
                    &job, scale, -scale * shares[i], &pairs[i, 1, 0], &pairs[i, 1, 0], team
                )
        for k in range(oldest, n_seen):
            i = k % m
            found = turn(
                &job, 1, shares[i] - found / dots[i, 0], &pairs[i, 0, 0],
                &pairs[min(k + 1, newest) % m, 1, 0], team,
            )


cdef real turn(
    Turn* job, real keep, real factor, const real* along, const real* probe, Team team
) except? -1 nogil:
    """direction = keep direction + factor along; returns probe'direction, from the same pass."""
    cdef Py_ssize_t chunk
    cdef real total = 0
    job.keep, job.factor, job.along, job.probe = keep, factor, along, probe
    team.run(turn_chunk, job, job.n_chunks, 20.0 * job.n, 0)
    for chunk in range(job.n_chunks):
        total += job.dots[chunk][0]
    return total


cdef void turn_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Turn* job = <Turn*>argument
    cdef Py_ssize_t i = chunk_start(chunk, job.n_chunks, job.n)
    cdef Py_ssize_t end = chunk_start(chunk + 1, job.n_chunks, job.n)
    cdef vec d, total = splat(0)
    while i < end:
        d = splat(job.factor) * load_upto(job.along + i, end - i)
        if job.keep:
            d += splat(job.keep) * load_upto(job.direction + i, end - i)
        store_upto(job.direction + i, d, end - i)
        total += d * load_upto(job.probe + i, end - i)
        i += LANES
    job.dots[chunk][0] = vsum(total)

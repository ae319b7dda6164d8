"""Line searches and directions over a flat vector.

An objective is called as `objective(x, gradient)`: it fills `gradient` and returns the value.
"""

from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, dot, load_upto, real, splat, store_upto, vec, vmax, vsum,
)

cdef enum:
    MOST_HALVINGS = 60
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


def quasi_newton_direction(
    const real[::1] gradient, const real[:, :, ::1] pairs, Py_ssize_t n_seen, real[::1] direction
):
    """direction = -H gradient, with H the L-BFGS estimate of the inverse Hessian.

    Pair k, a move and the gradient's change over it, is pairs[k mod m]; m is at most 32.
    """
    cdef Py_ssize_t i, k, m = pairs.shape[0], n = gradient.shape[0], oldest = max(n_seen - m, 0)
    cdef real[32] bends, shares
    cdef real* d = &direction[0]
    cdef real scale = 1
    with nogil:
        for i in range(n):
            d[i] = -gradient[i]
        for k in range(n_seen - 1, oldest - 1, -1):
            i = k % m
            bends[i] = dot(&pairs[i, 0, 0], &pairs[i, 1, 0], n)
            shares[i] = dot(&pairs[i, 0, 0], d, n) / bends[i]
            add_scaled(d, d, -shares[i], &pairs[i, 1, 0], n)
            if k == n_seen - 1:
                scale = bends[i] / dot(&pairs[i, 1, 0], &pairs[i, 1, 0], n)
        for i in range(n):
            d[i] *= scale
        for k in range(oldest, n_seen):
            i = k % m
            add_scaled(d, d, shares[i] - dot(&pairs[i, 1, 0], d, n) / bends[i], &pairs[i, 0, 0], n)

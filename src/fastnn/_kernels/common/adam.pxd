"""Adam's update (Kingma and Ba, 2015), for every kernel that takes such steps."""

from libc.math cimport pow, sqrt

from fastnn._kernels.primitives.vectors cimport (
    LANES, load_upto, real, splat, store_upto, vec, vsqrt,
)


cdef struct Adam:
    real rate, beta1, beta2, epsilon
    real decay  # times x, it is added to the gradient
    real direct_rate  # of the gradient itself, beside `rate` of its mean


cdef inline Adam adam_at(double rate, double beta1, double beta2, double step) noexcept nogil:
    """The constants of a step, counted from 1, with the bias corrections folded in."""
    cdef double correction = sqrt(1 - pow(beta2, step))
    return Adam(rate * correction / (1 - pow(beta1, step)), beta1, beta2, 1e-8 * correction, 0, 0)


cdef inline void adam_update(
    Adam adam, real* x, const real* gradient, real* mean, real* square, Py_ssize_t n
) noexcept nogil:
    """Move x, and the running mean and mean square of its gradient."""
    cdef Py_ssize_t i = 0
    cdef vec old, g, m, v
    while i < n:
        old = load_upto(x + i, n - i)
        g = load_upto(gradient + i, n - i) + splat(adam.decay) * old
        m = splat(adam.beta1) * load_upto(mean + i, n - i) + splat(1 - adam.beta1) * g
        v = splat(adam.beta2) * load_upto(square + i, n - i) + splat(1 - adam.beta2) * g * g
        store_upto(mean + i, m, n - i)
        store_upto(square + i, v, n - i)
        g = splat(adam.rate) * m + splat(adam.direct_rate) * g
        store_upto(x + i, old - g / (vsqrt(v) + splat(adam.epsilon)), n - i)
        i += LANES

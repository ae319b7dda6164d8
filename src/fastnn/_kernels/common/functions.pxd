"""exp, log, the logistic and tanh on vectors, to within a few units in the last place."""

from fastnn._kernels.primitives.vectors cimport (
    MANTISSA_BITS, REAL_BITS, less, shift_to_exponent, splat, vec, vmax, vmin, where,
)


cdef struct Exponential:
    # power (even + odd) / (even - odd), whose division the logistic and tanh merge with their own
    vec power, even, odd


cdef inline Exponential _split_exp(vec x) noexcept nogil:
    """The power is one of two, and x is clamped to keep 1/exp(x) normal."""
    cdef bint single = REAL_BITS == 32
    cdef double limit = 80 if single else 700
    # Adding this rounds to an integer, and leaves it, with the exponent's bias, in the low bits.
    cdef vec rounder = splat(1.5 * (1ULL << MANTISSA_BITS) + (127 if single else 1023))
    x = vmin(splat(limit), vmax(splat(-limit), x))
    cdef vec rounded = x * splat(1.4426950408889634) + rounder
    cdef vec n = rounded - rounder
    # ln 2 in two parts, the first short enough for n times it to be exact
    cdef vec r = x - n * splat(0.693359375) + n * splat(2.1219444005469057e-4)

    # Padé's approximant of exp(r), for |r| <= ln 2 / 2
    cdef vec q = r * r, even = q * splat(0.1), odd = q * splat(1.0 / 120)
    if not single:
        even = ((q * splat(1.0 / 665280) + splat(1.0 / 792)) * q + splat(5.0 / 44)) * q
        odd = (q * splat(1.0 / 15840) + splat(1.0 / 66)) * q
    return Exponential(shift_to_exponent(rounded), even + splat(1), (odd + splat(0.5)) * r)


cdef inline vec vexp(vec x) noexcept nogil:
    cdef Exponential e = _split_exp(x)
    return e.power * ((e.odd + e.odd) / (e.even - e.odd)) + e.power


cdef inline vec vlogistic(vec x) noexcept nogil:
    cdef Exponential e = _split_exp(-x)
    return (e.even - e.odd) / (e.power * (e.even + e.odd) + (e.even - e.odd))


cdef inline vec vtanh(vec x) noexcept nogil:
    """In a form that keeps its relative precision near zero, and is exactly ±1 in saturation."""
    cdef Exponential e = _split_exp(x + x)
    cdef vec below = e.power - splat(1), above = e.power + splat(1)
    return (below * e.even + above * e.odd) / (above * e.even + below * e.odd)


cdef inline vec vlog1p(vec x) noexcept nogil:
    """log(1 + x) for x in [0, 1], by the series of 2 atanh(x / (2 + x))."""
    cdef vec z = x / (splat(2) + x), series = splat(0)
    cdef int k
    for k in range(6 if REAL_BITS == 32 else 15, -1, -1):
        series = series * (z * z) + splat(2.0 / (2 * k + 1))
    return series * z


cdef inline vec vlog(vec x, Py_ssize_t most) noexcept nogil:
    """log(x) for x in [1, most], which is halved until it is at most 2."""
    cdef vec halvings = splat(0)
    while most > 2:
        halvings += where(less(splat(2), x), splat(1), splat(0))
        x, most = where(less(splat(2), x), x * splat(0.5), x), (most + 1) // 2
    return vlog1p(x - splat(1)) + halvings * splat(0.6931471805599453)

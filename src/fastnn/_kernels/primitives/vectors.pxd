"""The vector types, and whole-array operations on them.

Cython takes `vec` for a double, so + - * / work on it. Splat a scalar before mixing it with one.
"""

cdef extern from "vectors.h" nogil:
    ctypedef double real
    ctypedef double vec
    ctypedef long mask
    # As a return type: always inlined, so that constant arguments unroll the function's loops.
    ctypedef void specialized_void

    enum:
        LANES
        VECTOR_BYTES
        REAL_BITS
        MANTISSA_BITS

    void prefetch(const void* p)
    vec splat(real x)
    vec load(const real* p)
    void store(real* p, vec v)
    vec load_first(const real* p, int n)  # the other lanes are zero
    void store_first(real* p, vec v, int n)
    mask first_lanes(int n)
    mask less(vec a, vec b)
    mask equal(vec a, vec b)
    vec where(mask m, vec a, vec b)
    vec vmin(vec a, vec b)  # b if either is NaN
    vec vmax(vec a, vec b)  # b if either is NaN
    vec fused(vec a, vec b, vec c)  # a b + c; written so, clang may round some copies of it twice
    vec vabs(vec v)
    vec vsqrt(vec v)
    vec shift_to_exponent(vec v)
    real vsum(vec v)


cdef inline str real_dtype():
    return "float32" if REAL_BITS == 32 else "float64"


cdef inline real* optional(const real[::1] array) noexcept:
    """The data of an array that may be None, or NULL."""
    if array is None:
        return NULL
    return <real*>&array[0]


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t d) noexcept nogil:
    return (n + d - 1) // d


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    """n rounded up to whole vectors."""
    return ceil_div(n, LANES) * LANES


cdef inline vec load_upto(const real* p, Py_ssize_t left) noexcept nogil:
    """The next vector of an array that has `left` values to go."""
    return load(p) if left >= LANES else load_first(p, left)


cdef inline void store_upto(real* p, vec v, Py_ssize_t left) noexcept nogil:
    if left >= LANES:
        store(p, v)
    else:
        store_first(p, v, left)


cdef inline real dot(const real* a, const real* b, Py_ssize_t n) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i = 0
    while i + 2 * LANES <= n:
        even += load(a + i) * load(b + i)
        odd += load(a + i + LANES) * load(b + i + LANES)
        i += 2 * LANES
    while i < n:
        even += load_upto(a + i, n - i) * load_upto(b + i, n - i)
        i += LANES
    return vsum(even + odd)


cdef inline void add_scaled(
    real* out, const real* x, real factor, const real* y, Py_ssize_t n
) noexcept nogil:
    """out = x + factor y; out may be x or y."""
    cdef vec total
    cdef Py_ssize_t i = 0
    while i < n:
        total = load_upto(x + i, n - i) + splat(factor) * load_upto(y + i, n - i)
        store_upto(out + i, total, n - i)
        i += LANES


cdef inline void rescale(real* x, real factor, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= factor


cdef inline void clip_at_zero(real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = 0 if x[i] < 0 else x[i]


cdef inline void copy_vector(real* out, const real* x, Py_ssize_t n) noexcept nogil:
    """For a few vectors' worth, where a call to memcpy would cost more than the copy."""
    cdef Py_ssize_t i = 0
    while i < n:
        store_upto(out + i, load_upto(x + i, n - i), n - i)
        i += LANES

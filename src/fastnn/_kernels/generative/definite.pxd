"""Small symmetric positive definite matrices, whose rows are padded with zeros to whole vectors."""

from fastnn._kernels.primitives.vectors cimport (
    LANES, copy_vector, first_lanes, load, load_upto, mask, padded, real, rescale, specialized_void,
    splat, store, vec, where,
)


cdef inline void copy_padded(real* H, const real* unpadded, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(k):
        pad_vector(H + i * padded(k), unpadded + i * k, k)


cdef inline void pad_vector(real* out, const real* x, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t v = 0
    while v < k:
        store(out + v, load_upto(x + v, k - v))
        v += LANES


cdef inline void invert_definite(real* H, Py_ssize_t k, real* spare) noexcept nogil:
    """Invert in place, by sweeping on each pivot in turn. `spare` holds one row."""
    cdef Py_ssize_t p, v, step = padded(k)
    for p in range(k):
        copy_vector(spare, H + p * step, step)  # by symmetry, also the pivot's column
        v = 0
        while v + LANES < k:
            _sweep(H, k, p, spare, v, 2)
            v += 2 * LANES
        if v < k:
            _sweep(H, k, p, spare, v, 1)
    rescale(H, -1, k * step)


cdef inline specialized_void _sweep(
    real* H, Py_ssize_t k, Py_ssize_t p, const real* pivots, Py_ssize_t v, int width
) noexcept nogil:
    cdef Py_ssize_t i, j, step = padded(k)
    cdef vec[2] parts, kept
    cdef mask at_pivot
    cdef real* row = H + v
    for j in range(width):
        at_pivot = first_lanes(p - v - j * LANES + 1) & ~first_lanes(p - v - j * LANES)
        parts[j] = where(at_pivot, splat(-1), load(pivots + v + j * LANES)) * splat(1 / pivots[p])
        kept[j] = where(at_pivot, splat(0), splat(1))
    for i in range(k):
        for j in range(width):
            store(row + j * LANES, load(row + j * LANES) * kept[j] - splat(pivots[i]) * parts[j])
        row += step
    for j in range(width):
        store(H + p * step + v + j * LANES, parts[j])


cdef struct Update:
    # H += s u' + u s', and then H x and H y, all on padded vectors
    real* H
    const real* s
    const real* u
    const real* x
    const real* y
    real* Hx
    real* Hy


cdef inline void update_and_apply(Update update, Py_ssize_t k) noexcept nogil:
    """Do the update and both products in one pass over H."""
    cdef Py_ssize_t v = 0
    while v + LANES < k:
        _update_columns(update, k, v, 2)
        v += 2 * LANES
    if v < k:
        _update_columns(update, k, v, 1)


cdef inline specialized_void _update_columns(
    Update update, Py_ssize_t k, Py_ssize_t v, int width
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef vec[2] s, u, Hx, Hy
    cdef vec part, s_i, u_i, x_i, y_i
    cdef real* row = update.H + v
    for j in range(width):
        s[j], u[j] = load(update.s + v + j * LANES), load(update.u + v + j * LANES)
        Hx[j] = Hy[j] = splat(0)
    for i in range(k):
        s_i, u_i = splat(update.s[i]), splat(update.u[i])
        x_i, y_i = splat(update.x[i]), splat(update.y[i])
        for j in range(width):
            part = load(row + j * LANES) + s_i * u[j] + u_i * s[j]
            store(row + j * LANES, part)
            Hx[j] += x_i * part
            Hy[j] += y_i * part
        row += padded(k)
    for j in range(width):
        store(update.Hx + v + j * LANES, Hx[j])
        store(update.Hy + v + j * LANES, Hy[j])

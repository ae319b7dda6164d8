"""Distances between rows and prototypes, summed from their differences.

A `space` is (metric, offset, factor). Rows enter it as (x - offset) factor, unless those are None,
and for the cosine at unit length. The measure is the squared distance for EUCLIDEAN and COSINE,
and minus the inner product for DOT.

`panels` hold prototypes across the lanes: for each LANES of them, one vector per column.
"""

from libc.math cimport fabs, sqrt

from fastnn._kernels.common.products cimport copy_matrix, matrix, sum_each, transposed
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, copy_vector, dot, equal, load, load_first, load_upto, optional, prefetch,
    real, specialized_void, splat, store, store_upto, vabs, vec, vsum, where,
)

cdef enum:  # in the order of fastnn.competitive.space.METRICS
    EUCLIDEAN, COSINE, DOT, MANHATTAN


cdef struct Rows:
    const real* data
    const real* offset
    const real* factor
    Py_ssize_t count, width
    int metric


cdef inline Rows make_rows(const real[:, ::1] X, space) except *:
    cdef const real[::1] offset = space[1], factor = space[2]
    return Rows(&X[0, 0], optional(offset), optional(factor), X.shape[0], X.shape[1], space[0])


cdef inline void* aligned(void* memory) noexcept nogil:
    """The first whole vector of a buffer, which needs one to spare."""
    return <char*>memory + -<size_t>memory % VECTOR_BYTES


cdef inline void normalize(real* out, const real* x, Py_ssize_t n) noexcept nogil:
    """Scale to unit length. A row of zeros takes the direction of the diagonal."""
    cdef real largest = 0, square = dot(x, x, n)
    cdef Py_ssize_t j
    if not 1e-20 < square < 1e20:
        for j in range(n):
            largest = max(largest, <real>fabs(x[j]))
        for j in range(n):
            out[j] = x[j] / largest if largest else 1
        x = out
        square = dot(x, x, n)
    cdef vec factor = splat(<real>1 / <real>sqrt(square))
    j = 0
    while j < n:
        store_upto(out + j, load_upto(x + j, n - j) * factor, n - j)
        j += LANES


cdef inline void copy_row(const Rows* rows, Py_ssize_t row, real* out) noexcept nogil:
    cdef Py_ssize_t j = 0, n = rows.width
    cdef const real* x = rows.data + row * n
    cdef vec shifted
    if rows.factor:
        while j < n:
            shifted = load_upto(x + j, n - j) - load_upto(rows.offset + j, n - j)
            store_upto(out + j, shifted * load_upto(rows.factor + j, n - j), n - j)
            j += LANES
    if rows.metric == COSINE:
        normalize(out, <const real*>out if rows.factor else x, n)
    elif not rows.factor:
        copy_vector(out, x, n)


cdef inline const real* view_rows(
    const Rows* rows, Py_ssize_t first, Py_ssize_t count, real* buffer
) noexcept nogil:
    """Consecutive rows in the space: in place if they enter it unchanged, or else in `buffer`."""
    cdef Py_ssize_t i
    if not rows.factor and rows.metric != COSINE:
        return rows.data + first * rows.width
    for i in range(count):
        copy_row(rows, first + i, buffer + i * rows.width)
    return buffer


cdef inline void prefetch_row(const Rows* rows, Py_ssize_t row) noexcept nogil:
    cdef const char* start = <const char*>(rows.data + row * rows.width)
    cdef Py_ssize_t byte
    for byte in range(0, min(rows.width * <Py_ssize_t>sizeof(real) + 63, 2048), 64):
        prefetch(start + byte)


cdef inline vec add_term(vec total, vec x, vec w, int metric) noexcept nogil:
    if metric == DOT:
        return total - x * w
    if metric == MANHATTAN:
        return total + vabs(x - w)
    return total + (x - w) * (x - w)


cdef inline real measure(const real* x, const real* w, Py_ssize_t n, int metric) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t j = 0
    while j + 2 * LANES <= n:
        even = add_term(even, load(x + j), load(w + j), metric)
        odd = add_term(odd, load(x + j + LANES), load(w + j + LANES), metric)
        j += 2 * LANES
    if j + LANES <= n:
        even = add_term(even, load(x + j), load(w + j), metric)
        j += LANES
    if j < n:
        odd = add_term(odd, load_first(x + j, n - j), load_first(w + j, n - j), metric)
    return vsum(even + odd)


cdef inline specialized_void measure_pairs(
    real* out, const real** a, const real** b, Py_ssize_t n, int metric
) noexcept nogil:
    """Between LANES pairs of rows, one to a lane."""
    cdef vec[16] sums
    cdef vec[4] four
    cdef Py_ssize_t j
    cdef int i, first, group = min(4, <int>LANES)
    for first in range(LANES // group):
        j = 0
        for i in range(group):
            four[i] = splat(0)
        while j + LANES <= n:
            for i in range(group):
                four[i] = add_term(four[i], load(a[i] + j), load(b[i] + j), metric)
            j += LANES
        if j < n:
            for i in range(group):
                four[i] = add_term(
                    four[i], load_first(a[i] + j, n - j), load_first(b[i] + j, n - j), metric
                )
        for i in range(group):
            sums[first * group + i] = four[i]
        a, b = a + group, b + group
    store(out, sum_each(sums))


cdef inline void fill_panels(
    real* panels, const real* prototypes, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """The spare lanes repeat the last prototype."""
    cdef Py_ssize_t lane, j, last = count - 1
    while last >= 0:
        if min(last + 1, width) >= LANES:
            copy_matrix(matrix(panels, width, LANES), transposed(matrix(prototypes, LANES, width)))
        else:
            for j in range(width):
                for lane in range(LANES):
                    panels[j * LANES + lane] = prototypes[min(lane, last) * width + j]
        panels += LANES * width
        prototypes += LANES * width
        last -= LANES


cdef inline void read_panels(
    real* prototypes, const real* panels, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t first = 0
    while first < count:
        copy_matrix(
            matrix(prototypes + first * width, min(count - first, <Py_ssize_t>LANES), width),
            transposed(matrix(panels + first * width, width, LANES)),
        )
        first += LANES


cdef struct Table:
    # out[i, u] = the measure between row i and prototype u, for whole panels
    real* out
    const real* rows
    const real* panels
    Py_ssize_t out_step, n_rows, n_units, width


cdef inline specialized_void _tile(
    const Table* t, Py_ssize_t row, Py_ssize_t unit, int height, int n_panels, int metric,
    bint gaps,
) noexcept nogil:
    cdef vec[8][4] sums
    cdef vec value, more
    cdef Py_ssize_t j, width = t.width
    cdef const real* x = t.rows + row * width
    cdef const real* w = t.panels + unit * width
    cdef int i, p
    for i in range(height):
        for p in range(n_panels):
            sums[i][p] = splat(0)
    for j in range(width):
        for i in range(height):
            value = splat(x[i * width + j])
            for p in range(n_panels):
                more = add_term(sums[i][p], value, load(w + (p * width + j) * LANES), metric)
                sums[i][p] = where(equal(value, value), more, sums[i][p]) if gaps else more
    for i in range(height):
        for p in range(n_panels):
            store(t.out + (row + i) * t.out_step + unit + p * LANES, sums[i][p])


cdef inline specialized_void _band(
    const Table* t, Py_ssize_t first, Py_ssize_t end, int height, int n_panels, int metric,
    bint gaps,
) noexcept nogil:
    cdef Py_ssize_t row, unit = 0
    while unit < t.n_units and first < end:
        row = first
        if unit + (n_panels - 1) * LANES < t.n_units:
            while row < end:
                _tile(t, row, unit, height, n_panels, metric, gaps)
                row += height
            unit += n_panels * LANES
        else:
            while row < end:
                _tile(t, row, unit, height, 1, metric, gaps)
                row += height
            unit += LANES


cdef inline specialized_void _tabulate(const Table* t, bint gaps, int metric) noexcept nogil:
    cdef int height = 8 if VECTOR_BYTES == 64 else 4
    cdef Py_ssize_t tall = t.n_rows - t.n_rows % height
    if gaps:
        _band(t, 0, tall, height, 2, metric, True)
        _band(t, tall, t.n_rows, 1, 4, metric, True)
    else:
        _band(t, 0, tall, height, 2, metric, False)
        _band(t, tall, t.n_rows, 1, 4, metric, False)


cdef inline void tabulate(Table table, int metric, bint gaps) noexcept nogil:
    """Fill the table. If the rows have `gaps`, each row's NaN columns are left out."""
    if metric == DOT:
        _tabulate(&table, gaps, DOT)
    elif metric == MANHATTAN:
        _tabulate(&table, gaps, MANHATTAN)
    else:
        _tabulate(&table, gaps, EUCLIDEAN)

"""GMLVQ (Schneider, Biehl and Hammer, 2009): GLVQ under a learnt distance |omega (x - w)|.

The `units` are the prototypes' images under omega, which are kept up to date through its steps. A
step reads omega twice, in bands of rows that the threads share: once for the slopes, and once to
move it and find the next row's image.
"""

from fastnn._kernels.common.products cimport (
    Matrix, dot_rows, matrix, multiply, multiply_add, sum_each,
)
from fastnn._kernels.competitive.distances cimport copy_row, prefetch_row
from fastnn._kernels.competitive.movers cimport Movers, measure_all
from fastnn._kernels.competitive.subclasses cimport Margin, Training, find_margin
from fastnn._kernels.primitives.vectors cimport (
    LANES, add_scaled, dot, load, real, splat, store, vec,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef enum:
    BAND_VALUES = 16384
    MOST_BANDS = 16


cdef struct Relevances:
    Training* training
    Movers prototypes
    real* omega  # like all the following, in rows of `n` values
    real* x
    real* image  # omega x
    # Two rows each, for the right and the wrong prototype w.
    real* toward  # x - w
    real* images  # omega (x - w)
    real* shifts  # omega slope
    real* slopes  # omega' omega (x - w), along which the distance falls fastest; each band's part
    Py_ssize_t[2] pair
    real[2] rates
    real[2] factors  # omega += factor image toward'
    Py_ssize_t n, n_bands


cdef inline Py_ssize_t relevances_size(Py_ssize_t n) noexcept nogil:
    return (n + 8 + 2 * MOST_BANDS) * n + LANES


cdef inline void lay_out(Relevances* r, real* zeros) noexcept nogil:
    cdef Py_ssize_t n = r.prototypes.step
    r.n, r.n_bands, r.omega, r.x = n, 1, zeros, zeros + n * n
    while r.n_bands < MOST_BANDS and 2 * r.n_bands * BAND_VALUES <= n * n:
        r.n_bands *= 2
    r.image, r.toward, r.images, r.shifts = r.x + n, r.x + 2 * n, r.x + 4 * n, r.x + 6 * n
    r.slopes = r.x + 8 * n


cdef inline int train_relevances(Relevances* r, Team team) except -1 nogil:
    cdef Py_ssize_t step
    cdef double cost = 8.0 * r.n * r.n
    team.run(project_prototypes, r, r.n // LANES, cost / 2 * r.prototypes.n_units, 0)
    if r.n_bands == 1:
        return team.run(train_alone, r, 1, 0, 0)
    for step in range(-1, r.training.n_steps):
        choose_pair(r, step)
        team.run(find_slopes, r, r.n_bands, cost, 0)
        add_up_slopes(r)
        team.run(move_omega, r, r.n_bands, cost, 0)
        move_prototypes(r)
    return 0


cdef inline void train_alone(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Relevances* r = <Relevances*>job
    cdef Py_ssize_t step
    for step in range(-1, r.training.n_steps):
        if step % 64 == 0 and interrupted(worker):
            return
        choose_pair(r, step)
        find_slopes(r, 0, worker)
        move_omega(r, 0, worker)
        move_prototypes(r)


cdef inline void project_prototypes(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Relevances* r = <Relevances*>job
    cdef Matrix band = matrix(r.omega + chunk * LANES * r.n, LANES, r.n)
    cdef Py_ssize_t unit
    for unit in range(r.prototypes.n_units):
        dot_rows(
            r.training.units.values + unit * r.n + chunk * LANES, band,
            r.prototypes.values + unit * r.n, 0,
        )


cdef inline void choose_pair(Relevances* r, Py_ssize_t step) noexcept nogil:
    """Then fetch the next row. The step -1 moves nothing, but finds the first row's image."""
    cdef Training* t = r.training
    cdef Py_ssize_t side, n = r.n
    cdef Margin m
    cdef real scale
    r.rates[0] = r.rates[1] = r.factors[0] = r.factors[1] = r.pair[0] = r.pair[1] = 0
    if step >= 0:
        t.label = t.classes[t.order[step]]
        measure_all(&t.units, r.image)
        m = find_margin(t, t.rates[step])
        t.losses[step] = m.loss
        if m.right_rate + m.wrong_rate:
            scale = t.rule.relevance_rate / (m.right.measure + m.wrong.measure)
            r.pair[0], r.rates[0], r.factors[0] = m.right.unit, m.right_rate, -scale * m.right_rate
            r.pair[1], r.rates[1], r.factors[1] = m.wrong.unit, -m.push_rate, scale * m.wrong_rate
    for side in range(2):
        add_scaled(r.toward + side * n, r.x, -1, r.prototypes.values + r.pair[side] * n, n)
        add_scaled(r.images + side * n, r.image, -1, t.units.values + r.pair[side] * n, n)
    copy_row(&t.rows, t.order[min(step + 1, t.n_steps - 1)], r.x)
    prefetch_row(&t.rows, t.order[min(step + 3, t.n_steps - 1)])


cdef inline Py_ssize_t band_start(const Relevances* r, Py_ssize_t band) noexcept nogil:
    return LANES * chunk_start(band, r.n_bands, r.n // LANES)


cdef inline void find_slopes(void* job, Py_ssize_t band, Worker* worker) noexcept nogil:
    cdef Relevances* r = <Relevances*>job
    cdef Py_ssize_t n = r.n, first = band_start(r, band)
    cdef Py_ssize_t count = min(band_start(r, band + 1), r.prototypes.width) - first
    multiply(
        matrix(r.slopes + 2 * band * n, 2, n), Matrix(r.images + first, 2, count, n, 1),
        matrix(r.omega + first * n, count, n), NULL,
    )


cdef inline void add_up_slopes(Relevances* r) noexcept nogil:
    cdef Py_ssize_t band
    for band in range(1, r.n_bands):
        add_scaled(r.slopes, r.slopes, 1, r.slopes + 2 * band * r.n, 2 * r.n)


cdef inline void move_omega(void* job, Py_ssize_t band, Worker* worker) noexcept nogil:
    """The shifts are taken before the move, and the next row's image after it."""
    cdef Relevances r = (<Relevances*>job)[0]
    cdef Py_ssize_t row, j, n = r.n, first = band_start(&r, band), end = band_start(&r, band + 1)
    cdef vec[3][16] parts
    cdef vec[3][2] sums
    cdef vec[2] right, wrong
    cdef vec entries
    cdef int i, k
    while first < end:
        for row in range(0, <int>LANES, 2):
            for i in range(2):
                sums[0][i] = sums[1][i] = sums[2][i] = splat(0)
                right[i] = splat(r.factors[0] * r.images[first + row + i])
                wrong[i] = splat(r.factors[1] * r.images[n + first + row + i])
            j = 0
            while j < n:
                for i in range(2):
                    entries = load(r.omega + (first + row + i) * n + j)
                    sums[0][i] += entries * load(r.slopes + j)
                    sums[1][i] += entries * load(r.slopes + n + j)
                    entries += right[i] * load(r.toward + j)
                    entries += wrong[i] * load(r.toward + n + j)
                    sums[2][i] += entries * load(r.x + j)
                    store(r.omega + (first + row + i) * n + j, entries)
                j += LANES
            for k in range(3):
                parts[k][row], parts[k][row + 1] = sums[k][0], sums[k][1]
        store(r.shifts + first, sum_each(parts[0]))
        store(r.shifts + n + first, sum_each(parts[1]))
        store(r.image + first, sum_each(parts[2]))
        first += LANES


cdef inline void move_prototypes(Relevances* r) noexcept nogil:
    """A rate of 1 goes to the nearest point along the slope. All the images follow omega."""
    cdef Py_ssize_t side, unit, first = 0, n = r.n, n_units = r.prototypes.n_units
    cdef real* images = r.training.units.values
    cdef real* w = r.prototypes.values
    cdef real[2][16] weights
    cdef real rate, curvature
    for side in range(2):
        unit, curvature = r.pair[side], dot(r.shifts + side * n, r.shifts + side * n, n)
        if r.rates[side] and curvature:
            rate = r.rates[side] * dot(r.slopes + side * n, r.slopes + side * n, n) / curvature
            add_scaled(w + unit * n, w + unit * n, rate, r.slopes + side * n, n)
            add_scaled(images + unit * n, images + unit * n, rate, r.shifts + side * n, n)
    while first < n_units:
        unit = min(n_units - first, <Py_ssize_t>LANES)
        for side in range(2):
            dot_rows(weights[side], matrix(w + first * n, LANES, n), r.toward + side * n, 0)
            store(weights[side], load(weights[side]) * splat(r.factors[side]))
        multiply_add(
            matrix(images + first * n, unit, n), Matrix(&weights[0][0], unit, 2, 1, 16),
            matrix(r.images, 2, n),
        )
        first += LANES

"""The online Kohonen rule on CSR rows.

A prototype is held as a scale times a vector, so that a step changes only the row's columns.
"""

from fastnn._kernels.competitive.competition cimport Training, take_step
from fastnn._kernels.competitive.distances cimport DOT
from fastnn._kernels.competitive.entries cimport Entries, add_products, row_square
from fastnn._kernels.primitives.integers cimport bits_equal
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, load, prefetch, real, splat, store, vec, vmin,
)
from fastnn._kernels.team cimport Worker, interrupted


cdef struct Scattered:
    Training* training
    Entries rows
    real* vectors  # width x lanes
    real* scales
    const real* zeros
    Py_ssize_t width


cdef inline void train_scattered(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Scattered job = (<Scattered*>argument)[0]
    cdef Training* t = job.training
    cdef Py_ssize_t unit, j, step, row, lanes = t.lanes
    cdef real* squares = t.table + lanes  # the measures of a row of zeros, which follow each step
    cdef vec found, own
    t.n_present, t.n_measured = 1, 1 if t.rows.metric == DOT else 2
    for j in range(job.width):
        for unit in range(lanes):
            squares[unit] += job.vectors[j * lanes + unit] * job.vectors[j * lanes + unit]
    for step in range(t.n_steps):
        if step % 16 == 0 and interrupted(worker):
            return
        prefetch(job.rows.starts + t.order[min(step + 4, t.n_steps - 1)])
        j = job.rows.starts[t.order[min(step + 2, t.n_steps - 1)]]
        for unit in range(0, 32, 8):
            prefetch(job.rows.values + j + unit)
            prefetch(job.rows.columns + j + unit)
        t.first, row = step, t.order[step]
        t.between[1] = row_square(&job.rows, row)
        add_products(t.table, job.zeros, -1, &job.rows, row, job.vectors, lanes)
        own, unit = splat(t.between[1]), 0
        while unit < lanes:
            found = load(t.table + unit) * load(job.scales + unit)
            if t.rows.metric != DOT:
                found += found + own + load(squares + unit)
            store(t.table + unit, found)
            unit += LANES
        take_step(t, 0)
        for unit in range(lanes // LANES):
            move_vector(&job, row, unit * LANES)


cdef inline void move_vector(const Scattered* job, Py_ssize_t row, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t j, lanes = job.training.lanes
    cdef vec pull = load(job.training.pulls + first)
    cdef vec scale = load(job.scales + first) * (splat(1) - pull)
    cdef Entries rows = job.rows
    cdef real* w = job.vectors + first
    if bits_equal(pull, splat(0)) == (1U << LANES) - 1:
        return
    if bits_equal(vmin(scale, splat(1e-20 if REAL_BITS == 32 else 1e-200)), scale):
        for j in range(job.width):
            store(w + j * lanes, load(w + j * lanes) * scale)
        scale = splat(1)
    store(job.scales + first, scale)
    pull /= scale
    for j in range(rows.starts[row], rows.starts[row + 1]):
        store(
            w + rows.columns[j] * lanes,
            load(w + rows.columns[j] * lanes) + pull * splat(rows.values[j]),
        )

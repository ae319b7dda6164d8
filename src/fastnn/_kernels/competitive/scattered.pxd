"""The online Kohonen rule on CSR rows.

A prototype is held as a scale times a vector, so that a step changes only the row's columns.
"""

from libc.string cimport memset

from fastnn._kernels.competitive.competition cimport Training, take_step
from fastnn._kernels.competitive.distances cimport DOT
from fastnn._kernels.primitives.vectors cimport REAL_BITS, add_scaled, dot, real
from fastnn._kernels.team cimport Worker, interrupted


cdef struct Scattered:
    Training* training
    const Py_ssize_t* starts
    const Py_ssize_t* columns
    const real* values
    real* vectors  # width x lanes
    real* scales
    Py_ssize_t width


cdef inline void train_scattered(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Scattered job = (<Scattered*>argument)[0]
    cdef Training* t = job.training
    cdef Py_ssize_t unit, j, step, first, end, lanes = t.lanes
    cdef real* squares = t.table + lanes  # the measures of a row of zeros, which follow each step
    cdef real* vector
    cdef real own, smallest_scale = 1e-20 if REAL_BITS == 32 else 1e-200
    t.n_present, t.n_measured = 1, 1 if t.rows.metric == DOT else 2
    for j in range(job.width):
        for unit in range(lanes):
            squares[unit] += job.vectors[j * lanes + unit] * job.vectors[j * lanes + unit]
    for step in range(t.n_steps):
        if step % 16 == 0 and interrupted(worker):
            return
        t.first, first, end = step, job.starts[t.order[step]], job.starts[t.order[step] + 1]
        t.between[1] = own = dot(job.values + first, job.values + first, end - first)
        memset(t.table, 0, lanes * sizeof(real))
        for j in range(first, end):
            vector = job.vectors + job.columns[j] * lanes
            add_scaled(t.table, t.table, -job.values[j], vector, lanes)
        for unit in range(lanes):
            t.table[unit] *= job.scales[unit]
        for unit in range(0 if t.rows.metric == DOT else lanes):
            t.table[unit] = own + 2 * t.table[unit] + squares[unit]
        take_step(t, 0)

        for unit in range(lanes):
            job.scales[unit] *= 1 - t.pulls[unit]
            if job.scales[unit] < smallest_scale:
                for j in range(job.width):
                    job.vectors[j * lanes + unit] *= job.scales[unit]
                job.scales[unit] = 1
        for unit in range(lanes):
            t.pulls[unit] /= job.scales[unit]
        for j in range(first, end):
            vector = job.vectors + job.columns[j] * lanes
            add_scaled(vector, vector, job.values[j], t.pulls, lanes)

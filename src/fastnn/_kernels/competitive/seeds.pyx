"""Greedy k-means++: of a few points drawn far from those chosen, take the one that helps most."""

import numpy as np

from libc.math cimport INFINITY

from fastnn._kernels.competitive.distances cimport EUCLIDEAN, Table, aligned, fill_panels, tabulate
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, dot, padded, real, real_dtype,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK = 128  # points


cdef struct Seeding:
    Table table  # each point's squared distance from the seeds, if a trial joins them
    const real* weights
    real* costs  # for each trial and chunk, the table's weighted sum
    Py_ssize_t best, n_chunks


def spread_seeds(
    const real[:, ::1] points, const real[::1] weights, const double[:, ::1] draws,
    Team team not None,
):
    """The points chosen, one for each row of `draws`, which are uniform on [0, 1)."""
    cdef Py_ssize_t seed, trial, n = len(points), width = points.shape[1], lanes = padded(n)
    cdef Py_ssize_t n_trials = draws.shape[1], n_chunks = ceil_div(n, CHUNK)
    cdef real[::1] memory = np.empty(lanes * (width + n_trials) + LANES, real_dtype())
    cdef real[:, ::1] trials = np.empty((n_trials, width), real_dtype())
    cdef real[:, ::1] seeds = np.empty((len(draws), width), real_dtype())
    cdef real[:, ::1] costs = np.empty((n_trials, n_chunks), real_dtype())
    cdef real* panels = <real*>aligned(&memory[0])
    cdef Seeding s = Seeding(
        Table(panels + lanes * width, &trials[0, 0], panels, lanes, n_trials, n, width),
        &weights[0], &costs[0, 0], -1, n_chunks,
    )
    fill_panels(panels, &points[0, 0], n, width)
    ladder = np.cumsum(weights, dtype=float)
    cdef Py_ssize_t point = ladder.searchsorted(draws[0, 0] * ladder[n - 1])
    with nogil:
        for seed in range(seeds.shape[0]):
            for trial in range(n_trials):
                point = draw_point(&s, draws[seed, trial]) if seed else point
                copy_vector(&trials[trial, 0], &points[point, 0], width)
            team.run(try_chunk, &s, n_chunks, 4.0 * n_trials * n * (width + 8), 0)
            s.best = 0
            for trial in range(n_trials):
                s.best = trial if total_cost(&s, trial) < total_cost(&s, s.best) else s.best
            copy_vector(&seeds[seed, 0], &trials[s.best, 0], width)
    return np.asarray(seeds)


cdef void try_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Seeding s = (<Seeding*>job)[0]
    cdef Table t = s.table
    cdef Py_ssize_t trial, i, first = chunk * CHUNK, n = min(t.n_units - first, <Py_ssize_t>CHUNK)
    cdef real[CHUNK] closest
    t.out, t.panels, t.n_units = t.out + first, t.panels + first * t.width, n
    for i in range(n):
        closest[i] = INFINITY if s.best < 0 else t.out[s.best * t.out_step + i]
    tabulate(t, EUCLIDEAN, False)
    for trial in range(t.n_rows):
        for i in range(n):
            t.out[i] = min(t.out[i], closest[i])
        s.costs[trial * s.n_chunks + chunk] = dot(s.weights + first, t.out, n)
        t.out += t.out_step


cdef inline double total_cost(const Seeding* s, Py_ssize_t trial) noexcept nogil:
    cdef Py_ssize_t chunk
    cdef double total = 0
    for chunk in range(s.n_chunks):
        total += s.costs[trial * s.n_chunks + chunk]
    return total


cdef inline Py_ssize_t draw_point(const Seeding* s, double draw) noexcept nogil:
    """With chances in proportion to the points' costs: first a chunk, and then a point in it."""
    cdef Py_ssize_t i = 0, n = s.table.n_units
    cdef double left = draw * total_cost(s, s.best)
    cdef const real* costs = s.costs + s.best * s.n_chunks
    cdef const real* closest = s.table.out + s.best * s.table.out_step
    while i + CHUNK < n and left > costs[i // CHUNK]:
        left, i = left - costs[i // CHUNK], i + CHUNK
    while i + 1 < n and left > s.weights[i] * closest[i]:
        left, i = left - s.weights[i] * closest[i], i + 1
    return i

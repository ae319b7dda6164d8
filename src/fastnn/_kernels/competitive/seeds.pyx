"""Greedy k-means++: of a few points drawn far from those chosen, take the one that helps most.

The points lie across the lanes. Each chunk of them keeps its own cost under each trial, so a draw
walks through the chunks' costs and then through one chunk.
"""

import numpy as np

from libc.math cimport INFINITY

from fastnn._kernels.competitive.distances cimport EUCLIDEAN, Table, aligned, fill_panels, tabulate
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, dot, load, padded, real, real_dtype, store, vmin,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CHUNK = 64  # points


cdef struct Seeding:
    const real* points
    real* panels
    real* weights
    real* trials
    real* closest  # each point's squared distance from those chosen
    real* table  # the same if each trial is chosen too
    real* costs  # for each chunk and trial, the weighted sum of those
    Py_ssize_t n_points, lanes, width, n_trials, n_chunks


def spread_seeds(
    const real[:, ::1] points, const real[::1] weights, const double[:, ::1] draws,
    Team team not None,
):
    """The points chosen, one for each row of `draws`, which are uniform on [0, 1)."""
    cdef Seeding s
    cdef Py_ssize_t seed, trial, best = 0, lanes = padded(len(points)), width = points.shape[1]
    s.points, s.n_points, s.lanes, s.width = &points[0, 0], len(points), lanes, width
    s.n_trials, s.n_chunks = draws.shape[1], ceil_div(len(points), CHUNK)
    cdef real[::1] memory = np.empty(
        lanes * (width + 1 + 2 * s.n_trials) + s.n_trials * (width + s.n_chunks) + LANES,
        real_dtype(),
    )
    s.panels = <real*>aligned(&memory[0])
    s.weights, s.table = s.panels + lanes * width, s.panels + lanes * (width + 1)
    cdef real* last_table = s.table + s.n_trials * lanes
    s.trials = last_table + s.n_trials * lanes
    s.costs, s.closest = s.trials + s.n_trials * width, last_table
    seeds = np.empty((len(draws), width), real_dtype())
    cdef real[:, ::1] out = seeds
    cdef Py_ssize_t point
    with nogil:
        copy_vector(s.weights, &weights[0], s.n_points)
        team.run(lay_out_chunk, &s, s.n_chunks, 16.0 * lanes * width, 0)
        for seed in range(out.shape[0]):
            for trial in range(s.n_trials):
                point = draw_point(&s, best, draws[seed, trial if seed else 0])
                copy_vector(s.trials + trial * width, s.points + point * width, width)
            for point in range(0 if seed else lanes):
                s.closest[point] = INFINITY
            team.run(try_chunk, &s, s.n_chunks, 4.0 * s.n_trials * lanes * (width + 8), 0)
            best = 0
            for trial in range(1, s.n_trials):
                best = trial if total_cost(&s, trial) < total_cost(&s, best) else best
            copy_vector(&out[seed, 0], s.trials + best * width, width)
            s.closest, s.table, last_table = s.table + best * lanes, last_table, s.table
    return seeds


cdef inline Py_ssize_t chunk_size(const Seeding* s, Py_ssize_t chunk) noexcept nogil:
    return min(s.n_points - chunk * CHUNK, <Py_ssize_t>CHUNK)


cdef void lay_out_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """The first draw goes by the weights alone."""
    cdef Seeding* s = <Seeding*>job
    cdef Py_ssize_t point, first = chunk * CHUNK, count = chunk_size(s, chunk)
    fill_panels(s.panels + first * s.width, s.points + first * s.width, count, s.width)
    for point in range(first, first + count):
        s.closest[point] = 1
    s.costs[chunk * s.n_trials] = dot(s.weights + first, s.closest + first, count)


cdef void try_chunk(void* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Seeding s = (<Seeding*>job)[0]
    cdef Py_ssize_t trial, i, first = chunk * CHUNK, count = chunk_size(&s, chunk)
    cdef real* row = s.table + first
    tabulate(
        Table(row, s.trials, s.panels + first * s.width, s.lanes, s.n_trials, count, s.width),
        EUCLIDEAN, False,
    )
    for trial in range(s.n_trials):
        for i in range(ceil_div(count, LANES)):
            store(row + i * LANES, vmin(load(row + i * LANES), load(s.closest + first + i * LANES)))
        s.costs[chunk * s.n_trials + trial] = dot(s.weights + first, row, count)
        row += s.lanes


cdef inline double total_cost(const Seeding* s, Py_ssize_t trial) noexcept nogil:
    cdef Py_ssize_t chunk
    cdef double total = 0
    for chunk in range(s.n_chunks):
        total += s.costs[chunk * s.n_trials + trial]
    return total


cdef inline Py_ssize_t draw_point(const Seeding* s, Py_ssize_t trial, double draw) noexcept nogil:
    """With chances in proportion to the points' costs under the trial that was taken."""
    cdef Py_ssize_t point = 0
    cdef double left = draw * total_cost(s, trial)
    cdef const real* costs = s.costs + trial
    while point + CHUNK < s.n_points and left > costs[0]:
        left, point, costs = left - costs[0], point + CHUNK, costs + s.n_trials
    while point + 1 < s.n_points and left > s.weights[point] * s.closest[point]:
        left, point = left - s.weights[point] * s.closest[point], point + 1
    return point

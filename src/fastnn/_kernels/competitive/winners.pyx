"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won.

Prototypes are given in the `space` (see distances.pxd), and results are in it too.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.competitive.distances cimport (
    MANHATTAN, aligned, fill_panels, make_rows, view_rows,
)
from fastnn._kernels.competitive.least cimport least_between
from fastnn._kernels.competitive.scores cimport BLOCK, make_screen, screen_bytes, survey_units
from fastnn._kernels.competitive.search cimport (
    NARROW, SCREEN, TABLE, Search, measure_block, search_block, search_bytes,
)
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, copy_vector, optional, padded, real, real_dtype,
)
from fastnn._kernels.team cimport Task, Team, Worker, chunk_start, interrupted

cdef enum:
    CHUNK_COST = 1000000
    FEWEST_BANDS = 8
    MOST_BANDS = 64
    N_GROUPS = 8


cdef struct Job:
    Search search
    Py_ssize_t n_blocks, n_chunks, poll_blocks
    bint gaps, stalled
    # Each row's results, or else a table of totals for each chunk.
    int32_t* units
    real* measures
    double* totals
    const real* weights
    Py_ssize_t n_totals, table_size
    const Py_ssize_t* edges  # of groups of units, if only the least measure to each is wanted
    Py_ssize_t n_groups


cdef Job make_job(const real[:, ::1] X, space, const real[:, ::1] prototypes, int k) except *:
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.search.rows, job.search.k = make_rows(X, space), k
    job.search.prototypes, job.search.n_units = &prototypes[0, 0], len(prototypes)
    cdef Py_ssize_t chunk_blocks = ceil_div(CHUNK_COST, <Py_ssize_t>(BLOCK * row_cost(&job)))
    job.n_blocks, job.poll_blocks = ceil_div(len(X), BLOCK), 8 * chunk_blocks
    job.n_chunks = ceil_div(job.n_blocks, chunk_blocks)
    return job


cdef inline double row_cost(const Job* job) noexcept nogil:
    return (job.search.n_units + 32.0) * (job.search.rows.width + 8)


def nearest(
    const real[:, ::1] X, space, const real[:, ::1] prototypes, int k, Team team not None
):
    """The k (1 or 2) nearest units of each row, lowest first on a tie, and their measures."""
    units, measures = np.empty((len(X), k), np.int32), np.empty((len(X), k), real_dtype())
    cdef int32_t[:, ::1] unit_view = units
    cdef real[:, ::1] measure_view = measures
    cdef Job job = make_job(X, space, prototypes, k)
    job.units, job.measures = &unit_view[0, 0], &measure_view[0, 0]
    search_rows(&job, team)
    return units, measures


cdef int search_rows(Job* job, Team team) except -1:
    cdef Search* s = &job.search
    cdef Py_ssize_t width = s.rows.width
    cdef unsigned char[::1] memory
    # Cycles for a row, as measured.
    cdef double narrow = s.n_units * (width + 2.0) / LANES + width
    cdef bint few = s.n_units <= max(LANES // 2, 4)
    s.way = NARROW if few or narrow < 50 + s.n_units * (0.35 + width / 64.0) else TABLE
    if s.way == TABLE and s.rows.metric != MANHATTAN:
        memory = np.empty(screen_bytes(s.n_units, width), np.uint8)
        s.screen = make_screen(s.prototypes, s.n_units, width, s.rows.metric, &memory[0])
        s.way = SCREEN if survey_units(&s.screen) else TABLE
    # Panels are seldom needed beside the screen, so they are made only once it has stalled.
    job.stalled = s.way == TABLE or (s.way == SCREEN and job.gaps)
    if not job.stalled:
        run(job, search_chunk, team)
    if job.stalled:
        job.stalled = False
        run_with_panels(job, search_chunk, team)
    return 0


cdef int run(Job* job, Task task, Team team) except -1:
    cdef Search* s = &job.search
    with nogil:
        return team.run(
            task, job, job.n_chunks, s.rows.count * row_cost(job) * (1 if s.panels else 0.5),
            BLOCK * s.rows.width * sizeof(real) + search_bytes(s),
        )


cdef int run_with_panels(Job* job, Task task, Team team) except -1:
    cdef Search* s = &job.search
    cdef real[::1] memory = np.empty(padded(s.n_units) * s.rows.width + LANES, real_dtype())
    s.panels = <real*>aligned(&memory[0])
    fill_panels(<real*>s.panels, s.prototypes, s.n_units, s.rows.width)
    return run(job, task, team)


cdef void search_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef const Search* s = &job.search
    cdef Py_ssize_t i, block, row, count, width = s.rows.width
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_blocks)
    cdef real* buffer = <real*>worker.scratch
    cdef double* totals = NULL if job.units else job.totals + chunk * job.table_size
    cdef int32_t[2 * BLOCK] units
    cdef real[2 * BLOCK] measures
    cdef const real* x
    if totals:
        memset(totals, 0, job.table_size * sizeof(double))
    for block in range(first, chunk_start(chunk + 1, job.n_chunks, job.n_blocks)):
        if job.stalled or ((block - first + 1) % job.poll_blocks == 0 and interrupted(worker)):
            return
        row = block * BLOCK
        count = min(s.rows.count - row, <Py_ssize_t>BLOCK)
        x = view_rows(&s.rows, row, count, buffer)
        if not search_block(
            s, buffer + BLOCK * width, x, count, s.rows.data + (row + count) * width, units,
            measures,
        ):
            job.stalled = True
        elif totals:
            for i in range(count):
                add_row(job, totals + units[i] * job.n_totals, x + i * width, measures[i], row + i)
        else:
            memcpy(job.units + row * s.k, units, count * s.k * sizeof(int32_t))
            memcpy(job.measures + row * s.k, measures, count * s.k * sizeof(real))


def all_measures(
    const real[:, ::1] X, space, const real[:, ::1] prototypes, const Py_ssize_t[::1] edges,
    Team team not None,
):
    """The measure between every row and every prototype, or the least between each two `edges`."""
    cdef Job job = make_job(X, space, prototypes, 0)
    job.n_groups = len(prototypes) if edges is None else len(edges) - 1
    measures = np.empty((len(X), job.n_groups), real_dtype())
    cdef real[:, ::1] view = measures
    job.measures, job.edges = &view[0, 0], NULL if edges is None else &edges[0]
    run_with_panels(&job, measure_chunk, team)
    return measures


cdef void measure_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Search* s = &job.search
    cdef Py_ssize_t i, block, row, count, group
    cdef real* out
    cdef const real* found
    cdef real* buffer = <real*>worker.scratch
    cdef real* table = buffer + BLOCK * s.rows.width
    for block in range(
        chunk_start(chunk, job.n_chunks, job.n_blocks),
        chunk_start(chunk + 1, job.n_chunks, job.n_blocks),
    ):
        row = block * BLOCK
        count = min(s.rows.count - row, <Py_ssize_t>BLOCK)
        measure_block(s, table, view_rows(&s.rows, row, count, buffer), count)
        for i in range(count):
            out, found = job.measures + (row + i) * job.n_groups, table + i * padded(s.n_units)
            if not job.edges:
                copy_vector(out, found, s.n_units)
            for group in range(job.n_groups if job.edges else 0):
                out[group] = least_between(found, job.edges[group], job.edges[group + 1])


def totals(
    const real[:, ::1] X, space, const real[:, ::1] prototypes, const real[::1] weights, bint gaps,
    Team team not None,
):
    """For each unit, in float64: the weighted sum of the rows it wins, their weight and measure.

    If X has `gaps`, NaN is left out, and there is a weight for each column. `weights` may be None.
    """
    cdef Py_ssize_t width = X.shape[1], n_units = len(prototypes), n_bands = MOST_BANDS
    cdef Job job = make_job(X, space, prototypes, 1)
    job.weights, job.gaps = optional(weights), gaps
    job.n_totals = width + (width if gaps else 1) + 1
    job.table_size = whole_lines(n_units * job.n_totals + 8)
    # Rows are best added while they are in the cache, but then each band of them needs a table.
    while n_bands > job.n_chunks or n_bands > 1 and 32 * n_units * n_bands > len(X):
        n_bands //= 2
    cdef bint banded = n_bands >= min(job.n_chunks, <Py_ssize_t>FEWEST_BANDS)
    tables = np.empty((n_bands if banded else 1, job.table_size))
    cdef double[:, ::1] view = tables
    cdef int32_t[:, ::1] units
    cdef real[:, ::1] measures
    job.totals = &view[0, 0]
    if banded:
        job.n_chunks = n_bands
    else:
        units, measures = np.empty((len(X), 1), np.int32), np.empty((len(X), 1), real_dtype())
        job.units, job.measures = &units[0, 0], &measures[0, 0]
    search_rows(&job, team)
    if not banded:
        with nogil:
            team.run(
                sum_group, &job, N_GROUPS, 16.0 * X.shape[0] * (width + 8), width * sizeof(real)
            )
    table = tables.sum(axis=0) if len(tables) > 1 else tables[0]
    return table[: n_units * job.n_totals].reshape(n_units, -1)


cdef void sum_group(void* argument, Py_ssize_t group, Worker* worker) noexcept nogil:
    """The totals of some of the units."""
    cdef const Job* job = <Job*>argument
    cdef const Search* s = &job.search
    cdef int32_t low = chunk_start(group, N_GROUPS, s.n_units)
    cdef int32_t high = chunk_start(group + 1, N_GROUPS, s.n_units)
    cdef Py_ssize_t row
    memset(job.totals + low * job.n_totals, 0, (high - low) * job.n_totals * sizeof(double))
    for row in range(s.rows.count):
        if row % 4096 == 4095 and interrupted(worker):
            return
        if low <= job.units[row] < high:
            add_row(
                job, job.totals + job.units[row] * job.n_totals,
                view_rows(&s.rows, row, 1, <real*>worker.scratch), job.measures[row], row,
            )


cdef inline void add_row(
    const Job* job, double* total, const real* x, real measure, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t j, width = job.search.rows.width
    cdef double weight = job.weights[row] if job.weights else 1
    if job.gaps:
        for j in range(width):
            total[j] += weight * (x[j] if x[j] == x[j] else 0)
            total[width + j] += weight if x[j] == x[j] else 0
    else:
        for j in range(width):
            total[j] += weight * x[j]
        total[width] += weight
    total[job.n_totals - 1] += weight * measure

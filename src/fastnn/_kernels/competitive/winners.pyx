"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won.

Prototypes are given in the `space` (see distances.pxd), and results are in it too.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastnn._kernels.common.buffers cimport whole_lines
from fastnn._kernels.competitive.distances cimport make_rows, prefetch_row, view_rows
from fastnn._kernels.competitive.scores cimport BLOCK
from fastnn._kernels.competitive.search cimport (
    SCREEN, TABLE, Search, choose_way, make_panels, measure_block, search_block, search_bytes,
)
from fastnn._kernels.primitives.vectors cimport (
    ceil_div, copy_vector, optional, padded, real, real_dtype,
)
from fastnn._kernels.team cimport Task, Team, Worker, chunk_start, interrupted

cdef enum:
    CHUNK_COST = 1000000
    FEWEST_BANDS = 8
    MOST_BANDS = 64
    N_GROUPS = 8
    BATCH = 512  # rows whose winners are sifted at a time


cdef struct Job:
    Search search
    Search* groups  # parts of the units, which are searched one by one
    Py_ssize_t n_groups, n_blocks, n_chunks, poll_blocks
    bint gaps, stalled
    # Each row's results, or else a table of totals for each chunk.
    int32_t* units
    real* measures
    double* totals
    const real* weights
    Py_ssize_t n_totals, table_size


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
    search_rows(&job, &job.search, 1, team)
    return units, measures


def least_in_groups(
    const real[:, ::1] X, space, const real[:, ::1] prototypes, const Py_ssize_t[::1] edges,
    Team team not None,
):
    """For each row, its least measure to the units between each two `edges`."""
    cdef Py_ssize_t group, n_groups = len(edges) - 1
    if n_groups == len(prototypes):
        return all_measures(X, space, prototypes, team)
    measures = np.empty((len(X), n_groups), real_dtype())
    cdef real[:, ::1] view = measures
    cdef unsigned char[::1] memory = np.empty(n_groups * sizeof(Search), np.uint8)
    cdef Search* groups = <Search*>&memory[0]
    cdef Job job = make_job(X, space, prototypes, 1)
    job.measures = &view[0, 0]
    for group in range(n_groups):
        groups[group] = job.search
        groups[group].prototypes = &prototypes[edges[group], 0]
        groups[group].n_units = edges[group + 1] - edges[group]
    search_rows(&job, groups, n_groups, team)
    return measures


cdef int search_rows(Job* job, Search* groups, Py_ssize_t n_groups, Team team) except -1:
    """Panels are seldom needed beside the screen, so they are made only once it has stalled."""
    cdef Py_ssize_t group
    job.groups, job.n_groups, owners = groups, n_groups, []
    for group in range(n_groups):
        owners.append(choose_way(groups + group))
        job.stalled |= groups[group].way == TABLE or (groups[group].way == SCREEN and job.gaps)
    if not job.stalled:
        run(job, search_chunk, team)
    if job.stalled:
        job.stalled = False
        for group in range(n_groups):
            owners.append(make_panels(groups + group))
        run(job, search_chunk, team)
    return 0


cdef int run(Job* job, Task task, Team team) except -1:
    cdef Search* s = &job.search
    with nogil:
        return team.run(
            task, job, job.n_chunks, s.rows.count * row_cost(job) * (1 if s.panels else 0.5),
            BLOCK * s.rows.width * sizeof(real) + search_bytes(s),
        )


cdef void search_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef const Search* s = &job.search
    cdef Py_ssize_t i, block, group, row, count, width = s.rows.width
    cdef Py_ssize_t first = chunk_start(chunk, job.n_chunks, job.n_blocks)
    cdef real* buffer = <real*>worker.scratch
    cdef double* totals = NULL if job.measures else job.totals + chunk * job.table_size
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
        for group in range(job.n_groups):
            if not search_block(
                job.groups + group, buffer + BLOCK * width, x, count,
                s.rows.data + (row + count) * width, units, measures,
            ):
                job.stalled = True
            elif totals:
                for i in range(count):
                    add_row(
                        job, totals + units[i] * job.n_totals, x + i * width, measures[i], row + i
                    )
            elif job.units:
                memcpy(job.units + row * s.k, units, count * s.k * sizeof(int32_t))
                memcpy(job.measures + row * s.k, measures, count * s.k * sizeof(real))
            else:
                for i in range(count):
                    job.measures[(row + i) * job.n_groups + group] = measures[i]


def all_measures(const real[:, ::1] X, space, const real[:, ::1] prototypes, Team team not None):
    """The measure between every row and every prototype."""
    measures = np.empty((len(X), len(prototypes)), real_dtype())
    cdef real[:, ::1] view = measures
    cdef Job job = make_job(X, space, prototypes, 0)
    job.measures, _owner = &view[0, 0], make_panels(&job.search)
    run(&job, measure_chunk, team)
    return measures


cdef void measure_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef const Job* job = <Job*>argument
    cdef const Search* s = &job.search
    cdef Py_ssize_t i, block, row, count, n_units = s.n_units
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
            copy_vector(job.measures + (row + i) * n_units, table + i * padded(n_units), n_units)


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
    search_rows(&job, &job.search, 1, team)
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
    cdef Py_ssize_t[BATCH] mine
    cdef Py_ssize_t i, row, count, first = 0
    memset(job.totals + low * job.n_totals, 0, (high - low) * job.n_totals * sizeof(double))
    while first < s.rows.count and not interrupted(worker):
        count = 0
        for row in range(first, min(first + BATCH, s.rows.count)):
            mine[count] = row
            count += (low <= job.units[row]) & (job.units[row] < high)
        for i in range(count):
            prefetch_row(&s.rows, mine[min(i + 4, count - 1)])
            row = mine[i]
            add_row(
                job, job.totals + job.units[row] * job.n_totals,
                view_rows(&s.rows, row, 1, <real*>worker.scratch), job.measures[row], row,
            )
        first += BATCH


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

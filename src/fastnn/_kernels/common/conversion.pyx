"""Tables of any type and layout, copied into rows of reals."""

import numpy as np

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.tables cimport BAND_HEIGHT, Table, describe, fetch_next, read_rows
from fastnn._kernels.primitives.vectors cimport ceil_div, real, real_dtype
from fastnn._kernels.team cimport Team, Worker


cdef struct Job:
    Table table
    real* out
    Py_ssize_t height


def in_rows(table, Team team not None):
    rows = np.empty(table.shape, real_dtype())
    cdef Job job
    _description = describe(table, &job.table)
    cdef Py_ssize_t n_rows = job.table.n_rows, n_columns = job.table.n_columns
    job.out, job.height = <real*>data_of(rows), BAND_HEIGHT * max(1, 512 // n_columns)
    with nogil:
        team.run(copy_chunk, &job, ceil_div(n_rows, job.height), 32.0 * n_rows * n_columns, 0)
    return rows


cdef void copy_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Py_ssize_t top = chunk * job.height, end = min(top + job.height, job.table.n_rows)
    cdef Py_ssize_t n = job.table.n_columns
    while top < end:
        read_rows(&job.table, top, min(<Py_ssize_t>BAND_HEIGHT, end - top), job.out + top * n)
        fetch_next(job.out + top * n, BAND_HEIGHT * n * sizeof(real))
        top += BAND_HEIGHT

"""Tables of any type and layout, copied into rows of reals."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, copy_matrix
from fastnn._kernels.primitives.vectors cimport ceil_div, real
from fastnn._kernels.team cimport Team, Worker

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint16_t
    uint8_t

TYPES = [np.dtype(code) for code in ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1")]

cdef enum:
    HEIGHT = 256
    BAND = 16


cdef struct Part:
    const char* data
    Py_ssize_t kind, row_step, column_step  # the place in TYPES, and steps in bytes


cdef struct Job:
    const Part* parts
    real* out
    Py_ssize_t n_parts, n_rows, n_columns, height


def in_rows(parts, dtype, Team team not None):
    """The C-ordered table of `parts`, which are one table, or single columns side by side."""
    parts = [p if p.dtype in TYPES and p.flags.aligned else p.astype(dtype) for p in parts]
    room = np.empty(len(parts) * sizeof(Part), np.uint8)
    cdef Part* described = <Part*>data_of(room)
    cdef Py_buffer view
    for i, part in enumerate(parts):
        PyObject_GetBuffer(part, &view, PyBUF_STRIDES)
        described[i] = Part(
            <char*>view.buf, TYPES.index(part.dtype), view.strides[0], view.strides[1]
        )
        PyBuffer_Release(&view)
    cdef Py_ssize_t n_rows = len(parts[0]), n_columns = len(parts) * parts[0].shape[1]
    rows = np.empty((n_rows, n_columns), dtype)
    cdef Job job = Job(
        described, <real*>data_of(rows), len(parts), n_rows, n_columns, max(64, 65536 // n_columns)
    )
    with nogil:
        team.run(
            copy_chunk, &job, ceil_div(n_rows, job.height), 32.0 * n_rows * n_columns,
            BAND * HEIGHT * sizeof(real),
        )
    return rows


cdef void copy_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef Part part = job.parts[0]
    cdef Py_ssize_t i, top = chunk * job.height, end = min(top + job.height, job.n_rows)
    if job.n_parts == 1 and 0 <= part.column_step <= part.row_step:
        for i in range(top, end):
            read(
                job.out + i * job.n_columns, part.data + i * part.row_step, part.kind,
                part.column_step, job.n_columns,
            )
    else:
        while top < end:
            turn_columns(job, top, min(<Py_ssize_t>HEIGHT, end - top), <real*>worker.scratch)
            top += HEIGHT


cdef void turn_columns(Job* job, Py_ssize_t top, Py_ssize_t height, real* band) noexcept nogil:
    cdef Py_ssize_t j, width, left = 0, n = job.n_columns
    cdef Part part
    while left < n:
        width = min(<Py_ssize_t>BAND, n - left)
        for j in range(width):
            part = job.parts[left + j if job.n_parts > 1 else 0]
            part.data += top * part.row_step + (left + j) * part.column_step * (job.n_parts == 1)
            read(band + j * HEIGHT, part.data, part.kind, part.row_step, height)
        copy_matrix(
            Matrix(job.out + top * n + left, height, width, n, 1),
            Matrix(band, height, width, 1, HEIGHT),
        )
        left += BAND


cdef inline void read(
    real* out, const char* data, Py_ssize_t kind, Py_ssize_t step, Py_ssize_t n
) noexcept nogil:
    if kind == 0:
        convert(out, <const double*>data, step, n)
    elif kind == 1:
        convert(out, <const float*>data, step, n)
    elif kind == 2:
        convert(out, <const int64_t*>data, step, n)
    elif kind == 3:
        convert(out, <const int32_t*>data, step, n)
    elif kind == 4:
        convert(out, <const int16_t*>data, step, n)
    elif kind == 5:
        convert(out, <const int8_t*>data, step, n)
    elif kind == 6:
        convert(out, <const uint16_t*>data, step, n)
    else:
        convert(out, <const uint8_t*>data, step, n)


cdef inline void convert(real* out, const number* x, Py_ssize_t step, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if step == sizeof(number):
        for i in range(n):
            out[i] = <real>x[i]
    else:
        for i in range(n):
            out[i] = <real>(<const number*>(<const char*>x + i * step))[0]

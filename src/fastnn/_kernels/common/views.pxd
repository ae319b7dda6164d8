"""Matrices as parts of NumPy's arrays, and of each other."""

from fastnn._kernels.common.products cimport Matrix
from fastnn._kernels.primitives.vectors cimport real


cdef inline Matrix view(const real[:, :] array) noexcept:
    """Of an array in any layout, which is not empty."""
    cdef Py_ssize_t size = sizeof(real)
    return Matrix(
        <real*>&array[0, 0], array.shape[0], array.shape[1],
        array.strides[0] // size, array.strides[1] // size,
    )


cdef inline Matrix part(
    Matrix m, Py_ssize_t top, Py_ssize_t rows, Py_ssize_t left, Py_ssize_t columns
) noexcept nogil:
    """As much of that block as lies within m."""
    return Matrix(
        at(m, top, left), min(rows, m.rows - top), min(columns, m.columns - left),
        m.row_step, m.column_step,
    )


cdef inline real* at(Matrix m, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return m.data + row * m.row_step + column * m.column_step

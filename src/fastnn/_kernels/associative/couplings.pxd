"""Products with a Hopfield network's weights, which may be integers of any size."""

from libc.stdint cimport int8_t, int16_t, int32_t

from fastnn._kernels.common.products cimport Matrix, matrix, multiply_add
from fastnn._kernels.primitives.vectors cimport LANES, prefetch, real, specialized_void
from fastnn._kernels.team cimport Worker, interrupted

ctypedef fused entry:
    int8_t
    int16_t
    int32_t
    real

cdef enum:
    REALS = 0  # the kind of a table of reals; that of integers is their size
    PANEL_ROWS = 64
    PANEL_BYTES = PANEL_ROWS * 512


cdef struct Table:
    const void* data
    Py_ssize_t kind, row_step


cdef inline Table make_table(array) except *:
    """A view of a C-ordered matrix of reals or signed integers."""
    cdef const unsigned char[:, ::1] raw = array.view("uint8")
    return Table(&raw[0, 0], array.itemsize if array.dtype.kind == "i" else REALS, array.shape[1])


cdef inline specialized_void _mix(
    real* out, bint add, real factor, const entry* row, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = out[j] + factor * <real>row[j] if add else <real>row[j]


cdef inline specialized_void _mix_entries(
    real* out, bint add, real factor, const Table* table, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    if table.kind == 1:
        _mix(out, add, factor, <const int8_t*>table.data + start, n)
    elif table.kind == 2:
        _mix(out, add, factor, <const int16_t*>table.data + start, n)
    elif table.kind == 4:
        _mix(out, add, factor, <const int32_t*>table.data + start, n)
    else:
        _mix(out, add, factor, <const real*>table.data + start, n)


cdef inline void add_row(real* out, real factor, const Table* table, Py_ssize_t row) noexcept nogil:
    _mix_entries(out, True, factor, table, row * table.row_step, table.row_step)


cdef inline void prefetch_row(const Table* table, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t offset, size = table.kind if table.kind else sizeof(real)
    for offset in range(0, n * size, 64):
        prefetch(<const char*>table.data + start * size + offset)


cdef inline void add_table_product(
    Matrix out, Matrix a, const Table* b, Py_ssize_t first_column, real* panel, Worker* worker
) noexcept nogil:
    """out += a b[:, first_column:], through a buffer `panel` of PANEL_BYTES."""
    cdef Py_ssize_t k = 0, column, row, depth, width
    while k < a.columns:
        if k and interrupted(worker):
            return
        depth, column = min(<Py_ssize_t>PANEL_ROWS, a.columns - k), 0
        while column < out.columns:
            width = min(8 * LANES, out.columns - column)
            for row in range(depth):
                prefetch_row(b, (k + row) * b.row_step + first_column + column + width, width)
                _mix_entries(
                    panel + row * width, False, 1, b,
                    (k + row) * b.row_step + first_column + column, width,
                )
            multiply_add(
                Matrix(out.data + column, out.rows, width, out.row_step, 1),
                Matrix(a.data + k * a.column_step, a.rows, depth, a.row_step, a.column_step),
                matrix(panel, depth, width),
            )
            column += width
        k += depth

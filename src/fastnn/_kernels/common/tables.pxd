"""Tables of any type and layout, converted to reals a block at a time, while it is in the cache."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, copy_matrix
from fastnn._kernels.primitives.vectors cimport REAL_BITS, prefetch, real

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint16_t
    uint8_t

cdef enum:
    BAND = 16  # columns that are turned into rows together
    BAND_HEIGHT = 128
    REAL_BYTES = REAL_BITS // 8
    REAL_KIND = REAL_BITS == 32


cdef struct Column:
    const char* data
    Py_ssize_t kind, step  # in bytes
    Py_ssize_t run  # of the columns from this one on that lie side by side


cdef struct Table:
    const real* rows  # if the table is a C-ordered array of reals; otherwise `columns` is set
    const Column* columns
    Py_ssize_t n_rows, n_columns


cdef inline object describe(X, Table* table):
    """Of such an array, or a `conversion.Table`. Keep the result for as long as the description."""
    cdef Py_buffer view
    cdef Py_ssize_t j, kind
    table[0] = Table(NULL, NULL, X.shape[0], X.shape[1])
    if not hasattr(X, "parts"):
        table.rows = <real*>data_of(X)
        return None
    room = bytearray(table.n_columns * sizeof(Column))
    cdef Column* column = <Column*>data_of(room)
    table.columns = column
    for part in X.parts:
        kind = ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1", "b1").index(part.dtype.str[1:])
        PyObject_GetBuffer(part, &view, PyBUF_STRIDES)
        for j in range(view.shape[1]):
            column[j] = Column(
                <char*>view.buf + j * view.strides[1], kind, view.strides[0],
                view.shape[1] - j if view.strides[1] == view.itemsize else 1,
            )
        column += view.shape[1]
        PyBuffer_Release(&view)
    return room


cdef inline const real* read_rows(
    const Table* table, Py_ssize_t top, Py_ssize_t height, real* room
) noexcept nogil:
    """Where these rows are: in `room`, unless they need no conversion."""
    cdef real[BAND * BAND_HEIGHT] band
    cdef const Column* column
    cdef Py_ssize_t i, rows, width, left = 0, n = table.n_columns
    if table.rows:
        return table.rows + top * n
    while left < n:
        column, width, i = table.columns + left, 1, 0
        if column.run >= BAND // 2:
            width = column.run
            for i in range(height):
                _read(room + i * n + left, column, top + i, width, False)
        else:
            while width < min(<Py_ssize_t>BAND, n - left) and column[width].run < BAND // 2:
                width += 1
            while i < height:
                rows = min(<Py_ssize_t>BAND_HEIGHT, height - i)
                _read_columns(Matrix(&band[0], width, rows, BAND_HEIGHT, 1), column, top + i)
                copy_matrix(
                    Matrix(room + i * n + left, rows, width, n, 1),
                    Matrix(&band[0], rows, width, 1, BAND_HEIGHT),
                )
                i += rows
        left += width
    return room


cdef inline void read_columns(Matrix out, const Table* table, Py_ssize_t top) noexcept nogil:
    """Each row of `out` takes a piece of a column."""
    if table.rows:
        _turn(out, table.rows + top * table.n_columns, table.n_columns)
    else:
        _read_columns(out, table.columns, top)


cdef inline void _read_columns(Matrix out, const Column* column, Py_ssize_t top) noexcept nogil:
    cdef Py_ssize_t left = out.rows
    while left:
        out.rows = min(column.run, left) if column.kind == REAL_KIND else 1
        if out.rows > 1:
            _turn(out, <real*>(column.data + top * column.step), column.step // REAL_BYTES)
        else:
            _read(out.data, column, top, out.columns, True)
        out.data += out.rows * out.row_step
        column, left = column + out.rows, left - out.rows


cdef inline void _turn(Matrix out, const real* rows, Py_ssize_t step) noexcept nogil:
    copy_matrix(out, Matrix(<real*>rows, out.rows, out.columns, 1, step))
    if step == out.rows:
        fetch_next(rows, out.columns * step * REAL_BYTES)


cdef inline void fetch_next(const void* piece, Py_ssize_t n_bytes) noexcept nogil:
    """Have the piece after this one come from memory while this one is worked on."""
    cdef Py_ssize_t line
    for line in range(min(n_bytes, 8192) // 64):
        prefetch(<const char*>piece + n_bytes + 64 * line)


cdef inline void _read(
    real* out, const Column* column, Py_ssize_t row, Py_ssize_t n, bint down
) noexcept nogil:
    """n values, down the column or along its run."""
    cdef const char* data = column.data + row * column.step
    cdef Py_ssize_t i
    if column.kind == 0:
        _convert(out, <const double*>data, column.step, n, down)
    elif column.kind == 1:
        _convert(out, <const float*>data, column.step, n, down)
    elif column.kind == 2:
        _convert(out, <const int64_t*>data, column.step, n, down)
    elif column.kind == 3:
        _convert(out, <const int32_t*>data, column.step, n, down)
    elif column.kind == 4:
        _convert(out, <const int16_t*>data, column.step, n, down)
    elif column.kind == 5:
        _convert(out, <const int8_t*>data, column.step, n, down)
    elif column.kind == 6:
        _convert(out, <const uint16_t*>data, column.step, n, down)
    else:
        _convert(out, <const uint8_t*>data, column.step, n, down)
        for i in range(n if column.kind == 8 else 0):
            out[i] = out[i] != 0  # any byte but 0 is true; Pillow's is 255


cdef inline void _convert(
    real* out, const number* x, Py_ssize_t step, Py_ssize_t n, bint down
) noexcept nogil:
    cdef Py_ssize_t i
    if down and step != sizeof(number):
        for i in range(n):
            out[i] = <real>(<const number*>(<const char*>x + i * step))[0]
        return
    if down:
        fetch_next(x, n * sizeof(number))
    for i in range(n):
        out[i] = <real>x[i]

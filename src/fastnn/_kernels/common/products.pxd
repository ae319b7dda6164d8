"""Matrix products for operands that fit in cache.

Each entry is summed in one fixed order, so a row's result does not depend on the rows beside it.
"""

from fastnn._kernels.common.transposition cimport transpose
from fastnn._kernels.primitives.vectors cimport (
    LANES, VECTOR_BYTES, ceil_div, copy_vector, fused, load, load_first, load_upto, real,
    specialized_void, splat, store, store_first, store_upto, vec, vsum,
)

cdef extern from "lanes.h" nogil:
    vec sum_each(vec* vectors)  # of LANES vectors, which it overwrites


cdef struct Matrix:
    real* data
    Py_ssize_t rows, columns, row_step, column_step


cdef inline Matrix matrix(const real* data, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return Matrix(<real*>data, rows, columns, columns, 1)


cdef inline Matrix transposed(Matrix m) noexcept nogil:
    return Matrix(m.data, m.columns, m.rows, m.column_step, m.row_step)


cdef inline void copy_matrix(Matrix out, Matrix source) noexcept nogil:
    """out = source, in any layouts; bands of rows keep a transposition within the cache."""
    cdef Py_ssize_t band, i, j
    if out.columns == out.row_step == source.row_step == 1:
        copy_vector(out.data, source.data, out.rows)
        return
    if out.column_step == source.row_step == 1 and transpose(
        out.data, out.row_step, source.data, source.column_step, out.columns, out.rows
    ):
        return
    for band in range(0, out.rows, 8):
        for j in range(out.columns):
            for i in range(band, min(band + 8, out.rows)):
                out.data[i * out.row_step + j * out.column_step] = (
                    source.data[i * source.row_step + j * source.column_step]
                )


cdef struct Product:
    # out = start + a b, where the rows of out, start and b are contiguous
    Matrix out, a, b
    const real* start
    Py_ssize_t start_step


cdef inline vec _load_part(const real* p, bint partial, int lanes) noexcept nogil:
    return load_first(p, lanes) if partial else load(p)


cdef inline specialized_void _tile(
    const Product* p, Py_ssize_t row, Py_ssize_t column, int height, int width, bint ragged
) noexcept nogil:
    """`height` rows by `width` vectors of the product, held in registers."""
    cdef vec[8][4] sums
    cdef vec[4] b_row
    cdef vec factor
    cdef int i, j, lanes = min(p.out.columns - column - (width - 1) * LANES, <Py_ssize_t>LANES)
    cdef Py_ssize_t _k, a_step = p.a.row_step, out_step = p.out.row_step
    cdef const real* a = p.a.data + row * a_step
    cdef const real* b = p.b.data + column
    cdef real* out = p.out.data + row * out_step + column

    for i in range(height):
        for j in range(width):
            sums[i][j] = splat(0)
    if p.start:
        for i in range(height):
            for j in range(width):
                sums[i][j] = _load_part(
                    p.start + (row + i) * p.start_step + column + j * LANES,
                    ragged and j == width - 1, lanes,
                )
    for _k in range(p.a.columns):
        for j in range(width):
            b_row[j] = _load_part(b + j * LANES, ragged and j == width - 1, lanes)
        for i in range(height):
            factor = splat(a[i * a_step])
            for j in range(width):
                sums[i][j] += factor * b_row[j]
        a += p.a.column_step
        b += p.b.row_step
    for i in range(height):
        for j in range(width):
            if ragged and j == width - 1:
                store_first(out + i * out_step + j * LANES, sums[i][j], lanes)
            else:
                store(out + i * out_step + j * LANES, sums[i][j])


cdef inline specialized_void _panel(
    const Product* p, Py_ssize_t column, int height, int width, bint ragged
) noexcept nogil:
    """All rows of `width` vectors of the product."""
    cdef Py_ssize_t row = 0
    while row + height <= p.out.rows:
        _tile(p, row, column, height, width, ragged)
        row += height
    if row + 4 <= p.out.rows:
        _tile(p, row, column, 4, width, ragged)
        row += 4
    if row + 2 <= p.out.rows:
        _tile(p, row, column, 2, width, ragged)
        row += 2
    if row < p.out.rows:
        _tile(p, row, column, 1, width, ragged)


cdef inline void _product(const Product* p) noexcept nogil:
    # AVX-512 has registers for 6 x 4 sums, the others for 6 x 2.
    cdef int widest = 4 if VECTOR_BYTES == 64 else 2
    cdef Py_ssize_t column = 0, vectors
    while column + widest * LANES <= p.out.columns:
        _panel(p, column, 6, widest, False)
        column += widest * LANES
    vectors = ceil_div(p.out.columns - column, LANES)
    if vectors == 1:
        _panel(p, column, 8, 1, True)
    elif vectors == 2:
        _panel(p, column, 8 if widest == 4 else 6, 2, True)
    elif widest == 4 and vectors == 3:
        _panel(p, column, 8, 3, True)
    elif widest == 4 and vectors == 4:
        _panel(p, column, 6, 4, True)


cdef inline void multiply(Matrix out, Matrix a, Matrix b, const real* bias) noexcept nogil:
    """out = a b, plus `bias` on every row unless it is NULL. Only `a` may be transposed."""
    cdef Product p = Product(out, a, b, bias, 0)
    if out.columns == out.row_step == b.row_step == a.column_step == 1:
        dot_rows(out.data, a, b.data, bias[0] if bias else 0)
    else:
        _product(&p)


cdef inline void multiply_add(Matrix out, Matrix a, Matrix b) noexcept nogil:
    """out += a b. Only `a` may be transposed."""
    cdef Product p = Product(out, a, b, out.data, out.row_step)
    if out.columns == out.row_step == b.row_step == a.row_step == 1 and a.column_step > 1:
        add_weighted_rows(out.data, b.data, transposed(a))
    else:
        _product(&p)


cdef inline void dot_rows(real* out, Matrix a, const real* x, real bias) noexcept nogil:
    """out = a x + bias, where the rows of `a` are contiguous."""
    cdef vec[16] sums
    cdef vec part, entries
    cdef Py_ssize_t k, row = 0
    cdef int i, lanes, height
    while row < a.rows:
        height = min(a.rows - row, <Py_ssize_t>LANES)
        for i in range(LANES):
            sums[i] = splat(0)
        k = 0
        while k < a.columns:
            lanes = min(a.columns - k, <Py_ssize_t>LANES)
            part = load_upto(x + k, lanes)
            for i in range(LANES):
                if i < height:
                    entries = load_upto(a.data + (row + i) * a.row_step + k, lanes)
                    sums[i] = fused(part, entries, sums[i])
            k += LANES
        store_upto(out + row, sum_each(sums) + splat(bias), height)
        row += LANES


cdef inline specialized_void _add_rows(
    real* out, const real* factors, Matrix b, bint weighted
) noexcept nogil:
    # Four sums, because each addition has to wait for the one before.
    cdef vec[4] sums
    cdef Py_ssize_t k, left, j = 0
    cdef int i
    while j < b.columns:
        left, k = b.columns - j, 0
        sums[0] = load_upto(out + j, left)
        sums[1] = sums[2] = sums[3] = splat(0)
        while k < b.rows:
            for i in range(4):
                if k + i < b.rows:
                    sums[i] += splat(factors[k + i] if weighted else 1) * load_upto(
                        b.data + (k + i) * b.row_step + j, left
                    )
            k += 4
        store_upto(out + j, (sums[0] + sums[1]) + (sums[2] + sums[3]), left)
        j += LANES


cdef inline void add_weighted_rows(real* out, const real* factors, Matrix b) noexcept nogil:
    """out += factors' b"""
    _add_rows(out, factors, b, True)


cdef inline void add_rows(real* out, Matrix b) noexcept nogil:
    """out += the sum of the rows of b"""
    cdef vec total = splat(0)
    cdef Py_ssize_t k = 0
    if b.columns == b.row_step == 1:
        while k < b.rows:
            total += load_upto(b.data + k, b.rows - k)
            k += LANES
        out[0] += vsum(total)
    else:
        _add_rows(out, NULL, b, False)

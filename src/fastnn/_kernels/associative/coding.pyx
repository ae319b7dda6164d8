"""Between binary tables of any type of up to 8 bytes, and rows of +1 and -1.

Values are compared and written as the unsigned integers that have their bits.
"""

import numpy as np

from libc.stdint cimport int8_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.primitives.vectors cimport ceil_div
from fastnn._kernels.team cimport Team, Worker

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    CHUNK = 32768  # values
    BAND = 64  # the fewest rows that are gathered at once from a table in another order

cdef enum:
    ZERO = 1
    MINUS_ONE = 2
    OTHER = 4


cdef struct Recoding:
    char* values
    int8_t* signs
    const char* codes  # 1 and the value for off; or 1, -1, 0 and -0.0
    uint8_t* found  # in each chunk
    Py_ssize_t itemsize, size, chunk_size
    Py_ssize_t n_columns, row_step, column_step  # n_columns is 0 for C order


def encode(X, Team team not None):
    """The signs, -1 for 0 or -1; and whether X holds any 0, any -1, and anything else but 1."""
    codes = np.array([1, -1 if X.dtype.kind in "if" else 0, 0, -0.0], X.dtype)
    cdef const uint8_t[:, :, :] values = X[..., None].view(np.uint8)
    signs = np.empty(X.shape, np.int8)
    cdef Recoding job = Recoding(
        <char*>&values[0, 0, 0], <int8_t*>data_of(signs), <char*>data_of(codes), NULL, X.itemsize,
        X.size, CHUNK, 0, values.strides[0], values.strides[1],
    )
    if not X.flags.c_contiguous:
        job.n_columns = values.shape[1]
        job.chunk_size = job.n_columns * max(<Py_ssize_t>BAND, CHUNK // job.n_columns)
    cdef uint8_t[::1] found = np.empty(ceil_div(job.size, job.chunk_size), np.uint8)
    cdef uint8_t kinds = 0
    cdef Py_ssize_t chunk
    cdef double cost = (20.0 if job.n_columns else job.itemsize) * job.size
    job.found = &found[0]
    with nogil:
        team.run(
            encode_chunk, &job, found.shape[0], cost,
            job.itemsize * min(job.size, job.chunk_size) if job.n_columns else 0,
        )
        for chunk in range(found.shape[0]):
            kinds |= found[chunk]
    return signs, kinds & ZERO > 0, kinds & MINUS_ONE > 0, kinds & OTHER > 0


cdef void encode_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Recoding* job = <Recoding*>argument
    if job.itemsize == 1:
        encode_words(job[0], chunk, <uint8_t*>worker.scratch)
    elif job.itemsize == 2:
        encode_words(job[0], chunk, <uint16_t*>worker.scratch)
    elif job.itemsize == 4:
        encode_words(job[0], chunk, <uint32_t*>worker.scratch)
    else:
        encode_words(job[0], chunk, <uint64_t*>worker.scratch)


cdef inline void encode_words(Recoding job, Py_ssize_t chunk, word* gathered) noexcept nogil:
    cdef Py_ssize_t i, j, start = chunk * job.chunk_size, n = min(job.chunk_size, job.size - start)
    cdef const word* values = <word*>job.values + start
    cdef const char* column
    if job.n_columns:
        for j in range(job.n_columns):
            column = job.values + start // job.n_columns * job.row_step + j * job.column_step
            for i in range(n // job.n_columns):
                gathered[i * job.n_columns + j] = (<word*>(column + i * job.row_step))[0]
        values = gathered

    cdef const word* codes = <word*>job.codes
    cdef word one = codes[0], minus_one = codes[1], zero_sign = codes[3]
    cdef int8_t* signs = job.signs + start
    cdef uint8_t is_zero, is_minus_one, zeros = 0, minus_ones = 0, others = 0
    for i in range(n):
        is_zero, is_minus_one = values[i] | zero_sign == zero_sign, values[i] == minus_one
        signs[i] = 1 - 2 * (is_zero | is_minus_one)
        zeros |= is_zero
        minus_ones |= is_minus_one & ~is_zero
        others |= (values[i] != one) & ~(is_zero | is_minus_one)
    job.found[chunk] = zeros * ZERO | minus_ones * MINUS_ONE | others * OTHER


def decode(signs, dtype, int off, Team team not None):
    """1 for +1 and `off` for -1, for signs in C order."""
    codes, values = np.array([1, off], dtype), np.empty(signs.shape, dtype)
    cdef Recoding job = Recoding(
        <char*>data_of(values), <int8_t*>data_of(signs), <char*>data_of(codes), NULL,
        codes.itemsize, signs.size, CHUNK, 0, 0, 0,
    )
    with nogil:
        team.run(decode_chunk, &job, ceil_div(job.size, CHUNK), 2.0 * job.itemsize * job.size, 0)
    return values


cdef void decode_chunk(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Recoding* job = <Recoding*>argument
    if job.itemsize == 1:
        decode_words(job[0], chunk, <uint8_t*>job.values)
    elif job.itemsize == 2:
        decode_words(job[0], chunk, <uint16_t*>job.values)
    elif job.itemsize == 4:
        decode_words(job[0], chunk, <uint32_t*>job.values)
    else:
        decode_words(job[0], chunk, <uint64_t*>job.values)


cdef inline void decode_words(Recoding job, Py_ssize_t chunk, word* values) noexcept nogil:
    cdef word on = (<word*>job.codes)[0], off = (<word*>job.codes)[1]
    cdef const int8_t* signs = job.signs
    cdef Py_ssize_t i
    for i in range(chunk * CHUNK, min((chunk + 1) * CHUNK, job.size)):
        values[i] = off if signs[i] < 0 else on

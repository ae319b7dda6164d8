"""Between binary tables of any type of up to 8 bytes, and rows of +1 and -1.

Values are compared and written as the unsigned integers that have their bits.
"""

import numpy as np

from libc.stdint cimport int8_t, uint8_t, uint16_t, uint32_t, uint64_t

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.primitives.vectors cimport ceil_div, prefetch
from fastnn._kernels.team cimport Team, Worker

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    CHUNK = 32768  # values
    PIECE = 256
    BAND = 64  # the fewest rows that are gathered at once from a table in another order


cdef struct Recoding:
    char* values
    int8_t* signs
    const char* codes  # the values for on and off
    char* found  # for each chunk, the bits that any and that all of the values but 1 have
    Py_ssize_t itemsize, size, chunk_size
    Py_ssize_t n_columns, row_step, column_step  # n_columns is 0 for C order


def encode(X, Team team not None):
    """The signs, +1 for 1 and else -1; and whether all the others are 0, and whether all are -1."""
    codes = np.array([1, -1, -0.0] if X.dtype.kind in "if" else [1, 1, 0], X.dtype)
    cdef const uint8_t[:, :, :] values = X[..., None].view(np.uint8)
    signs = np.empty(X.shape, np.int8)
    cdef Recoding job = Recoding(
        <char*>&values[0, 0, 0], <int8_t*>data_of(signs), <char*>data_of(codes), NULL, X.itemsize,
        X.size, CHUNK, 0, values.strides[0], values.strides[1],
    )
    if not X.flags.c_contiguous:
        job.n_columns = values.shape[1]
        job.chunk_size = job.n_columns * max(<Py_ssize_t>BAND, CHUNK // job.n_columns)
    cdef Py_ssize_t n_chunks = ceil_div(job.size, job.chunk_size)
    cdef double cost = (20.0 if job.n_columns else job.itemsize) * job.size
    found = np.empty((n_chunks, 2), f"u{job.itemsize}")
    job.found = <char*>data_of(found)
    with nogil:
        team.run(
            encode_chunk, &job, n_chunks, cost,
            job.itemsize * min(job.size, job.chunk_size) if job.n_columns else 0,
        )
    _, minus_one, zero_sign = codes.view(found.dtype).tolist()
    some, every = 0, -1
    for in_some, in_every in found.tolist():
        some, every = some | in_some, every & in_every
    return signs, not some & ~zero_sign, not (some & ~minus_one or minus_one & ~every)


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

    cdef word one = (<word*>job.codes)[0], some = 0, every = ~some
    cdef int8_t* signs = job.signs + start
    for j in range(ceil_div(n, PIECE)):
        for i in range(PIECE * sizeof(word) // 64):
            prefetch(<const char*>(values + j * PIECE) + 4096 + 64 * i)
        for i in range(j * PIECE, min((j + 1) * PIECE, n)):
            signs[i] = 1 if values[i] == one else -1
            some |= 0 if values[i] == one else values[i]
            every &= <word>-1 if values[i] == one else values[i]
    (<word*>job.found)[2 * chunk], (<word*>job.found)[2 * chunk + 1] = some, every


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

"""The fields of many states of a Hopfield network, a block of states at a time."""

from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memset

from fastnn._kernels.associative.couplings cimport (
    PANEL_BYTES, REALS, Table, add_table_product, make_table,
)
from fastnn._kernels.associative.signs cimport bit_of, pack, pack_rows, pack_strip, sign_products
from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, matrix, multiply_add, transposed
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, padded, real
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    STRIP = 64  # neurons


cdef struct Network:
    # The fields are s F'F + shift s + bias. Without a factor F, the couplings stand for F'F.
    Table couplings, factor
    const real* diagonal
    const real* shift
    const real* bias
    Py_ssize_t n, rank
    bint factored


cdef inline Network make_network(network) except *:
    couplings, diagonal, bias, factor, shift = network
    rows = couplings if factor is None else factor
    return Network(
        make_table(couplings), make_table(rows), <real*>data_of(diagonal), <real*>data_of(shift),
        <real*>data_of(bias), len(couplings), len(rows), factor is not None,
    )


cdef struct Block:
    Py_ssize_t first, rows
    Matrix overlaps  # s F', or the states as reals if there is no factor
    Matrix fields  # its rows have a vector to spare
    void* spare  # 8 bytes a neuron


cdef struct Batch:
    Network network
    const uint64_t* packed  # the factor, if it holds signs
    const int8_t* states
    Py_ssize_t n_states, block
    void (*visit)(const Batch*, Block*, Worker*) noexcept nogil
    void* task


cdef inline int visit_states(
    network, const int8_t[:, ::1] states, void (*visit)(
        const Batch*, Block*, Worker*
    ) noexcept nogil, void* task, double flips, Team team,
) except -1:
    """Call `visit` on each block, once its overlaps have been found."""
    cdef Batch batch = Batch(
        make_network(network), NULL, &states[0, 0], states.shape[0], 0, visit, task
    )
    cdef Py_ssize_t n = batch.network.n, rank = batch.network.rank
    packed = None
    if batch.network.factored and batch.network.factor.kind != REALS:
        packed = pack(network[3])
    batch.packed = <uint64_t*>data_of(packed)
    # Each block reads the whole factor, so a large one takes more states. The count is kept even.
    cdef Py_ssize_t most = 30 if batch.packed and n > 256 else 64 if batch.network.factored else 120
    most = max(most, 64 * (64 // n))
    batch.block = ceil_div(batch.n_states, 2 * ceil_div(batch.n_states, 2 * most))
    if batch.network.factored and not batch.packed:  # then the vectors run across the states
        batch.block = padded(batch.block)
    with nogil:
        team.run(
            visit_block, &batch, ceil_div(batch.n_states, batch.block),
            batch.n_states * (rank + 4 * flips + 50) * (n + 10),
            PANEL_BYTES + 3 * batch.block * row_step(n) * sizeof(real) + 8 * padded_bytes(n),
        )
    return 0


cdef inline Py_ssize_t padded_bytes(Py_ssize_t n) noexcept nogil:
    return 64 * ceil_div(n, 64)


cdef inline Py_ssize_t row_step(Py_ssize_t n) noexcept nogil:
    return padded_bytes(n) + LANES  # a power of two would collide in the cache


cdef inline void visit_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Batch* batch = <Batch*>argument
    cdef Py_ssize_t row, i, strip, left, width
    cdef Py_ssize_t n = batch.network.n, k = batch.network.rank, step = row_step(n)
    cdef Py_ssize_t first = chunk * batch.block, rows = min(batch.block, batch.n_states - first)
    cdef const int8_t* states = batch.states + first * n
    cdef real* fields = <real*>(<char*>worker.scratch + PANEL_BYTES)
    cdef real* overlaps = fields + rows * step
    cdef real* columns = overlaps + rows * step
    cdef Block block = Block(
        first, rows, matrix(overlaps, rows, k), Matrix(fields, rows, n, step, 1),
        columns + rows * step,
    )
    cdef uint64_t* words = <uint64_t*>fields
    if batch.packed:
        pack_rows(words, states, rows, n)
        sign_products(block.overlaps, words, batch.packed, n)
    elif batch.network.factored:
        block.overlaps = transposed(matrix(overlaps, k, rows))
        memset(overlaps, 0, k * rows * sizeof(real))
        for strip in range(ceil_div(n, STRIP)):
            left, width = strip * STRIP, min(<Py_ssize_t>STRIP, n - strip * STRIP)
            pack_strip(words, 1, states + left, n, rows, width)
            for i in range(width):
                for row in range(rows):
                    columns[i * rows + row] = -1 if words[row] & bit_of(i) else 1
            multiply_add(
                matrix(overlaps, k, rows),
                Matrix(<real*>batch.network.factor.data + left, k, width, n, 1),
                matrix(columns, width, rows),
            )
    else:
        for i in range(rows * n):
            overlaps[i] = states[i]
    batch.visit(batch, &block, worker)


cdef inline void find_fields(const Batch* batch, Block* block, Worker* worker) noexcept nogil:
    cdef Network network = batch.network
    cdef Py_ssize_t row, i, n = network.n
    cdef Matrix fields = block.fields
    cdef const int8_t* states = batch.states + block.first * n
    for row in range(fields.rows):
        for i in range(fields.columns):
            fields.data[row * fields.row_step + i] = (
                network.shift[i] * states[row * n + i] + network.bias[i]
            )
    add_table_product(fields, block.overlaps, &network.factor, 0, <real*>worker.scratch, worker)

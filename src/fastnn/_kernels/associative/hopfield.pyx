"""The dynamics of a Hopfield network.

A network is (couplings, diagonal, patterns): a symmetric matrix with zeros on its diagonal, the
self-couplings, and either the patterns of which the matrix is the Hebbian sum, or None. States are
rows of +1 and -1. The fields of a state are computed once, and then corrected at every flip. Those
of integer couplings are whole numbers, and exact if the precision holds patterns x neurons.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport INT16_MAX, int8_t, int16_t, int32_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.associative.dynamics cimport OVERFLOWED, Run, halve, is_stable, settle
from fastnn._kernels.associative.signs cimport (
    add_combinations, count_words, pack_signs, sign_products,
)
from fastnn._kernels.common.panels cimport PANEL_BYTES, Table, add_table_product, make_table
from fastnn._kernels.common.products cimport Matrix, matrix
from fastnn._kernels.primitives.vectors cimport LANES, ceil_div, real, real_dtype
from fastnn._kernels.team cimport Team, Worker, chunk_start

cdef enum:
    BLOCK = 30  # states in one product of fields; four times as many if it reads all couplings


cdef struct Batch:
    Table couplings
    Table basis  # the fields are weights x basis: overlaps x patterns, or states x couplings
    const real* diagonal
    const uint64_t* packed  # the patterns, or NULL
    const int8_t* states
    Py_ssize_t n_neurons, n_weights, n_states, n_chunks
    void (*visit)(Batch*, Py_ssize_t, real*, void*, Worker*) noexcept nogil
    void* task


cdef int visit_states(
    network, const int8_t[:, ::1] states, void (*visit)(
        Batch*, Py_ssize_t, real*, void*, Worker*
    ) noexcept nogil, void* task, double flips, Team team,
) except -1:
    """Call visit(row, fields, spare) for each state, with 8 spare bytes a neuron."""
    couplings, diagonal_array, patterns = network
    cdef const real[::1] diagonal = diagonal_array
    cdef const uint64_t[:, ::1] packed
    cdef Py_ssize_t n_states = states.shape[0], n = states.shape[1]
    cdef Table table = make_table(couplings)
    cdef Batch batch = Batch(
        table, table, &diagonal[0], NULL, &states[0, 0], n, n, n_states, 0, visit, task
    )
    if patterns is not None and len(patterns) < n:
        packed = pack(patterns)
        batch.basis, batch.packed = make_table(patterns), &packed[0, 0]
        batch.n_weights = packed.shape[0]
    cdef Py_ssize_t block = BLOCK if batch.packed else 4 * BLOCK
    batch.n_chunks = min(n_states, 2 * ceil_div(n_states, 2 * block))
    cdef Py_ssize_t n_reals = ceil_div(n_states, batch.n_chunks) * (padded_bytes(n) + LANES) * 2
    with nogil:
        team.run(
            visit_block, &batch, batch.n_chunks, n_states * (batch.n_weights + 4 * flips + 50) * n,
            PANEL_BYTES + n_reals * sizeof(real) + 8 * padded_bytes(n),
        )
    return 0


cdef inline Py_ssize_t padded_bytes(Py_ssize_t n) noexcept nogil:
    return 64 * ceil_div(n, 64)


cdef pack(const int8_t[:, ::1] signs):
    packed = np.empty((signs.shape[0], count_words(signs.shape[1])), np.uint64)
    cdef uint64_t[:, ::1] words = packed
    cdef Py_ssize_t q
    with nogil:
        for q in range(signs.shape[0]):
            pack_signs(&words[q, 0], &signs[q, 0], signs.shape[1])
    return packed


cdef void visit_block(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Batch* batch = <Batch*>argument
    cdef Py_ssize_t row, i, n = batch.n_neurons, k = batch.n_weights
    cdef Py_ssize_t first = chunk_start(chunk, batch.n_chunks, batch.n_states)
    cdef Py_ssize_t rows = chunk_start(chunk + 1, batch.n_chunks, batch.n_states) - first
    cdef Py_ssize_t step = padded_bytes(n) + LANES  # a power of two would collide in the cache
    cdef real* fields = <real*>(<char*>worker.scratch + PANEL_BYTES)
    cdef real* weights = fields + rows * step
    cdef void* spare = weights + rows * step
    cdef real counted = k if batch.packed else 0  # the diagonal of P'P
    cdef const real* diagonal = batch.diagonal
    cdef const int8_t* state
    cdef bint short_overlaps = batch.packed and n <= INT16_MAX
    cdef int16_t* shorts = <int16_t*>weights
    cdef real* overlaps
    for row in range(rows):
        state = batch.states + (first + row) * n
        if batch.packed:
            overlaps = fields + row * step if short_overlaps else weights + row * k
            pack_signs(<uint64_t*>spare, state, n)
            sign_products(overlaps, <uint64_t*>spare, batch.packed, k, n)
            if short_overlaps:
                for i in range(k):
                    shorts[i] = <int16_t>overlaps[i]
                shorts[k] = 0
                shorts += k + k % 2
        else:
            for i in range(n):
                weights[row * k + i] = state[i]
        for i in range(n):
            fields[row * step + i] = (diagonal[i] - counted) * state[i]
    cdef Matrix out = Matrix(fields, rows, n, step, 1)
    if short_overlaps:
        add_combinations(
            out, <int16_t*>weights, <const int8_t*>batch.basis.data, k, <int32_t*>worker.scratch,
            worker,
        )
    else:
        add_table_product(
            out, matrix(weights, rows, k), &batch.basis, 0, <real*>worker.scratch, worker
        )
    for row in range(rows):
        batch.visit(batch, first + row, fields + row * step, spare, worker)


def assess(network, const int8_t[:, ::1] states, Team team not None):
    """For each state s with the fields h: -s'h/2, the least s_i h_i, and whether it is stable."""
    measures = np.empty((states.shape[0], 3))
    cdef double[:, ::1] out = measures
    visit_states(network, states, assess_state, &out[0, 0], 0, team)
    return measures[:, 0], measures[:, 1], measures[:, 2] == 1


cdef void assess_state(
    Batch* batch, Py_ssize_t row, real* fields, void* spare, Worker* worker
) noexcept nogil:
    cdef Py_ssize_t start, i, n = batch.n_neurons
    cdef const int8_t* state = batch.states + row * n
    cdef double* out = <double*>batch.task + 3 * row
    cdef double[64] sums
    cdef real[64] least
    cdef real support
    for i in range(64):
        sums[i], least[i] = 0, INFINITY
    for start in range(0, n, 64):
        for i in range(min(64, n - start)):
            support = state[start + i] * fields[start + i]
            sums[i] += support
            least[i] = min(least[i], support)
    for i in range(1, min(64, n)):
        sums[0] += sums[i]
        least[0] = min(least[0], least[i])
    out[0], out[1], out[2] = -sums[0] / 2, least[0], is_stable(state, fields, n)


cdef struct Recall:
    int8_t* states
    const int32_t* order
    const uint64_t* seeds
    int8_t* path
    Py_ssize_t* outcomes
    Py_ssize_t max_sweeps
    double temperature
    bint reshuffle


def recall(
    network,
    int8_t[:, ::1] states,
    const int32_t[::1] order,
    bint reshuffle,
    double temperature,
    const uint64_t[::1] seeds,
    Py_ssize_t max_sweeps,
    int8_t[:, :, ::1] path,
    Team team not None,
):
    """Update each state until it settles; returns the sweeps made, and how each ended.

    Neurons are updated in `order`, which `reshuffle` permutes before each sweep, or all at once if
    it is None. One becomes +1 with the chance 1/(1 + exp(-2 h/temperature)), or at zero temperature
    if h >= 0. Each state draws from its own seed. path[row, t], unless None, gets the state after
    t sweeps.
    """
    outcomes = np.empty((states.shape[0], 2), np.intp)
    cdef Py_ssize_t[:, ::1] out = outcomes
    cdef Recall job = Recall(
        &states[0, 0], NULL, &seeds[0], NULL, &out[0, 0], max_sweeps, temperature, reshuffle
    )
    if order is not None:
        job.order = &order[0]
    if path is not None:
        job.path = &path[0, 0, 0]
    cdef double flips = 0.1 * states.shape[1] * (max_sweeps if temperature else 1)
    visit_states(network, states, recall_state, &job, flips, team)
    return outcomes[:, 0], outcomes[:, 1]


cdef void recall_state(
    Batch* batch, Py_ssize_t row, real* fields, void* spare, Worker* worker
) noexcept nogil:
    cdef Recall job = (<Recall*>batch.task)[0]
    cdef Py_ssize_t n = batch.n_neurons, room = padded_bytes(n)
    cdef int16_t* halves = <int16_t*>spare
    cdef int8_t* probe = <int8_t*>spare + 7 * room
    cdef Run start = Run(
        batch.couplings, batch.diagonal, job.order, NULL, <int8_t*>spare + 6 * room,
        job.states + row * n, NULL, job.seeds[row], job.temperature, n,
        job.max_sweeps, 0, max(128, batch.n_weights), 0,
    )
    if job.order and job.reshuffle:
        start.shuffled = <int32_t*>(halves + room)
    if job.path:
        start.path = job.path + row * (job.max_sweeps + 1) * n

    cdef Run run = start
    cdef int ending = OVERFLOWED
    memcpy(probe, run.state, n)
    cdef bint small = batch.packed and run.couplings.kind == 1
    if small and not job.temperature and halve(halves, fields, n):
        ending = settle(&run, halves, worker)
    if ending == OVERFLOWED:
        run = start
        memcpy(run.state, probe, n)
        ending = settle(&run, fields, worker)
    job.outcomes[2 * row], job.outcomes[2 * row + 1] = run.sweeps, ending


cdef struct Overlaps:
    const uint64_t* states
    const uint64_t* patterns
    real* out
    Py_ssize_t n_states, n_patterns, n_neurons, n_chunks


def dot_products(states, patterns, Team team not None):
    """S P'"""
    cdef const uint64_t[:, ::1] left = pack(states), right = pack(patterns)
    products = np.empty((left.shape[0], right.shape[0]), real_dtype())
    cdef real[:, ::1] out = products
    cdef double cost = (8.0 * left.shape[1] + 16) * products.size
    cdef Overlaps job = Overlaps(
        &left[0, 0], &right[0, 0], &out[0, 0], left.shape[0], right.shape[0], states.shape[1],
        min(left.shape[0], 1 + <Py_ssize_t>(cost / 1e6)),
    )
    with nogil:
        team.run(multiply_states, &job, job.n_chunks, cost, 0)
    return products


cdef void multiply_states(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Overlaps job = (<Overlaps*>argument)[0]
    cdef Py_ssize_t row
    for row in range(
        chunk_start(chunk, job.n_chunks, job.n_states),
        chunk_start(chunk + 1, job.n_chunks, job.n_states),
    ):
        sign_products(
            job.out + row * job.n_patterns, job.states + row * count_words(job.n_neurons),
            job.patterns, job.n_patterns, job.n_neurons,
        )

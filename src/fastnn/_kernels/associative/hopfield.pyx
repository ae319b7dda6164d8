"""The dynamics of a Hopfield network, whose states are rows of +1 and -1.

A network is (couplings, diagonal, bias, factor, shift). The couplings are symmetric, with zeros in
place of the diagonal. The weights are also factor' factor + diag(shift), where the factor holds
signs or reals; if it is None, the shift is the diagonal. The fields of integer couplings are whole
numbers, and exact if the precision holds patterns x neurons.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, uint64_t
from libc.string cimport memcpy

from fastnn._kernels.associative.dynamics cimport OVERFLOWED, Recall, Run, halve, is_stable, settle
from fastnn._kernels.associative.fields cimport (
    Batch, Block, Network, find_fields, make_network, padded_bytes, visit_states,
)
from fastnn._kernels.associative.lockstep cimport lockstep_pays, settle_together, tiles_size
from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix
from fastnn._kernels.primitives.integers cimport vleast
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, load, real, real_dtype, splat, store, vec, vmin,
)
from fastnn._kernels.team cimport Team, Worker


def energies(network, states, Team team not None):
    """-s'Ws/2, for a network whose bias is zero."""
    result = np.empty(len(states))
    cdef Energies job = Energies(<double*>data_of(result), network[4].sum(dtype=float))
    visit_states(network, states, find_energies, &job, 0, team)
    return result


cdef struct Energies:
    double* out
    double trace  # of the shift


cdef void find_energies(const Batch* batch, Block* block, Worker* worker) noexcept nogil:
    cdef Energies* job = <Energies*>batch.task
    cdef Matrix left = block.overlaps, right = block.overlaps
    cdef Py_ssize_t row
    if not batch.network.factored:
        find_fields(batch, block, worker)
        right = block.fields
    for row in range(block.rows):
        job.out[block.first + row] = -0.5 * (job.trace * batch.network.factored + precise_dot(
            left.data + row * left.row_step, right.data + row * right.row_step, left.column_step,
            left.columns,
        ))


cdef inline double precise_dot(
    const real* a, const real* b, Py_ssize_t step, Py_ssize_t n
) noexcept nogil:
    cdef double[8] sums
    cdef double total = 0
    cdef Py_ssize_t start, i, n_whole = n - n % 8 if step == 1 else 0
    if n_whole:
        for i in range(8):
            sums[i] = 0
        for start in range(0, n_whole, 8):
            for i in range(8):
                sums[i] += <double>a[start + i] * b[start + i]
        for i in range(8):
            total += sums[i]
    for i in range(n_whole, n):
        total += <double>a[i * step] * b[i * step]
    return total


def margins(network, states, Py_ssize_t n_checked, Team team not None):
    """For each state s with the fields h: the least s_i h_i, and whether no neuron would flip.

    Only the first `n_checked` neurons count.
    """
    least, stable = np.empty(len(states)), np.empty(len(states), bool)
    cdef Margins job = Margins(<double*>data_of(least), <int8_t*>data_of(stable), n_checked)
    visit_states(network, states, find_margins, &job, 0, team)
    return least, stable


cdef struct Margins:
    double* least
    int8_t* stable
    Py_ssize_t n_checked


cdef void find_margins(const Batch* batch, Block* block, Worker* worker) noexcept nogil:
    cdef Margins job = (<Margins*>batch.task)[0]
    cdef Py_ssize_t row, i, n = min(job.n_checked, batch.network.n)
    cdef const int8_t* state
    cdef real* fields = block.fields.data
    cdef vec least
    block.fields.columns = n
    find_fields(batch, block, worker)
    for row in range(block.first, block.first + block.rows):
        state, least = batch.states + row * batch.network.n, splat(INFINITY)
        job.stable[row] = is_stable(state, fields, n)
        for i in range(n):
            fields[i] *= state[i]
        store(fields + n, least)
        for i in range(ceil_div(n, LANES)):
            least = vmin(least, load(fields + i * LANES))
        job.least[row] = vleast(least)
        fields += block.fields.row_step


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
    sweeps, endings = np.empty(states.shape[0], np.intp), np.empty(states.shape[0], np.int8)
    cdef Network net = make_network(network)
    cdef Recall job = Recall(
        &states[0, 0], NULL, &seeds[0], NULL, <Py_ssize_t*>data_of(sweeps),
        <int8_t*>data_of(endings), max_sweeps, temperature, reshuffle and order is not None,
    )
    if order is not None:
        job.order = &order[0]
    if path is not None:
        job.path = &path[0, 0, 0]
    cdef real[::1] tiles
    if not (job.reshuffle or temperature or job.path) and lockstep_pays(&net, states.shape[0]):
        tiles = np.empty(tiles_size(&net), real_dtype())
        with nogil:
            settle_together(net, job, &tiles[0], states.shape[0], team)
    else:
        flips = 0.1 * net.n * (max_sweeps if temperature else 1)
        visit_states(network, states, recall_states, &job, flips, team)
    return sweeps, endings


cdef void recall_states(const Batch* batch, Block* block, Worker* worker) noexcept nogil:
    cdef Recall job = (<Recall*>batch.task)[0]
    cdef Py_ssize_t row, n = batch.network.n, room = padded_bytes(n)
    cdef int16_t* halves = <int16_t*>block.spare
    cdef int8_t* probe = <int8_t*>block.spare + 7 * room
    cdef bint small = batch.packed and batch.network.couplings.kind == 1 and not job.temperature
    cdef real* fields
    cdef Run run, start = Run(
        batch.network.couplings, batch.network.diagonal, job.order, NULL, probe - room, NULL, NULL,
        0, job.temperature, n, job.max_sweeps, 0, max(128, batch.network.rank), 0,
    )
    cdef int ending
    if job.reshuffle:
        start.shuffled = <int32_t*>(halves + room)
    find_fields(batch, block, worker)
    for row in range(block.first, block.first + block.rows):
        fields = block.fields.data + (row - block.first) * block.fields.row_step
        start.state, start.stream = job.states + row * n, job.seeds[row]
        if job.path:
            start.path = job.path + row * (job.max_sweeps + 1) * n
        run, ending = start, OVERFLOWED
        if small and halve(halves, fields, n):
            memcpy(probe, run.state, n)
            ending = settle(&run, halves, worker)
            if ending == OVERFLOWED:
                run = start
                memcpy(run.state, probe, n)
        if ending == OVERFLOWED:
            ending = settle(&run, fields, worker)
        job.sweeps[row], job.endings[row] = run.sweeps, ending

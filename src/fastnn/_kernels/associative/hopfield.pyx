"""The dynamics of a Hopfield network, whose states are rows of +1 and -1.

A network is (couplings, diagonal, bias, factor, shift). The couplings are symmetric, with zeros in
place of the diagonal. The weights are also factor' factor + diag(shift), where the factor holds
signs or reals; if it is None, the shift is the diagonal. The fields of integer couplings are whole
numbers, and exact if the precision holds patterns x neurons.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastnn._kernels.associative.couplings cimport Table, add_table_product
from fastnn._kernels.associative.dynamics cimport OVERFLOWED, Recall, Run, halve, is_stable, settle
from fastnn._kernels.associative.fields cimport (
    Batch, Block, Network, find_fields, make_network, padded_bytes, visit_states,
)
from fastnn._kernels.associative.lockstep cimport lockstep_pays, settle_together, tiles_size
from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, matrix
from fastnn._kernels.common.views cimport at, part
from fastnn._kernels.primitives.integers cimport vleast
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, load, real, real_dtype, splat, store, vec, vmin,
)
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    BAND = 64


def energies(network, states, double scale, Team team not None):
    """-s'Ws / (2 scale), without the bias."""
    result = np.zeros(len(states))
    cdef Energies job = Energies(<double*>data_of(result), network[4].sum(dtype=float), scale)
    visit_states(network, states, find_energies, &job, 0, team)
    return result


cdef struct Energies:
    double* out
    double total_shift, scale


cdef void find_energies(const Batch* batch, Block* block, Worker* worker) noexcept nogil:
    cdef Energies job = (<Energies*>batch.task)[0]
    cdef Py_ssize_t row
    cdef double* out = job.out + block.first
    if batch.network.factored:
        add_row_products(out, block.overlaps, block.overlaps)
    else:
        add_quadratic_forms(out, block.overlaps, batch.network.couplings, block.fields.data, worker)
    for row in range(block.rows):
        out[row] = (out[row] + job.total_shift) / (-2 * job.scale)


cdef void add_quadratic_forms(
    double* out, Matrix states, Table couplings, real* room, Worker* worker
) noexcept nogil:
    """By bands of neurons, whose couplings to earlier ones count twice, and to later ones not."""
    cdef Py_ssize_t index, left
    cdef Matrix band, fields
    for index in range(ceil_div(states.columns, BAND)):
        left = index * BAND
        band = part(states, 0, states.rows, left, BAND)
        fields = matrix(room, band.rows, band.columns)
        memset(room, 0, band.rows * band.columns * sizeof(real))
        add_table_product(
            fields, part(states, 0, states.rows, 0, left), &couplings, left, <real*>worker.scratch,
            worker,
        )
        if left:
            add_row_products(out, band, fields)
        add_table_product(
            fields, band, &couplings, left * states.columns + left, <real*>worker.scratch, worker
        )
        add_row_products(out, band, fields)


cdef void add_row_products(double* out, Matrix a, Matrix b) noexcept nogil:
    """Both are in the same order. The sums are double, so those of whole numbers stay exact."""
    cdef double[8] sums
    cdef Py_ssize_t row, start, i, n_whole = a.columns - a.columns % 8 if a.column_step == 1 else 0
    for row in range(a.rows if n_whole else 0):
        for i in range(8):
            sums[i] = 0
        for start in range(0, n_whole, 8):
            for i in range(8):
                sums[i] += <double>at(a, row, 0)[start + i] * at(b, row, 0)[start + i]
        for i in range(8):
            out[row] += sums[i]
    for i in range(n_whole, a.columns):
        for row in range(a.rows):
            out[row] += <double>at(a, row, i)[0] * at(b, row, i)[0]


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

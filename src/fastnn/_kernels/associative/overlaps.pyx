"""Comparing states with patterns, all of them rows of +1 and -1."""

import numpy as np

from libc.stdint cimport int8_t, uint64_t
from libc.stdlib cimport labs

from fastnn._kernels.associative.signs cimport bit_of, count_words, pack, pack_rows, sign_products
from fastnn._kernels.common.products cimport matrix
from fastnn._kernels.primitives.integers cimport count_bits
from fastnn._kernels.primitives.vectors cimport ceil_div, real, real_dtype
from fastnn._kernels.team cimport Team, Worker

cdef enum:
    CANDIDATES = 24

cdef enum:  # in the order of the names in fastnn.associative.hopfield
    STORED, REVERSED, MIXTURE, OTHER


cdef struct Comparison:
    const int8_t* states
    const uint64_t* patterns
    void* out
    Py_ssize_t n_states, n_patterns, n_neurons, block
    real divisor
    Py_ssize_t allowed
    uint64_t last_word  # the bits of it that are in use


cdef int compare(
    Comparison* job, void (*task)(void*, Py_ssize_t, Worker*) noexcept nogil,
    const int8_t[:, ::1] states, patterns, Team team,
) except -1:
    cdef const uint64_t[:, ::1] packed = pack(patterns)
    job.states, job.patterns = &states[0, 0], &packed[0, 0]
    job.n_states, job.n_patterns, job.n_neurons = states.shape[0], packed.shape[0], states.shape[1]
    cdef double cost = (8.0 * packed.shape[1] + 16) * (job.n_patterns + 8)
    job.block = 1 + <Py_ssize_t>(4e5 / cost)
    with nogil:
        team.run(
            task, job, ceil_div(job.n_states, job.block), cost * job.n_states,
            8 * (job.n_patterns + (job.block + 2 * CANDIDATES) * packed.shape[1]),
        )
    return 0


cdef Py_ssize_t pack_block(const Comparison* job, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """To the start of the scratch space. Returns the number of rows."""
    cdef Py_ssize_t first = chunk * job.block, rows = min(job.block, job.n_states - first)
    pack_rows(<uint64_t*>worker.scratch, job.states + first * job.n_neurons, rows, job.n_neurons)
    return rows


def dot_products(states, patterns, double divisor, Team team not None):
    """S P' / divisor"""
    products = np.empty((len(states), len(patterns)), real_dtype())
    cdef real[:, ::1] out = products
    cdef Comparison job
    job.out, job.divisor = &out[0, 0], divisor
    compare(&job, multiply_states, states, patterns, team)
    return products


cdef void multiply_states(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Comparison job = (<Comparison*>argument)[0]
    cdef Py_ssize_t i, k = job.n_patterns, rows = pack_block(&job, chunk, worker)
    cdef real* out = <real*>job.out + chunk * job.block * k
    sign_products(matrix(out, rows, k), <uint64_t*>worker.scratch, job.patterns, job.n_neurons)
    for i in range(rows * k if job.divisor != 1 else 0):
        out[i] /= job.divisor


def classify(states, patterns, Py_ssize_t allowed, Team team not None):
    """Each state's kind, if up to `allowed` of its bits may be wrong.

    A mixture is the majority vote of any 3 of the 24 patterns that the state overlaps most, each
    perhaps reversed; or of the first 5 or 7, each turned towards the state.
    """
    kinds = np.empty(len(states), np.int8)
    cdef int8_t[::1] out = kinds
    cdef Comparison job
    job.out, job.allowed = &out[0], allowed
    job.last_word = sum([bit_of(i) for i in range((states.shape[1] - 1) % 64 + 1)])
    compare(&job, classify_states, states, patterns, team)
    return kinds


cdef void classify_states(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    cdef Comparison job = (<Comparison*>argument)[0]
    cdef Py_ssize_t row, q, n = job.n_neurons
    cdef uint64_t* state = <uint64_t*>worker.scratch
    cdef uint64_t* room = state + job.block * count_words(n)
    cdef real* products = <real*>(room + 2 * CANDIDATES * count_words(n))
    cdef bint stored, reversed
    for row in range(chunk * job.block, chunk * job.block + pack_block(&job, chunk, worker)):
        sign_products(matrix(products, 1, job.n_patterns), state, job.patterns, n)
        stored = reversed = False
        for q in range(job.n_patterns):
            stored |= products[q] >= n - 2 * job.allowed
            reversed |= -products[q] >= n - 2 * job.allowed
        (<int8_t*>job.out)[row] = (
            STORED if stored else REVERSED if reversed
            else MIXTURE if is_mixture(&job, state, products, room) else OTHER
        )
        state += count_words(n)


cdef bint is_mixture(
    const Comparison* job, const uint64_t* state, const real* products, uint64_t* against
) noexcept nogil:
    """`against` is room for the bits in which each candidate opposes the state."""
    cdef Py_ssize_t[CANDIDATES] ranks
    cdef Py_ssize_t[2 * CANDIDATES] overlaps  # falling: the candidates, then their reverses
    cdef Py_ssize_t a, b, c, size, n = job.n_neurons, n_words = count_words(n), total = 0
    cdef Py_ssize_t count = rank_patterns(ranks, products, job.n_patterns), last = 2 * count - 1
    cdef uint64_t turn, used
    cdef const uint64_t* pattern
    for a in range(count):
        overlaps[a] = labs(<Py_ssize_t>products[ranks[a]])
        overlaps[last - a] = -overlaps[a]
        pattern, turn = job.patterns + ranks[a] * n_words, -<uint64_t>(products[ranks[a]] < 0)
        for b in range(n_words):
            used = job.last_word if b + 1 == n_words else ~<uint64_t>0
            against[a * n_words + b] = (state[b] ^ pattern[b] ^ turn) & used
            against[(last - a) * n_words + b] = against[a * n_words + b] ^ used

    # A bit that a vote gets right adds at least 1 to the overlaps of its parts, and a wrong one
    # takes away at most their number. That rules out nearly all votes without counting them.
    for size in range(1, min(count, 7) + 1):
        total += overlaps[size - 1]
        if size > 3 and size % 2 and total >= n - (size + 1) * job.allowed:
            if outvoted_by_first(against, size, n_words) <= job.allowed:
                return True
    for a in range(last):
        for b in range(a + 1, last):
            total = n - 4 * job.allowed - overlaps[a] - overlaps[b]
            if overlaps[b + 1] < total:
                break
            if a + b == last or not trio_agrees(against, a, b, -1, n_words, job.allowed):
                continue
            for c in range(b + 1, last + 1):
                if overlaps[c] >= total and last - c not in (a, b):
                    if trio_agrees(against, a, b, c, n_words, job.allowed):
                        return True
    return False


cdef inline Py_ssize_t rank_patterns(
    Py_ssize_t* ranks, const real* products, Py_ssize_t n_patterns
) noexcept nogil:
    """Those of the largest overlaps in size, in falling order; returns how many."""
    cdef Py_ssize_t q, place
    for q in range(n_patterns):
        place = min(q, <Py_ssize_t>CANDIDATES)
        while place and products[q] ** 2 > products[ranks[place - 1]] ** 2:
            if place < CANDIDATES:
                ranks[place] = ranks[place - 1]
            place -= 1
        if place < CANDIDATES:
            ranks[place] = q
    return min(n_patterns, <Py_ssize_t>CANDIDATES)


cdef inline bint trio_agrees(
    const uint64_t* against, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c, Py_ssize_t n_words,
    Py_ssize_t allowed,
) noexcept nogil:
    """With c = -1, the third vote is the state's own: the best that a and b can hope for."""
    cdef Py_ssize_t k
    cdef uint64_t x, y
    for k in range(n_words):
        x, y = against[a * n_words + k], against[b * n_words + k]
        allowed -= count_bits(x & y | (x | y) & (against[c * n_words + k] if c >= 0 else 0))
        if allowed < 0:
            return False
    return True


cdef inline Py_ssize_t outvoted_by_first(
    const uint64_t* against, Py_ssize_t size, Py_ssize_t n_words
) noexcept nogil:
    cdef uint64_t[4] over  # the bits that more than 0, 1, 2 and 3 votes oppose
    cdef Py_ssize_t k, part, wrong = 0
    cdef int votes
    for k in range(n_words):
        over[0] = over[1] = over[2] = over[3] = 0
        for part in range(size):
            for votes in range(3, 0, -1):
                over[votes] |= over[votes - 1] & against[part * n_words + k]
            over[0] |= against[part * n_words + k]
        wrong += count_bits(over[size // 2])
    return wrong

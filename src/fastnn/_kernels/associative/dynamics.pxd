"""One state of a Hopfield network, on its way to a fixed point.

Its fields are reals, or, for couplings of one byte at zero temperature, halves rounded down in 16
bits: those have the same signs, and a flip adds a row to them several times as fast.
"""

from libc.math cimport log
from libc.stdint cimport INT16_MAX, int8_t, int16_t, int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastnn._kernels.associative.couplings cimport Table, add_row
from fastnn._kernels.common.streams cimport draw, shuffle
from fastnn._kernels.primitives.vectors cimport real
from fastnn._kernels.team cimport Worker, interrupted

ctypedef fused field:
    int16_t
    real

cdef enum:
    UNSETTLED, FIXED_POINT, TWO_CYCLE, OVERFLOWED


cdef struct Recall:
    int8_t* states
    const int32_t* order
    const uint64_t* seeds
    int8_t* path
    Py_ssize_t* sweeps
    int8_t* endings
    Py_ssize_t max_sweeps
    double temperature
    bint reshuffle


cdef struct Run:
    Table couplings
    const real* diagonal
    const int32_t* order  # NULL for synchronous updates
    int32_t* shuffled  # room for a new order in each sweep, or NULL
    int8_t* flipped  # room for a flag per neuron
    int8_t* state
    int8_t* path
    uint64_t stream
    double temperature
    Py_ssize_t n, max_sweeps, sweeps
    Py_ssize_t largest_step, safe_flips  # of half fields: the flips that surely do not overflow


cdef inline int settle(Run* run, field* fields, Worker* worker) noexcept nogil:
    """Returns the ending."""
    cdef Py_ssize_t t, n = run.n
    cdef int ending = UNSETTLED
    cdef bint repeated = False
    memset(run.flipped, 0, n)
    if run.shuffled:
        run.order = <int32_t*>memcpy(run.shuffled, run.order, n * sizeof(int32_t))
    while True:
        if run.safe_flips < 0:
            return OVERFLOWED
        if run.path:
            memcpy(run.path + run.sweeps * n, run.state, n)
        if not run.temperature:
            ending = FIXED_POINT if is_stable(run.state, fields, n) else TWO_CYCLE * repeated
        if ending or run.sweeps == run.max_sweeps:
            break
        if run.sweeps * n > 4096 and interrupted(worker):
            return UNSETTLED
        if run.shuffled:
            shuffle(run.shuffled, n, &run.stream)
        if run.order:
            update_in_turn(run, fields)
        else:
            repeated = update_together(run, fields)
        run.sweeps += 1
    if run.path:
        for t in range(run.sweeps + 1, run.max_sweeps + 1):
            memcpy(run.path + t * n, run.path + (t - (2 if ending == TWO_CYCLE else 1)) * n, n)
    return ending


cdef inline bint is_stable(const int8_t* state, const field* fields, Py_ssize_t n) noexcept nogil:
    cdef int8_t unhappy = 0
    cdef Py_ssize_t i
    for i in range(n):
        unhappy |= (fields[i] < 0) != (state[i] < 0)
    return not unhappy


cdef inline void update_in_turn(Run* run, field* fields) noexcept nogil:
    cdef const int32_t* order = run.order
    cdef const int8_t* state = run.state
    cdef Py_ssize_t start, turn = 0, n = run.n
    while True:
        start = turn
        while turn < n and not should_flip(run, fields[order[turn]], state[order[turn]]):
            turn += 1
        if turn == n:
            return
        flip(run, fields, order[turn])
        # When flips have become rare, a look at all neurons at once may spare the rest their turns.
        if turn - start > n // 16 and not run.temperature and is_stable(state, fields, n):
            return
        turn += 1


cdef inline bint update_together(Run* run, field* fields) noexcept nogil:
    """Returns whether the same neurons flipped as last time, which closes a cycle of two."""
    cdef const int8_t* state = run.state
    cdef int8_t* flipped = run.flipped
    cdef Py_ssize_t i
    cdef int8_t flips, news = 0
    for i in range(run.n):
        flips = should_flip(run, fields[i], state[i])
        news |= flips ^ flipped[i]
        flipped[i] = flips
    for i in range(run.n):
        if flipped[i]:
            flip(run, fields, i)
    return not news


cdef inline bint should_flip(Run* run, field net, int8_t sign) noexcept nogil:
    if field is int16_t:
        return (net ^ sign) < 0
    else:
        return (net < 0 if not run.temperature else draws_down(run, net)) != (sign < 0)


cdef inline bint draws_down(Run* run, double net) noexcept nogil:
    cdef double uniform = ((draw(&run.stream) >> 12) + 0.5) / 4503599627370496.0
    # The threshold is temperature atanh(y), and |atanh y| <= |y| / sqrt(1 - y^2) mostly decides.
    cdef double y = 2 * uniform - 1, ratio = net / run.temperature
    if ratio * ratio * (1 - y * y) > y * y:
        return net < 0
    return ratio < log(uniform / (1 - uniform)) / 2


cdef inline void flip(Run* run, field* fields, Py_ssize_t i) noexcept nogil:
    cdef int16_t sign = -run.state[i]
    cdef Py_ssize_t j, n = run.n
    cdef const int8_t* row = <const int8_t*>run.couplings.data + i * n
    run.state[i] = sign
    if field is int16_t:
        if run.safe_flips == 0:
            run.safe_flips = count_safe_flips(run, fields)
        run.safe_flips -= 1
        for j in range(n):
            fields[j] += sign * row[j]
        fields[i] += sign * <int>run.diagonal[i]
    else:
        add_row(fields, 2 * sign, &run.couplings, i)
        fields[i] += 2 * sign * run.diagonal[i]


cdef inline Py_ssize_t count_safe_flips(const Run* run, const int16_t* halves) noexcept nogil:
    cdef int16_t low = 0, high = 0
    cdef Py_ssize_t i
    for i in range(run.n):
        low, high = min(low, halves[i]), max(high, halves[i])
    return (INT16_MAX - max(<int>high, -<int>low)) // run.largest_step


cdef inline bint halve(int16_t* halves, const real* fields, Py_ssize_t n) noexcept nogil:
    """Returns whether the halves fit."""
    cdef int32_t half, lost = 0
    cdef Py_ssize_t i
    for i in range(n):
        half = <int32_t>fields[i] >> 1
        halves[i] = <int16_t>half
        lost |= half ^ <int16_t>half
    return lost == 0

"""LMS on a stretch of one signal, LANES samples at a time.

Sample by sample, each step would wait for a sum across a vector. A block gives the same result: its
outputs are found with the taps as they stood, and corrected for the updates in between through the
dot products of its windows.

A value is two vectors, real and imaginary. `is_complex` is a constant, so real signals pay nothing.
"""

from libc.string cimport memset

from fastnn._kernels.common.products cimport sum_each
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, first_lanes, less, load, real, specialized_void, splat, store, vec, vmax,
    where,
)

cdef extern from "lanes.h" nogil:
    real first_lane(vec v)
    vec rotate_down(vec v)
    vec load_once(const real* p)


cdef struct Rule:
    real step_size, keep, epsilon, floor
    bint normalized


cdef struct Segment:
    # An array's imaginary parts are `plane` values after the real ones.
    real* w  # the taps, oldest sample first, padded with zeros to whole vectors
    real* x  # the window of sample t begins at x + t; zeros follow the last
    real* d  # padded with zeros too
    real* y
    real* room  # a vector for each tap and part
    Py_ssize_t n, n_taps, plane
    double energy, n_seen  # of all the windows so far


cdef struct Correlator:
    # Lane l of a result is the dot product of a window with the one l samples later. A running sum
    # would keep the rounding errors of a loud passage, so a window is summed in two parts instead:
    # a suffix of the last run of n_taps samples, and a prefix of the present one.
    const real* newest
    real* start  # for each sample of a run: the suffix after it, and once used, its own term
    real* place
    real* end
    Py_ssize_t plane
    vec[2] prefix


cdef inline specialized_void start_correlator(
    Correlator* c, const Segment* s, bint is_complex
) noexcept nogil:
    cdef vec[2] term
    cdef Py_ssize_t k, part, n_parts = 1 + is_complex
    memset(s.room, 0, n_parts * sizeof(vec))
    for k in range(1, s.n_taps):
        lagged_products(term, s.x + k - 1, s.plane, is_complex)
        for part in range(n_parts):
            store(s.room + (k * n_parts + part) * LANES, term[part])
    c.newest, c.start, c.plane = s.x + s.n_taps - 1, s.room, s.plane
    c.place = c.end = s.room + s.n_taps * n_parts * LANES
    c.prefix[0] = c.prefix[1] = splat(0)


cdef inline specialized_void lagged_products(
    vec* out, const real* x, Py_ssize_t plane, bint is_complex
) noexcept nogil:
    """conj(x[0]) x[lane]"""
    out[0] = splat(x[0]) * load(x)
    if is_complex:
        out[0] += splat(x[plane]) * load(x + plane)
        out[1] = splat(x[0]) * load(x + plane) - splat(x[plane]) * load(x)


cdef inline specialized_void correlate(vec* out, Correlator* c, bint is_complex) noexcept nogil:
    """For the next window. The imaginary part goes to out[LANES]."""
    cdef vec[2] term, suffix
    cdef int part
    if c.place == c.end:
        suffix[0] = suffix[1] = c.prefix[0] = c.prefix[1] = splat(0)
        while c.place != c.start:
            for part in range(is_complex, -1, -1):
                c.place -= LANES
                term[part] = load(c.place)
                store(c.place, suffix[part])
                suffix[part] += term[part]
    lagged_products(term, c.newest, c.plane, is_complex)
    c.newest += 1
    for part in range(1 + is_complex):
        c.prefix[part] += term[part]
        out[part * LANES] = c.prefix[part] + load(c.place)
        store(c.place, term[part])
        c.place += LANES


cdef inline specialized_void adapt_in_blocks(Segment* s, Rule rule, bint is_complex) noexcept nogil:
    cdef Correlator correlator
    cdef real[17] kept  # powers of keep
    cdef real[32] kept_to_end, moves, final_errors
    cdef real[16] gains
    cdef vec[32] correlations
    cdef vec[2] outputs, errors, first, effects
    cdef Py_ssize_t t = 0
    cdef int j, part, count
    start_correlator(&correlator, s, is_complex)
    kept[0] = 1
    for j in range(LANES):
        kept[j + 1], kept_to_end[LANES - 1 - j] = kept[j] * rule.keep, kept[j]
        gains[j], kept_to_end[LANES + j], moves[j], moves[LANES + j] = rule.step_size, 0, 0, 0
        correlate(correlations + j, &correlator, is_complex)
    if rule.normalized:
        find_gains(gains, rule, s, correlations, s.n)
    update_and_filter(outputs, s, 1, moves, s.x - LANES, is_complex)

    while t < s.n:
        count = min(s.n - t, <Py_ssize_t>LANES)
        for part in range(1 + is_complex):
            errors[part] = load(s.d + part * s.plane + t) - load(kept) * outputs[part]
        for j in range(LANES):
            # The first error is final; its update changes those that follow.
            for part in range(1 + is_complex):
                final_errors[part * LANES + j] = first_lane(errors[part])
                moves[part * LANES + j] = first_lane(errors[part]) * (
                    gains[j] * kept_to_end[LANES - count + j]
                )
                first[part] = splat(first_lane(errors[part]))
                effects[part] = rotate_down(correlations[part * LANES + j])
                effects[part] *= load(kept) * splat(gains[j])
            errors[0] = rotate_down(errors[0]) - first[0] * effects[0]
            if is_complex:
                errors[0] += first[1] * effects[1]
                errors[1] = rotate_down(errors[1]) - first[0] * effects[1] - first[1] * effects[0]
            # The wait for that leaves time to prepare the next block.
            correlate(correlations + j, &correlator, is_complex)
        if rule.normalized and t + LANES < s.n:
            find_gains(gains, rule, s, correlations, s.n - t - LANES)
        update_and_filter(outputs, s, kept[count], moves, s.x + t, is_complex)
        for part in range(1 + is_complex):
            errors[0] = load(final_errors + part * LANES)
            store(s.y + part * s.plane + t, load(s.d + part * s.plane + t) - errors[0])
        t += LANES


cdef inline specialized_void find_gains(
    real* gains, Rule rule, Segment* s, const vec* correlations, Py_ssize_t left
) noexcept nogil:
    cdef real[16] energies, totals, counts
    cdef real mean = s.energy / max(s.n_seen, 1), total = 0
    cdef int j
    for j in range(LANES):
        energies[j], counts[j] = first_lane(correlations[j]), j + 1
        total += energies[j]
        totals[j] = total
    cdef vec excess = load(totals) - splat(mean) * load(counts)
    cdef vec means = splat(mean) + excess / (splat(s.n_seen) + load(counts))
    cdef vec divisors = splat(rule.epsilon) + vmax(load(energies), splat(rule.floor) * means)
    cdef vec silence = splat(1e-30 if REAL_BITS == 32 else 1e-290)
    store(gains, where(less(silence, load(energies)), splat(rule.step_size) / divisors, splat(0)))
    s.energy += total if left >= LANES else totals[left - 1]
    s.n_seen += LANES
    for j in range(min(left, <Py_ssize_t>LANES), LANES):
        gains[j] = 0


cdef inline specialized_void update_and_filter(
    vec* outputs, const Segment* s, real keep, const real* moves, const real* x, bint is_complex
) noexcept nogil:
    """w <- keep w + sum_j moves_j conj(window_j), and the next block's outputs with these taps.

    The samples that one vector of taps filters are those that update the next: one load for both.
    """
    cdef vec[16] sums
    cdef vec[4] change
    cdef vec taps, samples
    cdef Py_ssize_t k = 0, n_taps = s.n_taps
    cdef real* w = s.w
    cdef int j
    if is_complex:
        update_and_filter_complex(outputs, s, keep, moves, x)
        return
    change[0] = change[1] = change[2] = change[3] = splat(0)
    for j in range(LANES):
        sums[j] = splat(0)
        change[j % 4] += splat(moves[j]) * load(x + j)
    while k < n_taps:
        taps = new_taps(w + k, keep, (change[0] + change[1]) + (change[2] + change[3]), n_taps - k)
        change[0] = change[1] = change[2] = change[3] = splat(0)
        k += LANES
        for j in range(LANES):
            samples = load_once(x + k + j)
            sums[j] += taps * samples
            change[j % 4] += splat(moves[j]) * samples
    outputs[0] = sum_each(sums)


cdef inline void update_and_filter_complex(
    vec* outputs, const Segment* s, real keep, const real* moves, const real* x
) noexcept nogil:
    """The registers cannot hold two sums for each output, so here the outputs lie in the lanes."""
    cdef vec[4] sums, change
    cdef vec re, im
    cdef Py_ssize_t k = -LANES, plane = s.plane
    cdef int j
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    while k < s.n_taps:
        change[0] = change[1] = change[2] = change[3] = splat(0)
        for j in range(LANES):
            re, im = load_once(x + k + LANES + j), load_once(x + plane + k + LANES + j)
            add_four_products(change, splat(moves[j]), splat(moves[LANES + j]), re, im)
            if k >= 0:
                add_four_products(sums, splat(s.w[k + j]), splat(s.w[plane + k + j]), re, im)
        k += LANES
        if k < s.n_taps:
            new_taps(s.w + k, keep, change[0] + change[1], s.n_taps - k)
            new_taps(s.w + plane + k, keep, change[2] - change[3], s.n_taps - k)
    outputs[0], outputs[1] = sums[0] - sums[1], sums[2] + sums[3]


cdef inline void add_four_products(vec* sums, vec a, vec b, vec c, vec d) noexcept nogil:
    """Those of a + b i with c + d i."""
    sums[0], sums[1] = sums[0] + a * c, sums[1] + b * d
    sums[2], sums[3] = sums[2] + b * c, sums[3] + a * d


cdef inline vec new_taps(real* w, real keep, vec change, Py_ssize_t left) noexcept nogil:
    if left < LANES:
        change = where(first_lanes(left), change, splat(0))
    store(w, change + splat(keep) * load(w))
    return load(w)

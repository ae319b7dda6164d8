"""The LMS adaptive filter.

Sample by sample, each step waits for a sum across a vector. Real signals avoid that by taking
LANES samples at once, with the same result: their outputs are found with the taps as they stood,
and corrected for the updates in between through the dot products of their windows.
"""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.common.products cimport sum_each
from fastnn._kernels.primitives.vectors cimport (
    LANES, REAL_BITS, ceil_div, dot, first_lanes, less, load, padded, real, specialized_void, splat,
    store, vec, vmax, vsum, where,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted

cdef extern from "lanes.h" nogil:
    real first_lane(vec v)
    vec rotate_down(vec v)
    vec load_once(const real* p)


cdef struct Signal:
    # The steps are in bytes. The imaginary part of a complex value follows the real one.
    char* data
    Py_ssize_t channel_step, step


cdef struct Filter:
    Signal x, d, y, e, taps, history
    double* energies
    Py_ssize_t n_samples, n_channels, n_taps, n_parts, n_seen, segment, n_chunks
    real step_size, keep, epsilon, floor
    bint normalized


cdef struct Segment:
    # A stretch of one channel. An array's imaginary parts are `plane` values after the real ones.
    real* w  # the taps, oldest sample first, padded with zeros to whole vectors
    real* x  # the window of sample t begins at x + t
    real* d
    real* y
    real* suffixes
    Py_ssize_t plane
    double energy, n_seen  # of all the windows so far


def adapt(
    x, d, taps, history, double[:, ::1] energies, Py_ssize_t n_seen, double step_size, double keep,
    bint normalized, double epsilon, double floor, Team team not None,
):
    """y = w'x, e = d - y, w <- keep w + gain e conj(x); returns y and e. Rows are channels.

    The gain is step_size, if `normalized` over epsilon + max(|x|^2, floor mean |x|^2). `history`
    holds the n_taps - 1 samples before x, and `taps` are updated. The columns of `energies` gather
    the sums of |x|^2 over windows (if normalized), of |d|^2 and of |e|^2.
    """
    y, e = np.empty((2, *d.shape), d.dtype)
    cdef Py_ssize_t n_channels = d.shape[0], n_samples = d.shape[1], n_taps = taps.shape[1]
    cdef Filter job
    job.x, job.d, job.y, job.e = signal(x), signal(d), signal(y), signal(e)
    job.taps, job.history, job.energies = signal(taps), signal(history), &energies[0, 0]
    job.n_samples, job.n_channels, job.n_taps, job.n_seen = n_samples, n_channels, n_taps, n_seen
    job.n_parts = d.itemsize // sizeof(real)
    job.segment = padded(min(n_samples, max(1024, min(4 * n_taps, 8192))))
    job.n_chunks = min(n_channels, 2 * ceil_div(n_channels, 16))
    job.step_size, job.keep, job.normalized = step_size, keep, normalized
    job.epsilon, job.floor = epsilon, floor
    with nogil:
        team.run(
            filter_channels, &job, job.n_chunks, (200.0 + 4 * n_taps) * n_samples * n_channels,
            (2 * plane_size(&job) + (n_taps + 1) * LANES) * sizeof(real),
        )
    return y, e


cdef Signal signal(array) except *:
    if not array.size:
        return Signal(NULL, 0, 0)
    cdef const real[:, :] values = array.real
    return Signal(<char*>&values[0, 0], values.strides[0], values.strides[1])


cdef inline real* at(Signal s, Py_ssize_t channel, Py_ssize_t t) noexcept nogil:
    return <real*>(s.data + channel * s.channel_step + t * s.step)


cdef inline void copy_values(
    real* out, Py_ssize_t out_step, const real* source, Py_ssize_t source_step, Py_ssize_t n
) noexcept nogil:
    """The steps are in bytes."""
    cdef Py_ssize_t i
    if out_step == source_step == sizeof(real):
        for i in range(n):
            out[i] = source[i]
    else:
        for i in range(n):
            (<real*>(<char*>out + i * out_step))[0] = (<real*>(<char*>source + i * source_step))[0]


cdef inline Py_ssize_t plane_size(const Filter* job) noexcept nogil:
    return 2 * padded(job.n_taps) + 3 * job.segment + 2 * LANES


cdef void filter_channels(void* argument, Py_ssize_t chunk, Worker* worker) noexcept nogil:
    """Neighbouring channels share cache lines, so they take turns along the signal."""
    cdef Filter* job = <Filter*>argument
    cdef Py_ssize_t channel, start = 0
    while start < job.n_samples:
        for channel in range(
            chunk_start(chunk, job.n_chunks, job.n_channels),
            chunk_start(chunk + 1, job.n_chunks, job.n_channels),
        ):
            if interrupted(worker):
                return
            filter_segment(job, channel, start, <real*>worker.scratch)
        start += job.segment


cdef void filter_segment(
    const Filter* job, Py_ssize_t channel, Py_ssize_t start, real* scratch
) noexcept nogil:
    cdef Py_ssize_t part, t, offset, n = min(job.segment, job.n_samples - start)
    cdef Py_ssize_t n_taps = job.n_taps, unit = sizeof(real), n_old = max(n_taps - 1 - start, 0)
    cdef double* energies = job.energies + 3 * channel
    cdef Segment s
    s.plane, s.energy, s.n_seen = plane_size(job), energies[0], job.n_seen + start
    s.w, s.d, s.suffixes = scratch, scratch + padded(n_taps), scratch + 2 * s.plane
    s.y = s.d + job.segment
    s.x = s.y + job.segment

    for part in range(job.n_parts):
        offset = part * s.plane
        memset(s.w + offset + padded(n_taps) - LANES, 0, LANES * unit)
        memset(s.x + offset + n_taps - 1 + n, 0, 2 * LANES * unit)
        copy_values(s.w + offset + n_taps - 1, -unit, at(job.taps, channel, 0) + part,
                    job.taps.step, n_taps)
        if n_old:
            copy_values(s.x + offset, unit, at(job.history, channel, start) + part,
                        job.history.step, n_old)
        copy_values(s.x + offset + n_old, unit,
                    at(job.x, channel, start + n_old - n_taps + 1) + part, job.x.step,
                    n_taps - 1 + n - n_old)
        copy_values(s.d + offset, unit, at(job.d, channel, start) + part, job.d.step, n)

    if job.n_parts == 2:
        adapt_singly(job, &s, 0, n, True)
    else:
        if n >= LANES:
            adapt_in_blocks(job, &s, n // LANES)
        adapt_singly(job, &s, n - n % LANES, n, False)

    energies[0] = s.energy
    for part in range(job.n_parts):
        offset = part * s.plane
        energies[1] += dot(s.d + offset, s.d + offset, n)
        for t in range(offset, offset + n):
            s.d[t] -= s.y[t]
        energies[2] += dot(s.d + offset, s.d + offset, n)
        copy_values(at(job.y, channel, start) + part, job.y.step, s.y + offset, unit, n)
        copy_values(at(job.e, channel, start) + part, job.e.step, s.d + offset, unit, n)
        copy_values(at(job.taps, channel, 0) + part, job.taps.step, s.w + offset + n_taps - 1,
                    -unit, n_taps)


cdef inline vec normalized_gains(const Filter* job, vec energies, vec means) noexcept nogil:
    cdef vec silence = splat(1e-30 if REAL_BITS == 32 else 1e-290)
    cdef vec divisors = splat(job.epsilon) + vmax(energies, splat(job.floor) * means)
    return where(less(silence, energies), splat(job.step_size) / divisors, splat(0))


cdef inline vec within(vec v, Py_ssize_t left) noexcept nogil:
    return v if left >= LANES else where(first_lanes(left), v, splat(0))


cdef inline specialized_void adapt_singly(
    const Filter* job, Segment* s, Py_ssize_t start, Py_ssize_t end, bint is_complex
) noexcept nogil:
    cdef Py_ssize_t t, k, n_taps = job.n_taps, im = s.plane
    cdef real* w = s.w
    cdef const real* x
    cdef vec x_re, x_im, re_re, im_im, re_im, im_re, power, g_re, g_im, keep = splat(job.keep)
    cdef vec gain = splat(job.step_size)
    cdef real energy
    for t in range(start, end):
        x, k = s.x + t, 0
        re_re = im_im = re_im = im_re = power = splat(0)
        while k < n_taps:
            x_re = within(load(x + k), n_taps - k)
            re_re += load(w + k) * x_re
            if is_complex:
                x_im = within(load(x + im + k), n_taps - k)
                im_im += load(w + im + k) * x_im
                re_im += load(w + k) * x_im
                im_re += load(w + im + k) * x_re
            power += x_re * x_re + x_im * x_im if is_complex else x_re * x_re
            k += LANES
        if job.normalized:
            energy = vsum(power)
            s.energy += energy
            s.n_seen += 1
            gain = normalized_gains(job, splat(energy), splat(s.energy / s.n_seen))
        s.y[t] = vsum(re_re - im_im)
        g_re = gain * splat(s.d[t] - s.y[t])
        if is_complex:
            s.y[im + t] = vsum(re_im + im_re)
            g_im = gain * splat(s.d[im + t] - s.y[im + t])
        k = 0
        while k < n_taps:
            x_re = within(load(x + k), n_taps - k)
            if is_complex:
                x_im = within(load(x + im + k), n_taps - k)
                store(w + k, keep * load(w + k) + g_re * x_re + g_im * x_im)
                store(w + im + k, keep * load(w + im + k) + g_im * x_re - g_re * x_im)
            else:
                store(w + k, keep * load(w + k) + g_re * x_re)
            k += LANES


cdef struct Correlator:
    # Lane l of a result is the dot product of a window with the one l samples later. A running sum
    # would keep the rounding errors of a loud passage, so a window is summed in two parts instead:
    # a suffix of the last run of n_taps samples, and a prefix of the present one.
    const real* newest
    real* start  # a vector per sample of a run: the suffix after it, and once used, its own term
    real* place
    real* end
    vec prefix


cdef inline Correlator make_correlator(
    const real* x, real* table, Py_ssize_t n_taps
) noexcept nogil:
    cdef Py_ssize_t k
    cdef real* end = table + n_taps * LANES
    store(table, splat(0))
    for k in range(1, n_taps):
        store(table + k * LANES, splat(x[k - 1]) * load(x + k - 1))
    return Correlator(x + n_taps - 1, table, end, end, splat(0))


cdef inline vec next_correlations(Correlator* c) noexcept nogil:
    cdef vec term, suffix
    if c.place == c.end:
        suffix = c.prefix = splat(0)
        while c.place != c.start:
            c.place -= LANES
            term = load(c.place)
            store(c.place, suffix)
            suffix += term
    term, suffix = splat(c.newest[0]) * load(c.newest), load(c.place)
    store(c.place, term)
    c.prefix += term
    c.newest += 1
    c.place += LANES
    return c.prefix + suffix


cdef void adapt_in_blocks(const Filter* job, Segment* s, Py_ssize_t n_blocks) noexcept nogil:
    cdef Correlator correlator = make_correlator(s.x, s.suffixes, job.n_taps)
    cdef real[17] kept  # powers of keep
    cdef real[16] kept_to_end, gains, moves, final_errors
    cdef vec[16] correlations
    cdef vec outputs, errors, effects
    cdef Py_ssize_t block, t, j
    kept[0] = 1
    for j in range(LANES):
        kept[j + 1], kept_to_end[LANES - 1 - j] = kept[j] * job.keep, kept[j]
        gains[j], moves[j] = job.step_size, 0
        correlations[j] = next_correlations(&correlator)
    if job.normalized:
        find_gains(gains, job, s, correlations)
    update_and_filter(&outputs, s.w, job.n_taps, 1, moves, s.x - LANES, False)

    for block in range(n_blocks):
        t = block * LANES
        errors = load(s.d + t) - load(kept) * outputs
        for j in range(LANES):
            # The first error is final; its update changes those that follow.
            final_errors[j] = first_lane(errors)
            moves[j] = final_errors[j] * (gains[j] * kept_to_end[j])
            effects = rotate_down(correlations[j]) * (load(kept) * splat(gains[j]))
            errors = rotate_down(errors) - splat(first_lane(errors)) * effects
            # The wait for that leaves time to prepare the next block.
            correlations[j] = next_correlations(&correlator)
        if job.normalized and block + 1 < n_blocks:
            find_gains(gains, job, s, correlations)
        update_and_filter(&outputs, s.w, job.n_taps, kept[LANES], moves, s.x + t, True)
        store(s.y + t, load(s.d + t) - load(final_errors))


cdef inline specialized_void find_gains(
    real* gains, const Filter* job, Segment* s, const vec* correlations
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
    s.energy += total
    s.n_seen += LANES
    store(gains, normalized_gains(job, load(energies), means))


cdef inline specialized_void update_and_filter(
    vec* outputs, real* w, Py_ssize_t n_taps, real keep, const real* moves, const real* x,
    bint update,
) noexcept nogil:
    """w <- keep w + sum_j moves_j window_j, and the outputs of the next block with these taps.

    The samples that one vector of taps filters are those that update the next: one load for both.
    """
    cdef vec[16] sums
    cdef vec[4] change
    cdef vec taps, samples
    cdef Py_ssize_t k = 0
    cdef int j
    change[0] = change[1] = change[2] = change[3] = splat(0)
    for j in range(LANES):
        sums[j] = splat(0)
        if update:
            change[j % 4] += splat(moves[j]) * load(x + j)
    while k < n_taps:
        taps = within((change[0] + change[1]) + (change[2] + change[3]), n_taps - k)
        taps += splat(keep) * load(w + k)
        store(w + k, taps)
        change[0] = change[1] = change[2] = change[3] = splat(0)
        k += LANES
        for j in range(LANES):
            samples = load_once(x + k + j)
            sums[j] += taps * samples
            if update:
                change[j % 4] += splat(moves[j]) * samples
    outputs[0] = sum_each(sums)

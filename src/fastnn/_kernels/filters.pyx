"""The LMS adaptive filter.

Sample by sample, each step waits for a sum across a vector. Real signals avoid that by taking
LANES samples at once, with the same result: their outputs are found with the taps as they stood,
and corrected for the updates in between through the dot products of their windows.
"""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted
from fastnn._kernels.vectors cimport (
    LANES, REAL_BITS, ceil_div, dot, first_lanes, less, load, padded, real, specialized_void,
    splat, store, vec, vmax, vsum, where,
)

cdef extern from "folds.h" nogil:
    vec fold_pairs(vec a, vec b)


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
    cdef Filter job = Filter(
        signal(x), signal(d), signal(y), signal(e), signal(taps), signal(history), &energies[0, 0],
        n_samples, n_channels, n_taps, d.itemsize // sizeof(real), n_seen,
        padded(min(n_samples, max(1024, min(4 * n_taps, 8192)))),
        min(n_channels, 2 * ceil_div(n_channels, 16)),
        step_size, keep, epsilon, floor, normalized,
    )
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
    real* suffixes
    Py_ssize_t n_taps, position
    vec prefix


cdef inline vec next_correlations(Correlator* c) noexcept nogil:
    cdef Py_ssize_t k
    cdef vec suffix
    if c.position == c.n_taps:
        suffix = c.prefix = splat(0)
        for k in range(1, c.n_taps):
            store(c.suffixes + (c.n_taps - k) * LANES, suffix)
            suffix += splat(c.newest[-k]) * load(c.newest - k)
        store(c.suffixes, suffix)
        c.position = 0
    c.prefix += splat(c.newest[0]) * load(c.newest)
    c.newest += 1
    c.position += 1
    return c.prefix + load(c.suffixes + (c.position - 1) * LANES)


cdef void adapt_in_blocks(const Filter* job, Segment* s, Py_ssize_t n_blocks) noexcept nogil:
    cdef Correlator correlator = Correlator(
        s.x + job.n_taps - 1, s.suffixes, job.n_taps, job.n_taps, splat(0)
    )
    cdef real[17] kept  # powers of keep
    cdef real[16] kept_by_lag, kept_to_end, counts, gains, energies, totals, outputs, errors, moves
    cdef real[16][16] effects  # [j][l]: of the error of sample j on the output of sample j + l
    cdef real total, mean
    cdef vec means
    cdef Py_ssize_t block, t
    cdef int i, j
    kept[0] = 1
    for j in range(LANES):
        kept[j + 1] = kept[j] * job.keep
        kept_by_lag[j], kept_to_end[LANES - 1 - j] = kept[max(j - 1, 0)], kept[j]
        counts[j], gains[j], moves[j] = j + 1, job.step_size, 0
    update_and_filter(s.w, job.n_taps, 1, moves, s.x - LANES, outputs, False)

    for block in range(n_blocks):
        t = block * LANES
        for j in range(LANES):
            store(effects[j], next_correlations(&correlator) * load(kept_by_lag))
        if job.normalized:
            total, mean = 0, s.energy / max(s.n_seen, 1)
            for j in range(LANES):
                total += effects[j][0]
                energies[j], totals[j] = effects[j][0], total
            means = splat(mean) + (
                (load(totals) - splat(mean) * load(counts)) / (splat(s.n_seen) + load(counts))
            )
            store(gains, normalized_gains(job, load(energies), means))
            s.energy += total
            s.n_seen += LANES
        for j in range(LANES):
            store(effects[j], load(effects[j]) * splat(gains[j]))
            errors[j] = s.d[t + j] - kept[j] * outputs[j]
        for j in range(LANES):
            for i in range(LANES):
                if i > j:
                    errors[i] -= errors[j] * effects[j][i - j]
            moves[j] = errors[j] * (gains[j] * kept_to_end[j])
            s.y[t + j] = s.d[t + j] - errors[j]
        update_and_filter(s.w, job.n_taps, kept[LANES], moves, s.x + t, outputs, True)


cdef inline specialized_void update_and_filter(
    real* w, Py_ssize_t n_taps, real keep, const real* moves, const real* x, real* outputs,
    bint update,
) noexcept nogil:
    """w <- keep w + sum_j moves_j window_j, and the outputs of the next block with these taps.

    The samples that one vector of taps filters are those that update the next: one load for both.
    """
    cdef vec[31] sums  # the leaves of a tree of sums, and then its levels
    cdef vec[2] change
    cdef vec taps, samples
    cdef Py_ssize_t k = 0
    cdef int j
    change[0] = change[1] = splat(0)
    for j in range(LANES):
        sums[j] = splat(0)
        if update:
            change[j % 2] += splat(moves[j]) * load(x + j)
    while k < n_taps:
        taps = splat(keep) * load(w + k) + within(change[0] + change[1], n_taps - k)
        store(w + k, taps)
        change[0] = change[1] = splat(0)
        k += LANES
        for j in range(LANES):
            samples = load(x + k + j)
            sums[j] += taps * samples
            if update:
                change[j % 2] += splat(moves[j]) * samples
    for j in range(LANES - 1):
        sums[LANES + j] = fold_pairs(sums[2 * j], sums[2 * j + 1])
    store(outputs, sums[2 * LANES - 2])

"""The LMS adaptive filter."""

import numpy as np

from libc.string cimport memset

from fastnn._kernels.common.buffers cimport data_of
from fastnn._kernels.common.products cimport Matrix, add_weighted_rows
from fastnn._kernels.feedforward.lms_blocks cimport Rule, Segment, adapt_in_blocks
from fastnn._kernels.primitives.vectors cimport (
    LANES, ceil_div, dot, padded, real, rescale, splat, store,
)
from fastnn._kernels.team cimport Team, Worker, chunk_start, interrupted


cdef struct Signal:
    # The steps are in bytes. The imaginary part of a complex value follows the real one.
    char* data
    Py_ssize_t channel_step, step


cdef struct Filter:
    Signal x, d, y, e, taps, history
    double* energies  # for each span of time, a row for each channel
    Py_ssize_t n_samples, n_channels, n_taps, n_parts, n_seen, segment, n_groups, n_spans
    Rule rule
    bint held


def adapt(
    x, d, taps, history, energies, Py_ssize_t n_seen, double step_size, double keep,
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
    job.taps, job.history = signal(taps), signal(history)
    job.n_samples, job.n_channels, job.n_taps, job.n_seen = n_samples, n_channels, n_taps, n_seen
    job.n_parts = d.itemsize // sizeof(real)
    job.segment = padded(min(n_samples, max(1024, min(4 * n_taps, 8192, (1 << 30) // n_taps))))
    job.rule = Rule(step_size, keep, epsilon, floor, normalized)
    job.held = not step_size and keep == 1
    job.n_groups = min(n_channels, 2 * ceil_div(n_channels, 16))
    # Taps that are held still let stretches of time be filtered side by side.
    job.n_spans = min(ceil_div(n_samples, job.segment), 64) if job.held else 1
    totals = np.zeros((job.n_spans, n_channels, 3))
    totals[0] = energies
    job.energies = <double*>data_of(totals)
    with nogil:
        team.run(
            filter_channels, &job, job.n_groups * job.n_spans,
            (100.0 + 3 * n_taps * job.n_parts**2) * n_samples * n_channels,
            (job.n_parts * (plane_size(&job) + n_taps * LANES) + job.segment) * sizeof(real),
        )
    totals.sum(axis=0, out=energies)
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
    cdef Py_ssize_t channel, index, group = chunk % job.n_groups, span = chunk // job.n_groups
    cdef Py_ssize_t n_segments = ceil_div(job.n_samples, job.segment)
    for index in range(
        chunk_start(span, job.n_spans, n_segments), chunk_start(span + 1, job.n_spans, n_segments)
    ):
        for channel in range(
            chunk_start(group, job.n_groups, job.n_channels),
            chunk_start(group + 1, job.n_groups, job.n_channels),
        ):
            if interrupted(worker):
                return
            filter_segment(
                job, channel, index * job.segment,
                job.energies + 3 * (span * job.n_channels + channel), <real*>worker.scratch,
            )


cdef void filter_segment(
    const Filter* job, Py_ssize_t channel, Py_ssize_t start, double* energies, real* scratch
) noexcept nogil:
    cdef Py_ssize_t part, t, offset, n = min(job.segment, job.n_samples - start)
    cdef Py_ssize_t n_taps = job.n_taps, unit = sizeof(real), n_old = max(n_taps - 1 - start, 0)
    cdef Segment s
    s.n, s.n_taps, s.plane = n, n_taps, plane_size(job)
    s.energy, s.n_seen = energies[0], job.n_seen + start
    s.w, s.d, s.room = scratch, scratch + padded(n_taps), scratch + job.n_parts * s.plane
    s.y = s.d + job.segment
    s.x = s.y + job.segment

    for part in range(job.n_parts):
        offset = part * s.plane
        store(s.w + offset + padded(n_taps) - LANES, splat(0))
        store(s.d + offset + padded(n) - LANES, splat(0))
        store(s.x + offset - LANES, splat(0))
        t = n_taps - 1 + n
        memset(s.x + offset + t, 0, (padded(n_taps) + padded(n) + 2 * LANES - t) * unit)
        copy_values(s.w + offset + n_taps - 1, -unit, at(job.taps, channel, 0) + part,
                    job.taps.step, n_taps)
        if n_old:
            copy_values(s.x + offset, unit, at(job.history, channel, start) + part,
                        job.history.step, n_old)
        copy_values(s.x + offset + n_old, unit,
                    at(job.x, channel, start + n_old - n_taps + 1) + part, job.x.step,
                    n_taps - 1 + n - n_old)
        copy_values(s.d + offset, unit, at(job.d, channel, start) + part, job.d.step, n)

    if job.held:
        filter_only(&s, job.n_parts, job.rule.normalized)
    elif job.n_parts == 2:
        adapt_in_blocks(&s, job.rule, True)
    else:
        adapt_in_blocks(&s, job.rule, False)

    energies[0] = s.energy
    for part in range(job.n_parts):
        offset = part * s.plane
        energies[1] += dot(s.d + offset, s.d + offset, n)
        for t in range(offset, offset + n):
            s.d[t] -= s.y[t]
        energies[2] += dot(s.d + offset, s.d + offset, n)
        copy_values(at(job.y, channel, start) + part, job.y.step, s.y + offset, unit, n)
        copy_values(at(job.e, channel, start) + part, job.e.step, s.d + offset, unit, n)
        if not job.held:
            copy_values(at(job.taps, channel, 0) + part, job.taps.step, s.w + offset + n_taps - 1,
                        -unit, n_taps)


cdef void filter_only(Segment* s, Py_ssize_t n_parts, bint counts_energy) noexcept nogil:
    cdef Py_ssize_t out, part, t, length = s.n + s.n_taps - 1
    cdef Py_ssize_t most = min(s.n, s.n_taps)  # windows that a sample lies in
    cdef const real* x
    for out in range(n_parts):
        memset(s.y + out * s.plane, 0, s.n * sizeof(real))
        for part in range(n_parts - 1, -1, -1):
            x = s.x + (out ^ part) * s.plane
            add_weighted_rows(
                s.y + out * s.plane, s.w + part * s.plane, Matrix(<real*>x, s.n_taps, s.n, 1, 1)
            )
            if part > out:  # both factors were imaginary
                rescale(s.y, -1, s.n)
        if counts_energy:
            for t in range(length):
                s.room[t] = x[t] * min(t + 1, length - t, most)
            s.energy += dot(s.room, x, length)

"""What an online epoch needs for each step: its row, and the value of a schedule."""

from libc.math cimport log
from libc.stdint cimport uint64_t

from fastnn._kernels.common.functions cimport vexp
from fastnn._kernels.common.streams cimport shuffle as permute
from fastnn._kernels.primitives.vectors cimport LANES, load, real, splat, store_upto, vec, vmin
from fastnn._kernels.team cimport Team


def shuffle(Py_ssize_t[::1] order, uint64_t seed, Team team not None):
    with nogil:
        permute(&order[0], order.shape[0], &seed)


def schedule(
    double start, double end, double first, double last, real[::1] out, Team team not None
):
    """Fill `out` for the steps from `first` on. The values reach `end` at `last`, and then hold.

    The decay is geometric, or linear if an end is 0.
    """
    cdef bint geometric = start and end and start != end
    cdef vec progress, change = splat(log(end) - log(start) if geometric else end - start)
    cdef real[16] lanes
    cdef Py_ssize_t i, n = len(out)
    for i in range(LANES):
        lanes[i] = i
    i = 0
    while i < n:
        progress = vmin((splat(first + i) + load(lanes)) / splat(last), splat(1)) * change
        progress = splat(start) * vexp(progress) if geometric else splat(start) + progress
        store_upto(&out[i], progress, n - i)
        i += LANES

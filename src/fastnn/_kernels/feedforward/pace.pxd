"""Whether short steps are quicker with threads, which depends on how close together the cores are.

Now and then a few steps are timed each way. The results are the same.
"""

from libc.math cimport INFINITY
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from fastnn._kernels.primitives.vectors cimport LANES

cdef enum:
    SHARED_STEPS = 20  # enough for the threads to start
    TRIAL_STEPS = 25
    STEPS_BETWEEN_TRIALS = 500
    SHORTEST = 50000  # in operations on vectors: about seven microseconds
    LONGEST = 600000


cdef struct Pace:  # four doubles, which begin as zeros and carry over from epoch to epoch
    double step, began, shared, alone  # the last two are the quickest steps


cdef inline double _now() noexcept nogil:
    cdef timespec clock
    clock_gettime(CLOCK_MONOTONIC, &clock)
    return clock.tv_sec + 1e-9 * clock.tv_nsec


cdef inline bint begin_step(Pace* pace, double cost) noexcept nogil:
    """Whether this step should use threads. Without a pace there are no trials."""
    if not pace or not SHORTEST < cost / LANES < LONGEST:
        return cost / LANES > SHORTEST
    if not pace.step:
        pace.shared = pace.alone = INFINITY
    if pace.step >= TRIAL_STEPS:
        return pace.shared < 0.95 * pace.alone
    pace.began = _now()
    return pace.step < SHARED_STEPS


cdef inline void end_step(Pace* pace) noexcept nogil:
    """Count a step that had the usual number of rows."""
    if not pace:
        return
    if pace.step < SHARED_STEPS:
        pace.shared = min(pace.shared, _now() - pace.began)
    elif pace.step < TRIAL_STEPS:
        pace.alone = min(pace.alone, _now() - pace.began)
    pace.step = pace.step + 1 if pace.step < STEPS_BETWEEN_TRIALS else 0

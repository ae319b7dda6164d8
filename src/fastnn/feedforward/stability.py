"""The learning rates below which LMS is stable."""

import numpy as np
from scipy.linalg import lapack

from fastnn._core.kernels import kernels
from fastnn._core.threads import serial_blas
from fastnn.feedforward.single_layer import Lesson

MOST_LANCZOS_STEPS = 50
LANCZOS_TOLERANCE = 1e-4


def largest_square(lesson: Lesson) -> float:
    """max |z|^2: a rate below its reciprocal is stable, in whatever order the rows come."""
    linear = kernels("linear", lesson.targets.dtype)
    square = float(linear.largest_square(lesson.inputs, lesson.sample_weight, lesson.team))
    if not np.isfinite(square):
        raise ValueError("The values are too large: their squares overflow. Rescale the data.")
    return square


def largest_eigenvalue(lesson: Lesson, bound: float) -> float:
    """Of the correlation matrix E[z z'], by Lanczos's method, which only passes over the rows.

    `bound` is `largest_square`, the unit in which nothing overflows.
    """
    dtype, size = lesson.targets.dtype, lesson.weights.shape[1]
    correlate = kernels("linear", dtype).correlate
    root = np.sqrt(bound)
    # A start without symmetries is at a right angle to no eigenvector that data are likely to have.
    vector = np.sin(np.arange(1.0, size + 1) ** 2) + 0.5
    diagonal: list[float] = []
    beside: list[float] = []
    previous, estimate = np.zeros(size), 0.0
    with serial_blas():
        length = float(np.linalg.norm(vector))
        for _ in range(min(size, MOST_LANCZOS_STEPS) if bound else 0):
            vector /= length
            image = correlate(
                lesson.inputs, lesson.sample_weight, (vector / root).astype(dtype), lesson.team
            ) / (root * len(lesson.targets))
            diagonal.append(vector @ image)
            vector, previous = image - diagonal[-1] * vector - length * previous, vector
            before, estimate = estimate, lapack.dsterf(diagonal, beside or [0])[0][-1]
            beside.append(length := float(np.linalg.norm(vector)))
            if min(length, estimate - before) <= LANCZOS_TOLERANCE * estimate:
                break
    return float(estimate * bound)

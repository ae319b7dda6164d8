"""The learning rates below which LMS is stable."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from fastnn._core.kernels import kernels
from fastnn._core.least_squares import side_by_side
from fastnn._core.matrices import product
from fastnn._core.principal import scatter
from fastnn._core.threads import serial_blas
from fastnn._core.types import Array
from fastnn.feedforward.single_layer import Lesson

MOST_LANCZOS_STEPS = 50
LANCZOS_TOLERANCE = 1e-4
NARROW = 64  # columns, up to which the Gram matrix costs less than the passes


def largest_square(lesson: Lesson) -> float:
    """max |z|^2: a rate below its reciprocal is stable, in whatever order the rows come."""
    linear = kernels("linear", lesson.targets.dtype)
    square = float(linear.largest_square(lesson.inputs, lesson.sample_weight, lesson.team))
    if not np.isfinite(square):
        raise ValueError("The values are too large: their squares overflow. Rescale the data.")
    return square


def max_stable_rate(lesson: Lesson, square: float, gram: Array | None = None) -> float:
    """1 over the largest eigenvalue of E[z z'], from passes over the rows or from a Gram matrix.

    `square` is `largest_square`, the unit in which nothing overflows.
    """
    if not square:
        return np.inf
    dtype, root = lesson.targets.dtype, np.sqrt(square)
    size = lesson.weights.shape[1] if gram is None else len(gram)
    if gram is None and size <= NARROW:
        rows = side_by_side(
            lesson.inputs, lesson.targets[:, :0], np.zeros(0), lesson.sample_weight, dtype
        )
        gram = scatter(rows._replace(gain=(rows.gain / root).astype(dtype)), lesson.team) * square

    def multiply(vector: Array) -> Array:
        if gram is None:
            image = kernels("linear", dtype).correlate(
                lesson.inputs, lesson.sample_weight, (vector / root).astype(dtype), lesson.team
            )
        else:
            image = product(gram, vector[:, None] / root, lesson.team)[:, 0]
        return image / (root * len(lesson.targets))

    with serial_blas():
        eigenvalue = _largest_eigenvalue(multiply, size) * square
    return 1 / eigenvalue if eigenvalue > 0 else np.inf


def _largest_eigenvalue(multiply: Callable[[Array], Array], size: int) -> float:
    """By Lanczos's method."""
    # A start without symmetries is at a right angle to no eigenvector that data are likely to have.
    vector = np.sin(np.arange(1.0, size + 1) ** 2) + 0.5
    diagonal: list[float] = []
    beside: list[float] = []
    previous, estimate, length = np.zeros(size), 0.0, float(np.linalg.norm(vector))
    for _ in range(min(size, MOST_LANCZOS_STEPS)):
        vector /= length
        image = multiply(vector)
        diagonal.append(float(vector @ image))
        vector, previous = image - diagonal[-1] * vector - length * previous, vector
        before, estimate = estimate, float(lapack.dsterf(diagonal, beside or [0])[0][-1])
        beside.append(length := float(np.linalg.norm(vector)))
        if min(length, estimate - before) <= LANCZOS_TOLERANCE * estimate:
            break
    return estimate

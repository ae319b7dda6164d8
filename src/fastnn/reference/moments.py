"""The terms of the normal equations."""

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.linear import Inputs, rows_of

Problem = tuple[Inputs, Array, Array, Array | None]


def design(problem: Problem, team: object) -> Array:
    inputs, targets, centre, sample_weight = problem
    V = np.hstack([rows_of(inputs), targets - centre])
    return V if sample_weight is None else V * np.sqrt(sample_weight, dtype=float)[:, None]


def moments(problem: Problem, team: object) -> Array:
    V = design(problem, team)
    return V[:, : -len(problem[2])].T @ V

"""Finding the rows that have missing values, gathering them, and filling them in."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.patterns import read


def sum_over_known(X: Array, values: Array, team: object) -> Array:
    return np.where(np.isfinite(X), values, 0).sum(axis=1, dtype=float)


def take_rows(X: Array, rows: Array, team: object) -> Array:
    return X[rows]


def correct_guesses(
    patterns: Any,
    guesses: Array,
    first: Array,
    second: Array | None,
    ridge: float,
    n_steps: int,
    team: object,
) -> None:
    def dots(a: Array, b: Array) -> Array:
        return (a * b).sum(axis=1, keepdims=True) + 1e-20

    known = ~np.isnan(patterns.X)
    left = direction = np.where(known, read(patterns)[0] - guesses, 0)
    for _ in range(n_steps):
        image = direction @ first if second is None else direction @ first @ second
        change, size = known * image + ridge * direction, dots(left, left)
        step = size / dots(direction, change)
        guesses += step * image
        left = left - step * change
        direction = left + dots(left, left) / size * direction

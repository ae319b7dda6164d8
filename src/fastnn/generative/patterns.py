"""The data as the kernels take them, and ways to pick among their rows."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

VALUES_AT_A_TIME = 1 << 19


class Patterns(NamedTuple):
    """The rows (X - offset) gain, which the kernels work out as they read X."""

    X: Array
    offset: Array
    gain: Array
    weights: Array | None = None

    @classmethod
    def scaled(cls, X: Array, offset: Array, scale: Array, weights: Array | None = None) -> Self:
        return cls(X, offset.astype(X.dtype), (1 / scale).astype(X.dtype), weights)

    @property
    def total_weight(self) -> float:
        return len(self.X) if self.weights is None else float(self.weights.sum(dtype=float))


def spread_rows(array: Array, most: int, weights: Array | None = None) -> Array:
    """At most so many rows, evenly spaced, or spaced by their weights."""
    n = min(most, len(array))
    if weights is None:
        return array.take(np.arange(0, n * len(array), len(array)) // n, axis=0)
    edges = weights.cumsum(dtype=float)
    return array.take(edges.searchsorted((np.arange(n) + 0.5) / n * edges[-1]), axis=0)


def row_batches(rows: Array, n_columns: int) -> Iterator[Array]:
    """Parts of a list of rows, small enough for work on them to stay in cache."""
    size = max(256, VALUES_AT_A_TIME // n_columns)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def take_rows(X: Array, rows: Array, team: Team) -> Array:
    return kernels("gaps", X.dtype).take_rows(X, rows, team)


def rows_with_gaps(X: Array, team: Team) -> Array:
    """Infinity counts as a gap here."""
    return sum_over_known(X, np.ones(X.shape[1]), team) < X.shape[1]


def sum_over_known(X: Array, values: Array, team: Team) -> Array:
    """For each row, the sum of the columns' `values` where the row is not NaN."""
    return kernels("gaps", X.dtype).sum_over_known(X, values.astype(X.dtype), team)

"""A table whose rows are scaled as they are read."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.types import Array


class Patterns(NamedTuple):
    """The rows (X - offset) gain, which the kernels work out as they read X."""

    X: Any  # an array; for the kernels of projection and scatter, also a Table
    offset: Array
    gain: Array
    weights: Array | None = None

    @classmethod
    def scaled(cls, X: Any, offset: Array, scale: Array, weights: Array | None = None) -> Self:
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

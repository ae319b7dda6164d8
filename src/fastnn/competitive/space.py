"""The space in which rows are compared with prototypes: a metric, and a scaling of the columns."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

METRICS = ("euclidean", "cosine", "dot", "manhattan")
EUCLIDEAN, COSINE, DOT, MANHATTAN = range(4)


class Space(NamedTuple):
    """Rows enter as (x - offset) factor.

    `zoom` is the part of `factor` that only keeps the squares of very large or small values in
    range. It is a power of two, and is taken out of every result.
    """

    metric: int
    offset: Any = None
    factor: Any = None
    zoom: float = 1.0

    @classmethod
    def around(
        cls, points: Array, metric: str, mean: Array | None = None, scale: Array | None = None
    ) -> Self:
        """The space for values of the size and precision of `points`."""
        code, dtype, width = METRICS.index(metric), points.dtype, points.shape[1]
        if mean is not None and scale is not None:
            factor = np.minimum(1 / scale, np.finfo(dtype).max)
            return cls(code, mean.astype(dtype), factor.astype(dtype))
        size = float(max(np.fmax.reduce(points, axis=None), -np.fmin.reduce(points, axis=None)))
        limits = np.finfo(dtype)
        # Large values shrink no more than they must, in case they are outliers among small ones.
        most = 3 * limits.maxexp // 8
        if code == COSINE or not (size > 2.0**most or float(limits.tiny) < size < 1e-6):
            return cls(code)
        zoom = 2.0 ** ((most if size > 1 else 0) - math.frexp(size)[1])
        return cls(code, np.zeros(width, dtype), np.full(width, zoom, dtype), zoom)

    def enter(self, points: Array) -> Array:
        return points if self.factor is None else (points - self.offset) * self.factor

    def leave(self, points: Array) -> Array:
        return points if self.factor is None else points / self.factor + self.offset

    def targets(self, points: Array, team: Team) -> Array:
        """Points as the search takes them: in the space, and of unit length for the cosine."""
        if self.factor is None and self.metric != COSINE:
            return points
        return kernels("spaces", points.dtype).enter(points, self, team)

    def distances(self, measures: Array, team: Team) -> Array:
        """Turn the kernels' measures, which are contiguous, into distances in place."""
        convert = kernels("spaces", measures.dtype).to_distances
        if measures.size and not convert(measures.reshape(-1), self, team):
            raise ValueError(f"The result is too large for {measures.dtype}. Rescale the data.")
        return measures

    def loss(self, total: float) -> float:
        """From a sum of measures, that of the distances, squared if they are Euclidean."""
        return float(total) / self.zoom / {COSINE: 2, MANHATTAN: 1}.get(self.metric, self.zoom)

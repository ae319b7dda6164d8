"""The space in which rows are compared with prototypes: a metric, and a scaling of the columns."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result

METRICS = ("euclidean", "cosine", "dot", "manhattan")
EUCLIDEAN, COSINE, DOT, MANHATTAN = range(4)


class Space(NamedTuple):
    """Rows enter as (x - offset) factor. Kernels take the first three fields.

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

    def targets(self, prototypes: Array) -> Array:
        """The prototypes as the search takes them: in the space, of unit length for the cosine."""
        entered = self.enter(prototypes)
        return directions(entered) if self.metric == COSINE else entered

    def distances(self, measures: Array, team: Team | None = None) -> Array:
        """Turn the kernels' measures into distances, in place."""
        if self.metric == EUCLIDEAN:
            np.sqrt(measures, out=measures)
        elif self.metric == COSINE:
            measures /= 2
        if self.zoom != 1:
            for _ in range(2 if self.metric == DOT else 1):
                measures /= self.zoom
        return check_result(measures, team)

    def loss(self, measures: Array, weights: Array | None = None) -> float:
        """The sum of the distances, squared if they are Euclidean."""
        terms = measures if weights is None else measures * weights
        total = float(terms.sum(dtype=float)) / self.zoom
        return total / {COSINE: 2, MANHATTAN: 1}.get(self.metric, self.zoom)


def directions(points: Array) -> Array:
    """Rows at unit length. A row of zeros takes the direction of the diagonal."""
    largest = np.abs(points).max(axis=1, keepdims=True)
    points = np.divide(points, largest, out=np.ones_like(points), where=largest > 0)
    return points / np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]

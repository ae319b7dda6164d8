"""The rows of a table, visited in blocks so that no method holds a rows x units table."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastnn._core.kernels import kernels
from fastnn._core.scaling import Columns, describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result
from fastnn.competitive.space import Space

T = TypeVar("T")
BLOCK_ROWS = 2**18
BLOCK_VALUES = 2**21  # of a sparse matrix that are made dense at a time


class Rows:
    """A checked array or CSR matrix, with its weights. `gaps` says that it holds NaN.

    Batch training and its start use only `shape`, `dtype`, `gaps`, `team`, `weight`, `totals`,
    `columns` and `sample`. The last three rest on `fold` and `take`, which rows that are stored
    elsewhere can provide in their own way.
    """

    def __init__(self, X: Any, weights: Array | None, gaps: bool, team: Team) -> None:
        self.X, self.weights, self.gaps, self.team = X, weights, gaps, team
        self.shape: tuple[int, int] = X.shape
        self.dtype = X.dtype

    def map(self, function: Callable[[Any, Array | None, Team], T]) -> Iterator[T]:
        """function(block, its weights, team) for each block, in order."""
        size = self.block_rows
        for span in (slice(start, start + size) for start in range(0, self.shape[0], size)):
            weights = None if self.weights is None else self.weights[span]
            yield function(self.take(span), weights, self.team)

    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """The results of `map`, merged into one."""
        return reduce(merge, self.map(function))

    def take(self, index: Array | slice) -> Array:
        """Some rows, as a dense array."""
        return self.X[index].toarray() if sparse.issparse(self.X) else self.X[index]

    @property
    def block_rows(self) -> int:
        return max(BLOCK_VALUES // self.shape[1], 64) if sparse.issparse(self.X) else BLOCK_ROWS

    def totals(self, space: Space, prototypes: Array) -> Array:
        """For each unit, in the space: the weighted sum of its rows, their weight and measure.

        If values may be missing, there is a weight for each column.
        """
        targets, gaps = space.targets(prototypes, self.team), self.gaps

        def add_up(X: Array, weights: Array | None, team: Team) -> Array:
            return kernels("winners", X.dtype).totals(X, space, targets, weights, gaps, team)

        return self.fold(add_up, operator.add)

    @property
    def weight(self) -> float:
        return self.shape[0] if self.weights is None else float(self.weights.sum(dtype=float))

    def columns(self) -> Columns:
        return self.fold(lambda X, weights, team: describe_columns(X, team, weights), merge_columns)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """At most `size` dense rows and their weights, which together stand for all the rows."""
        n_rows, weights = self.shape[0], self.weights
        if weights is None and n_rows <= size and isinstance(self.X, np.ndarray):
            return self.X, np.full(n_rows, 1 / n_rows)
        if weights is None:
            index = np.arange(n_rows) if n_rows <= size else rng.choice(n_rows, size, replace=False)
        elif np.count_nonzero(weights) <= size:
            index = np.flatnonzero(weights)
            return self.take(index), weights[index] / weights.sum(dtype=float)
        else:
            index = rng.choice(n_rows, size, p=weights / weights.sum(dtype=float))
        return self.take(np.sort(index)), np.full(len(index), 1 / len(index))

    def nearest(self, space: Space, prototypes: Array, k: int = 1) -> Iterator[tuple[Array, Array]]:
        """Block by block, the k nearest units of each row and their measures."""
        targets = space.targets(prototypes, self.team)
        # The kernel is looked up beside the block, whose machine may need another build.
        return self.map(
            lambda X, _, team: kernels("winners", X.dtype).nearest(X, space, targets, k, team)
        )

    def measures(self, space: Space, prototypes: Array) -> Array:
        targets = space.targets(prototypes, self.team)
        measure = kernels("winners", self.dtype).all_measures
        return self._table(lambda X, _, team: measure(X, space, targets, None, team))

    def filled(self, space: Space, prototypes: Array) -> Array:
        """A dense copy, with each NaN taken from the winner, or the mean prototype if all are."""
        targets, mean = space.targets(prototypes, self.team), prototypes.mean(axis=0, dtype=float)

        def fill(X: Array, _: Array | None, team: Team) -> Array:
            units = kernels("winners", X.dtype).nearest(X, space, targets, 1, team)[0].ravel()
            filled = kernels("spaces", X.dtype).fill_gaps(X, prototypes, units, team)
            filled[blank_rows(X)] = mean
            return filled

        return self._table(fill)

    def _table(self, function: Callable[[Any, Array | None, Team], Array]) -> Array:
        if isinstance(self.X, np.ndarray):
            return function(self.X, None, self.team)
        return self.gather(self.map(function))

    def stepper(self, space: Space) -> tuple[Any, Any, int]:
        """The online kernel, bound to these rows; its precision; and the most steps for a call."""
        online_steps = kernels("kohonen", self.dtype).online_steps

        def steps(order: Array, *arguments: Any) -> Any:
            X = self.X
            if sparse.issparse(X):
                X, order = self.take(order), np.arange(len(order))
            return online_steps(X, space, self.gaps, order, *arguments)

        return steps, self.dtype, self.block_rows

    def labels(self, space: Space, prototypes: Array) -> Array:
        return self.gather(units[:, 0] for units, _ in self.nearest(space, prototypes))

    def winners(self, space: Space, prototypes: Array) -> tuple[Array, Array]:
        if isinstance(self.X, np.ndarray):  # blocks would only have to be joined
            search, targets = kernels("winners", self.dtype), space.targets(prototypes, self.team)
            units, measures = search.nearest(self.X, space, targets, 1, self.team)
        else:
            units, measures = map(np.vstack, zip(*self.nearest(space, prototypes), strict=True))
        return units[:, 0], space.distances(measures, self.team)[:, 0]

    def average(self, parts: Iterator[Array]) -> float:
        """The weighted mean of one value per row, given block by block."""
        total, end = 0.0, 0
        for part in parts:
            start, end = end, end + len(part)
            terms = part if self.weights is None else part * self.weights[start:end]
            total += terms.sum(dtype=float)
        return check_result(np.array([total / self.weight])).item()

    def gather(self, parts: Iterator[Array]) -> Array:
        """Join the blocks' results, without holding them twice."""
        first = next(parts)
        if len(first) == self.shape[0]:
            return first
        joined = np.empty((self.shape[0], *first.shape[1:]), first.dtype)
        joined[: len(first)], end = first, len(first)
        for part in parts:
            joined[end : end + len(part)] = part
            end += len(part)
        return joined


def merge_columns(a: Columns, b: Columns) -> Columns:
    weight = a.weight + b.weight
    share = b.weight / np.where(weight > 0, weight, 1)
    shift = b.mean - a.mean
    variance = (1 - share) * (a.deviation**2 + share * shift**2) + share * b.deviation**2
    ends = np.where([[a.weight > 0], [b.weight > 0]], [[a.low, a.high], [b.low, b.high]], np.nan)
    low, high = np.nan_to_num([np.fmin(*ends[:, 0]), np.fmax(*ends[:, 1])])
    return Columns(weight, a.mean + share * shift, np.sqrt(variance), low, high)


def blank_rows(X: Array) -> Array:
    """The rows that are all NaN."""
    suspects = np.flatnonzero(np.isnan(X[:, 0]))
    for column in range(1, X.shape[1]):
        if not (suspects := suspects[np.isnan(X[suspects, column])]).size:
            break
    return suspects

"""Rows that are nearly all zeros, compared with the prototypes through their other entries alone.

That takes the expansion |x|^2 - 2 x.w + |w|^2, which cancels, so it is done in float64, and not at
all if some values dwarf the rest.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import sklearn  # its packages load at their first use
from scipy import sparse
from sklearn.utils.extmath import row_norms

from fastnn._core.kernels import kernels
from fastnn._core.types import Array
from fastnn._core.validation import as_numbers
from fastnn.competitive.rows import BLOCK_ROWS, BLOCK_VALUES, Rows
from fastnn.competitive.space import COSINE, MANHATTAN, Space

MOST_DENSITY = 0.2
MOST_COLUMNS = np.iinfo(np.int32).max


def sparse_rows(X: Any, *arguments: Any) -> Rows:
    """A CSR matrix in the form that is quickest, with the other arguments of `Rows`."""
    if is_very_sparse(X):
        return SparseRows(X, *arguments)
    return Rows(X.toarray() if X.shape[0] * X.shape[1] <= BLOCK_VALUES else X, *arguments)


def is_very_sparse(X: Any) -> bool:
    if X.shape[1] > MOST_COLUMNS or not 0 < X.nnz <= MOST_DENSITY * X.shape[0] * X.shape[1]:
        return False
    sizes = np.sort(np.abs(X.data[:: len(X.data) // 1000 + 1]))
    typical, largest = float(sizes[len(sizes) // 2]), float(max(X.data.max(), -X.data.min()))
    return 1e-30 < largest < min(1e5 * typical, 1e30)  # which NaN fails too


class SparseRows(Rows):
    """Falls back on dense blocks in a space that would fill in the zeros."""

    def measures(self, space: Space, prototypes: Array) -> Array:
        if (entries := self._entries(space)) is None:
            return super().measures(space, prototypes)
        measure = kernels("sparse_winners", float).all_measures
        targets = self._targets(space, prototypes)
        return measure(entries, space.metric, targets, self.dtype, self.team)

    def nearest(self, space: Space, prototypes: Array, k: int = 1) -> Iterator[tuple[Array, Array]]:
        if (entries := self._entries(space)) is None:
            return super().nearest(space, prototypes, k)
        search, targets = kernels("sparse_winners", float).nearest, self._targets(space, prototypes)
        units, measures = search(entries, space.metric, targets, k, self.team)
        return iter([(units, measures.astype(self.dtype, copy=False))])

    def totals(self, space: Space, prototypes: Array) -> Array:
        if (entries := self._entries(space)) is None:
            return super().totals(space, prototypes)
        add_up, targets = kernels("sparse_winners", float).totals, self._targets(space, prototypes)
        weights = None if self.weights is None else self.weights.astype(float)
        return add_up(entries, space.metric, targets, weights, self.team)

    def stepper(self, space: Space) -> tuple[Any, Any, int]:
        if (entries := self._entries(space)) is None:
            return super().stepper(space)
        steps = partial(kernels("kohonen", float).sparse_steps, entries, space.metric)
        return steps, np.dtype(float), BLOCK_ROWS

    def _targets(self, space: Space, prototypes: Array) -> Array:
        return space.targets(prototypes, self.team).astype(float, copy=False)

    def _entries(self, space: Space) -> Any:
        """The rows in the space, as the kernels take them, or None if they are not sparse there."""
        if space.factor is not None or space.metric == MANHATTAN:
            return None
        return self._directions if space.metric == COSINE else self._plain

    @cached_property
    def _plain(self) -> Any:
        return _entries_of(self.X)

    @cached_property
    def _directions(self) -> Any:
        X = sparse.csr_array(self._plain[::-1], self.shape)
        empty = row_norms(X)[:, None] == 0
        if empty.sum() * X.shape[1] > X.nnz:
            return None
        diagonals = sparse.csr_array(empty) @ sparse.csr_array(np.ones((1, X.shape[1])))
        return _entries_of(sklearn.preprocessing.normalize(X + diagonals, copy=False))


def _entries_of(X: Any) -> tuple[Array, Array, Array]:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    columns, values = as_numbers("X", X.indices, np.int32), as_numbers("X", X.data, float)
    return X.indptr.astype(np.intp), columns, values

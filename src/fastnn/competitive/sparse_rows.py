"""Rows that are nearly all zeros, compared with the prototypes through their other entries alone.

That takes the expansion |x|^2 - 2 x.w + |w|^2, which cancels, so it is done in float64, and not at
all if some values dwarf the rest.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from fastnn._core.kernels import kernels
from fastnn._core.types import Array
from fastnn.competitive.rows import BLOCK_ROWS, BLOCK_VALUES, Rows
from fastnn.competitive.space import COSINE, MANHATTAN, Space

MOST_DENSITY = 0.1


def is_very_sparse(X: Any) -> bool:
    if not sparse.issparse(X) or not 0 < X.nnz <= MOST_DENSITY * X.shape[0] * X.shape[1]:
        return False
    sizes = np.abs(X.data)
    typical = float(np.median(sizes[:: len(sizes) // 1000 + 1]))
    return 1e-30 < float(sizes.max()) < min(1e5 * typical, 1e30)  # which NaN fails too


class SparseRows(Rows):
    """Falls back on dense blocks in a space that would fill in the zeros."""

    def measures(self, space: Space, prototypes: Array) -> Array:
        if self._entries(space) is None:
            return super().measures(space, prototypes)
        size = max(BLOCK_VALUES // len(prototypes), self.shape[1])
        parts = self._search(space, prototypes, 0, size)
        return self.gather(table.astype(self.dtype, copy=False) for _, table in parts)

    def nearest(self, space: Space, prototypes: Array, k: int = 1) -> Iterator[tuple[Array, Array]]:
        if self._entries(space) is None:
            return super().nearest(space, prototypes, k)
        parts = self._search(space, prototypes, k, BLOCK_ROWS)
        return ((units, measures.astype(self.dtype)) for units, measures in parts)

    def totals(self, space: Space, prototypes: Array) -> Array:
        if (entries := self._entries(space)) is None:
            return super().totals(space, prototypes)
        starts, columns, values = entries
        units, measures = (a[:, 0] for a in next(self._search(space, prototypes, 1, len(starts))))
        weights = np.ones(len(units)) if self.weights is None else self.weights.astype(float)
        lengths, (n_units, width) = np.diff(starts), prototypes.shape
        cells = np.repeat(units.astype(np.intp) * width, lengths)
        cells += columns
        values = values if self.weights is None else np.repeat(weights, lengths) * values
        sums = np.bincount(cells, values, n_units * width)
        rest = (np.bincount(units, terms, n_units) for terms in (weights, weights * measures))
        return np.column_stack([sums.reshape(-1, width), *rest])

    def stepper(self, space: Space) -> tuple[Any, Any, int]:
        if (entries := self._entries(space)) is None:
            return super().stepper(space)
        steps = partial(kernels("kohonen", float).sparse_steps, entries, space.metric)
        return steps, np.dtype(float), BLOCK_ROWS

    def _search(
        self, space: Space, prototypes: Array, k: int, size: int
    ) -> Iterator[tuple[Array, Array]]:
        starts, *rest = self._entries(space)
        search = kernels("sparse_winners", float).nearest
        targets = np.asarray(space.targets(prototypes, self.team), float, order="C")
        for row in range(0, self.shape[0], size):
            yield search((starts[row : row + size + 1], *rest), space.metric, targets, k, self.team)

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
        return _entries_of(normalize(X + diagonals, copy=False))


def _entries_of(X: Any) -> tuple[Array, Array, Array]:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X.indptr.astype(np.intp), X.indices.astype(np.intp), np.ascontiguousarray(X.data, float)

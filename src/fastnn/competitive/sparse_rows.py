"""Rows that are nearly all zeros, compared with the prototypes through their other entries alone.

That takes the expansion |x|^2 - 2 x.w + |w|^2, which cancels, so it is done in float64, and not at
all if some values dwarf the rest.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from fastnn._core.kernels import kernels
from fastnn._core.types import Array
from fastnn.competitive.rows import BLOCK_ROWS, BLOCK_VALUES, Rows, Totals
from fastnn.competitive.space import COSINE, DOT, MANHATTAN, Space

MOST_DENSITY = 0.03


def is_very_sparse(X: Any) -> bool:
    if not sparse.issparse(X) or not 0 < X.nnz <= MOST_DENSITY * X.shape[0] * X.shape[1]:
        return False
    sizes = np.abs(X.data)
    typical = float(np.median(sizes[:: len(sizes) // 1000 + 1]))
    return 1e-30 < float(sizes.max()) < min(1e5 * typical, 1e30)  # which NaN fails too


class SparseRows(Rows):
    """Falls back on dense blocks in a space that would fill in the zeros."""

    def measures(self, space: Space, prototypes: Array) -> Array:
        if (X := self._entered(space)) is None:
            return super().measures(space, prototypes)
        return self.gather(table.astype(self.dtype) for table in _tables(X, space, prototypes))

    def nearest(self, space: Space, prototypes: Array, k: int = 1) -> Iterator[tuple[Array, Array]]:
        if (X := self._entered(space)) is None:
            return super().nearest(space, prototypes, k)
        return (_least(table, k, self.dtype) for table in _tables(X, space, prototypes))

    def totals(self, space: Space, prototypes: Array) -> Totals:
        if (X := self._entered(space)) is None:
            return super().totals(space, prototypes)
        parts = (_least(table, 1, float) for table in _tables(X, space, prototypes))
        units, measures = (np.concatenate(part)[:, 0] for part in zip(*parts, strict=True))
        weights = np.ones(len(units)) if self.weights is None else self.weights.astype(float)
        lengths, (n_units, width) = np.diff(X.indptr), prototypes.shape
        cells = np.repeat(units.astype(np.intp) * width, lengths) + X.indices
        sums = np.bincount(cells, np.repeat(weights, lengths) * X.data, n_units * width)
        counts = np.bincount(units, weights, n_units)[:, None]
        return Totals(sums.reshape(-1, width), counts, space.loss(measures, weights), weights.sum())

    def stepper(self, space: Space) -> tuple[Any, Any, int]:
        if (X := self._entered(space)) is None:
            return super().stepper(space)
        entries = X.indptr.astype(np.intp), X.indices.astype(np.intp), X.data

        def steps(*arguments: Any) -> Any:
            return kernels("kohonen", float).sparse_steps(entries, space.metric, *arguments)

        return steps, np.dtype(float), BLOCK_ROWS

    def _entered(self, space: Space) -> Any:
        """The rows in the space, or None if they would not be sparse there."""
        if space.factor is not None or space.metric == MANHATTAN:
            return None
        X = sparse.csr_array(self.X, dtype=float, copy=True)
        X.sum_duplicates()
        if space.metric != COSINE:
            return X
        empty = row_norms(X)[:, None] == 0
        if empty.sum() * X.shape[1] > X.nnz:
            return None
        diagonals = sparse.csr_array(empty) @ sparse.csr_array(np.ones((1, X.shape[1])))
        return normalize(X + diagonals, copy=False)


def _tables(X: Any, space: Space, prototypes: Array) -> Iterator[Array]:
    """Block by block, the measure between each row and each prototype."""
    columns = np.array(space.targets(prototypes).T, float, order="C")
    squares, size = np.einsum("ij,ij->j", columns, columns), max(BLOCK_VALUES // len(prototypes), 1)
    for start in range(0, X.shape[0], size):
        block = X[start : start + size]
        table = -block @ columns
        if space.metric != DOT:
            table += table + squares + row_norms(block, squared=True)[:, None]
            np.maximum(table, 0, out=table)
        yield table


def _least(table: Array, k: int, dtype: Any) -> tuple[Array, Array]:
    units, measures = np.empty((len(table), k), np.int32), np.empty((len(table), k), dtype)
    for rank in range(k):
        units[:, rank] = table.argmin(axis=1)
        cells = np.arange(len(table)), units[:, rank]
        measures[:, rank], table[cells] = table[cells], np.inf
    return units, measures

"""Rows that stay on a Dask cluster's workers, which run the kernels and send back sums."""

import operator
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, validate_data

from fastnn._core.lazy import shared, whole_rows
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import check_sample_weight
from fastnn.competitive.rows import Rows

T = TypeVar("T")
FAN_IN = 8


class DaskRows(Rows):
    """Nothing is persisted here: whether the blocks are kept or read again is the user's choice."""

    def __init__(self, model: Any, X: Any, sample_weight: Any, team: Team, *, reset: bool) -> None:
        X = whole_rows(X)
        validate_data(model, np.zeros((1, X.shape[1])), reset=reset)
        self.X, self.team = X, team
        self.dtype = np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
        blocks = X.to_delayed().ravel()
        survey = dask.delayed(partial(_survey, get_tags(model).input_tags.allow_nan))
        lengths, gaps = zip(*dask.compute(*map(survey, blocks)), strict=True)
        if not any(lengths):
            raise ValueError("X has no rows.")
        self.shape, self.gaps = (sum(lengths), X.shape[1]), any(gaps)
        self.blocks = [block for block, length in zip(blocks, lengths, strict=True) if length]
        lengths = tuple(filter(None, lengths))
        self.starts = np.cumsum([0, *lengths])

        # The start draws its sample by weight, so the weights are needed here too.
        self.weights = check_sample_weight(sample_weight, self.shape[0], self.dtype)
        self.block_weights = [None] * len(lengths)
        if self.weights is not None:
            self.block_weights = list(
                da.from_array(self.weights, (lengths,)).persist().to_delayed()
            )

    def map(self, function: Callable[[Any, Array | None, Team], T]) -> Iterator[T]:
        visits = self._visits(lambda rows: list(rows.map(function)))
        return (_aligned(part) for parts in dask.compute(*visits) for part in parts)

    def fold(self, function: Callable[..., T], merge: Callable[[T, T], T]) -> T:
        """Merged on the workers, in a fixed tree: the result does not depend on who does what."""
        parts = self._visits(operator.methodcaller("fold", function, merge))
        join = dask.delayed(partial(reduce, merge))
        while len(parts) > 1:
            parts = [join(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
        return _aligned(parts[0].compute())

    def take(self, index: Any) -> Array:
        """`index` is in rising order."""
        groups = np.split(index, np.searchsorted(index, self.starts[1:-1]))
        visits = [
            dask.delayed(_pick)(block, self.shape[1], self.dtype, group - start)
            for block, group, start in zip(self.blocks, groups, self.starts, strict=False)
            if len(group)
        ]
        return np.concatenate(dask.compute(*visits))

    def _visits(self, action: Callable[[Rows], Any]) -> list[Any]:
        visit = shared(partial(_visit, action, self.shape[1], self.dtype, self.gaps))
        pairs = zip(self.blocks, self.block_weights, strict=True)
        return [dask.delayed(operator.call)(visit, *pair) for pair in pairs]


def _survey(allow_nan: bool, block: Any) -> tuple[int, bool]:
    """A block's length, and whether it has gaps."""
    finite = "allow-nan" if allow_nan else True
    block = check_array(
        block, "csr", ensure_all_finite=finite, ensure_min_samples=0, input_name="X"
    )
    values = block.data if sparse.issparse(block) else block
    return block.shape[0], allow_nan and bool(np.isnan(values).any())


def _visit(
    action: Callable[[Rows], T],
    width: int,
    dtype: Any,
    gaps: bool,
    block: Any,
    weights: Array | None = None,
) -> T:
    """Dask runs a task on each of a worker's threads, so the kernels take one."""
    if sparse.issparse(block):
        block = block.tocsr().astype(dtype, copy=False)
    else:
        block = np.require(block, dtype, ["C", "A"])
    if block.shape[1:] != (width,) or (weights is not None and len(weights) != block.shape[0]):
        raise ValueError(f"A block has the shape {block.shape}, which is not what X declares.")
    weights = None if weights is None else np.require(weights, requirements="A")
    with thread_team(1) as team:
        return action(Rows(block, weights, gaps, team))


def _aligned(result: T) -> T:
    """Arrays arrive as views of a message, at any address."""
    return deepcopy(result)


def _pick(block: Any, width: int, dtype: Any, index: Array) -> Array:
    return _visit(operator.methodcaller("take", index), width, dtype, True, block)

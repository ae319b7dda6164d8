"""Picking among a table's rows."""

from collections.abc import Iterator

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

VALUES_AT_A_TIME = 1 << 19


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

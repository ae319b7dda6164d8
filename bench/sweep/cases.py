"""What a family's module gives the sweep, and the data that it gets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

CASES = {}


class Race(NamedTuple):
    """`ours` must leave `n_threads` at None, and give the same work at every call."""

    name: str
    ours: Callable
    peer_name: str = ""
    peer: Callable | None = None
    has_reference: bool = True


def case(most_values):
    """Register a generator of races on (X, y, rng), where X has at most so many values.

    Whatever it draws from `rng` must not depend on the number of rows.
    """

    def register(function):
        CASES[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = (
            function,
            most_values,
        )
        return function

    return register


def log_uniform(rng, low, high):
    return round(float(np.exp(rng.uniform(np.log(low), np.log(max(low, high))))))


def draw_shape(rng, most_values, large):
    """A large table has twice the case's most values."""
    n_columns = log_uniform(rng, 2, min(3000, most_values // 50))
    most_rows = most_values // n_columns
    return 2 * most_rows if large else log_uniform(rng, 50, most_rows), n_columns


def make_table(n_rows, n_columns, dtype, seed):
    """Overlapping clusters near a subspace, and each row's class."""
    rng = np.random.default_rng(seed)
    n_classes, rank = rng.integers(2, 11), min(n_columns, 8)
    centres, axes = rng.normal(size=(n_classes, rank)), rng.normal(size=(rank, n_columns))
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X = (centres[y] + 0.5 * rng.normal(size=(n_rows, rank))).astype(dtype) @ axes.astype(dtype)
    X += 0.5 * rng.standard_normal(X.shape, dtype)
    return X, y


def with_gaps(X, share=0.2):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)

"""Single passes over a table: checking it, and summing its rows or columns up."""

import numpy as np

from fastnn._core.types import Array


def all_finite(X: Array, allow_nan: bool, team: object) -> bool:
    return bool(not np.isinf(X).any() if allow_nan else np.isfinite(X).all())


def first_largest(X: Array, team: object) -> Array:
    return X.argmax(axis=1)


def column_sums(X: Array, weights: Array | None, origin: Array, team: object) -> tuple[Array, ...]:
    w = ~np.isnan(X) * (1.0 if weights is None else weights[:, None].astype(float))
    d = np.nan_to_num(X - origin)
    low = np.where(w > 0, X, np.inf).min(axis=0).astype(float)
    high = np.where(w > 0, X, -np.inf).max(axis=0).astype(float)
    return w.sum(axis=0), (w * d).sum(axis=0), (w * d * d).sum(axis=0), low, high

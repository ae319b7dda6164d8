"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won."""

from typing import Any

import numpy as np

from fastnn._core.types import Array

EUCLIDEAN, COSINE, DOT, MANHATTAN = range(4)


def in_space(X: Array, space: Any) -> Array:
    metric, offset, factor = space[:3]
    if factor is not None:
        X = (X - offset) * factor
    if metric == COSINE:
        X = np.where(X.any(axis=1, keepdims=True), X, 1)
        X = X / np.abs(X).max(axis=1, keepdims=True)
        X = X / np.linalg.norm(X, axis=1, keepdims=True)
    return X


def measure(x: Array, w: Array, metric: int) -> Array:
    terms = -x * w if metric == DOT else np.abs(x - w) if metric == MANHATTAN else (x - w) ** 2
    return np.where(np.isnan(x), 0, terms).sum(axis=-1)


def all_measures(X: Array, space: Any, prototypes: Array, team: object) -> Array:
    X = in_space(X, space)
    return np.stack([measure(X, w, space[0]) for w in prototypes], axis=1)


def nearest(X: Array, space: Any, prototypes: Array, k: int, team: object) -> tuple[Array, Array]:
    measures = all_measures(X, space, prototypes, team)
    units = np.argsort(measures, axis=1, kind="stable")[:, :k]
    return units.astype(np.int32), np.take_along_axis(measures, units, axis=1)


def unit_sums(
    X: Array,
    space: Any,
    units: Array,
    weights: Array | None,
    n_units: int,
    gaps: bool,
    team: object,
) -> Array:
    X = in_space(X, space).astype(float)
    terms = np.hstack([np.nan_to_num(X), ~np.isnan(X) if gaps else np.ones((len(X), 1))])
    totals = np.zeros((n_units, terms.shape[1]))
    np.add.at(totals, units, terms if weights is None else terms * weights[:, None])
    return totals

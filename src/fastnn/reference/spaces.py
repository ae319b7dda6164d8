"""Single passes that take rows into a space, and results out of it."""

from typing import Any

import numpy as np

from fastnn._core.types import Array

EUCLIDEAN, COSINE, DOT, MANHATTAN = range(4)


def enter(X: Array, space: Any, team: object = None) -> Array:
    metric, offset, factor = space[:3]
    X = X.copy() if factor is None else (X - offset) * factor
    if metric == COSINE:
        X = np.where(X.any(axis=1, keepdims=True), X, 1)
        X = X / np.abs(X).max(axis=1, keepdims=True)
        X = X / np.linalg.norm(X, axis=1, keepdims=True)
    return X


def fill_gaps(X: Array, fillers: Array, units: Array, team: object) -> Array:
    return np.where(np.isnan(X), fillers[units], X)


def measure(x: Array, w: Array, metric: int) -> Array:
    terms = -x * w if metric == DOT else np.abs(x - w) if metric == MANHATTAN else (x - w) ** 2
    return np.where(np.isnan(x), 0, terms).sum(axis=-1)


def measure_edges(points: Array, metric: int, edges: Array, team: object) -> Array:
    return measure(points[edges[0]], points[edges[1]], metric)


def to_distances(measures: Array, space: Any, team: object) -> bool:
    metric, *_, zoom = space
    measures[:] = (np.sqrt(measures) if metric == EUCLIDEAN else measures) / zoom
    measures /= {COSINE: 2, DOT: zoom}.get(metric, 1)
    return bool(np.isfinite(measures).all())

"""Winner-take-all: the nearest prototypes of each row, and the sums of the rows that each won."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.spaces import enter, measure


def all_measures(X: Array, space: Any, prototypes: Array, edges: Any, team: object) -> Array:
    X = enter(X, space)
    table = np.stack([measure(X, w, space[0]) for w in prototypes], axis=1)
    return table if edges is None else np.minimum.reduceat(table, edges[:-1], axis=1)


def least(measures: Array, k: int) -> tuple[Array, Array]:
    units = np.argsort(measures, axis=1, kind="stable")[:, :k]
    return units.astype(np.int32), np.take_along_axis(measures, units, axis=1)


def nearest(X: Array, space: Any, prototypes: Array, k: int, team: object) -> tuple[Array, Array]:
    return least(all_measures(X, space, prototypes, None, team), k)


def totals(
    X: Array, space: Any, prototypes: Array, weights: Array | None, gaps: bool, team: object
) -> Array:
    units, measures = nearest(X, space, prototypes, 1, team)
    X = enter(X, space).astype(float)
    terms = np.hstack([np.nan_to_num(X), ~np.isnan(X) if gaps else np.ones((len(X), 1)), measures])
    table = np.zeros((len(prototypes), terms.shape[1]))
    np.add.at(table, units[:, 0], terms if weights is None else terms * weights[:, None])
    return table

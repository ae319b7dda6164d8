"""The online Kohonen rule, with a neighbourhood on a grid and a conscience."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.spaces import COSINE, EUCLIDEAN, MANHATTAN, enter, measure
from fastnn.reference.sparse_winners import from_entries

GAUSSIAN, BUBBLE, MEXICAN_HAT = range(3)


def squared_steps(neighborhood: Any, unit: int) -> Array:
    _, _, *periods, row_spacing_squared, n_rows, n_columns = neighborhood
    rows, columns = np.divmod(np.arange(n_rows * n_columns), n_columns)
    places = np.array([columns + (row_spacing_squared != 1) * (rows % 2) / 2, rows])
    steps = np.abs(places.T - places[:, unit])
    return np.minimum(steps, periods - steps) ** 2 @ [1, row_spacing_squared]


def online_steps(
    X: Array,
    space: Any,
    gaps: bool,
    order: Array,
    prototypes: Array,
    rates: Array,
    radii: Array,
    neighborhood: Any,
    conscience: Any,
    team: object,
) -> tuple[Array, Array]:
    kind, neighbor_rate = neighborhood[:2]
    penalty, decay, biases = conscience
    metric = space[0]
    winners, measures = np.empty(len(order), np.int32), np.empty(len(order), X.dtype)
    for step, x in enumerate(enter(X[order], space)):
        own = found = measure(x, prototypes, metric)
        if metric == COSINE:
            found = measure(x, enter(prototypes, (COSINE, None, None)), metric)
        distances = {EUCLIDEAN: np.sqrt(np.abs(found)), COSINE: found / 2}.get(metric, found)
        winners[step] = winner = np.argmin(distances - biases)
        measures[step] = found[winner]
        biases[:] = np.where(np.arange(len(biases)) == winner, biases - penalty, biases * decay)

        apart = squared_steps(neighborhood, int(winner)) / max(radii[step] ** 2, 1e-12)
        h = neighbor_rate * (apart < 1.000001 if kind == BUBBLE else np.exp(-apart / 2))
        if kind == MEXICAN_HAT:
            rival = (2 if metric == MANHATTAN else 4) * own[winner]
            h = h * np.where(own < rival, 1 - apart, np.maximum(1 - apart, 0))
        h = np.where(apart == 0, 1, h).astype(X.dtype)
        prototypes += rates[step] * h[:, None] * np.where(np.isnan(x), 0, x - prototypes)
    return winners, measures


def sparse_steps(
    entries: Any, metric: int, order: Array, prototypes: Array, *arguments: Any
) -> tuple[Array, Array]:
    X = from_entries(entries, prototypes.shape[1]).toarray()
    return online_steps(X, (metric, None, None), False, order, prototypes, *arguments)

"""Winner-take-all on CSR rows."""

from typing import Any

import numpy as np
from scipy import sparse

from fastnn._core.types import Array
from fastnn.reference.spaces import DOT
from fastnn.reference.winners import least


def from_entries(entries: Any, width: int) -> Any:
    return sparse.csr_array(entries[::-1], (len(entries[0]) - 1, width))


def all_measures(entries: Any, metric: int, prototypes: Array, dtype: Any, team: object) -> Array:
    X = from_entries(entries, prototypes.shape[1])
    table = -X @ prototypes.T
    if metric != DOT:
        table = ((X**2).sum(axis=1)[:, None] + 2 * table + (prototypes**2).sum(axis=1)).clip(0)
    return table.astype(dtype, order="C")


def nearest(
    entries: Any, metric: int, prototypes: Array, k: int, team: object
) -> tuple[Array, Array]:
    return least(all_measures(entries, metric, prototypes, prototypes.dtype, team), k)


def totals(
    entries: Any, metric: int, prototypes: Array, weights: Array | None, team: object
) -> Array:
    units, measures = nearest(entries, metric, prototypes, 1, team)
    terms = sparse.hstack(
        [from_entries(entries, prototypes.shape[1]), np.ones_like(measures), measures]
    )
    wins = np.arange(len(prototypes))[:, None] == units.T
    return np.ascontiguousarray(wins * (1.0 if weights is None else weights) @ terms)

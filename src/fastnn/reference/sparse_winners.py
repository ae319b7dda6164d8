"""Winner-take-all on CSR rows."""

from typing import Any

import numpy as np
from scipy import sparse

from fastnn._core.types import Array
from fastnn.reference.spaces import DOT


def nearest(
    entries: Any, metric: int, prototypes: Array, k: int, team: object
) -> tuple[Array, Array]:
    starts, columns, values = entries
    span, shape = slice(starts[0], starts[-1]), (len(starts) - 1, prototypes.shape[1])
    X = sparse.csr_array((values[span], columns[span], starts - starts[0]), shape)
    table = -X @ prototypes.T
    if metric != DOT:
        table = ((X**2).sum(axis=1)[:, None] + 2 * table + (prototypes**2).sum(axis=1)).clip(0)
    units = np.argsort(table, axis=1, kind="stable")[:, :k]
    return units.astype(np.int32), np.take_along_axis(table, units, axis=1) if k else table

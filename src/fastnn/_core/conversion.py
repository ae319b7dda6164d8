"""Arrays and data frames of numbers, as the C-ordered float tables that kernels read."""

import sys
from typing import Any

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
LONG_COLUMN = 20_000  # pandas takes as long to hand over a column as to copy so many values


def number_type(X: Any) -> np.dtype | None:
    """The common type of a plain array or data frame of numbers, that is not empty; or None."""
    if type(X) in (np.ndarray, np.memmap):
        return X.dtype if X.ndim == 2 and X.size and X.dtype.kind in "biuf" else None
    if type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None) and X.size:
        types = set(X.dtypes.to_numpy())
        if all(isinstance(one, np.dtype) and one.kind in "biuf" for one in types):
            return np.result_type(*types)
    return None


def as_rows(X: Any, common_type: np.dtype, team: Team) -> Array:
    """In float32 if that is the common type, and else in float64; copied only if it must be."""
    dtype = common_type if common_type in FLOATS else FLOATS[0]
    if not isinstance(X, np.ndarray) and len(X) > LONG_COLUMN:
        parts = [column.to_numpy()[:, None] for _, column in X.items()]
    else:
        X = np.asarray(X) if isinstance(X, np.ndarray) else X.to_numpy(dtype)
        if X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned:
            return X
        parts = [X]
    return kernels("conversion", dtype).in_rows(parts, dtype, team)

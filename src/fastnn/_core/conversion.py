"""Arrays and data frames of numbers, as the C-ordered float tables that kernels read."""

import sys
from typing import Any

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
READABLE = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u2", "u1", "b1")))
LONG_COLUMN = 20_000  # pandas takes as long to hand over a column as to copy so many values


class Table:
    """Arrays of any type and layout, side by side, that stand for one array of a float type.

    The kernels of linear maps convert it as they read it, which spares them a copy.
    """

    def __init__(self, parts: list[Array], dtype: np.dtype) -> None:
        self.parts = [
            p if p.dtype in READABLE and p.flags.aligned else p.astype(dtype) for p in parts
        ]
        self.dtype, self.shape = dtype, (len(parts[0]), sum(part.shape[1] for part in parts))

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.hstack(self.parts, dtype=dtype or self.dtype)


def number_type(X: Any) -> np.dtype | None:
    """The common type of a plain array or data frame of numbers, that is not empty; or None."""
    if type(X) in (np.ndarray, np.memmap):
        return X.dtype if X.ndim == 2 and X.size and X.dtype.kind in "biuf" else None
    if type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None) and X.size:
        types = set(X.dtypes.to_numpy())
        if all(isinstance(one, np.dtype) and one.kind in "biuf" for one in types):
            return np.result_type(*types)
    return None


def as_table(X: Any, common_type: np.dtype) -> Array | Table:
    """In float32 if that is the common type, and else in float64. An array is C-ordered."""
    dtype = common_type if common_type in FLOATS else FLOATS[0]
    if not isinstance(X, np.ndarray) and len(X) > LONG_COLUMN:
        return Table([column.to_numpy()[:, None] for _, column in X.items()], dtype)
    X = np.asarray(X) if isinstance(X, np.ndarray) else X.to_numpy(dtype)
    is_ready = X.dtype == dtype and X.flags.c_contiguous and X.flags.aligned
    return X if is_ready else Table([X], dtype)


def in_rows(X: Array | Table, team: Team) -> Array:
    return kernels("conversion", X.dtype).in_rows(X, team) if isinstance(X, Table) else X


def as_rows(X: Any, common_type: np.dtype, team: Team) -> Array:
    """`as_table`, but always an array."""
    return in_rows(as_table(X, common_type), team)

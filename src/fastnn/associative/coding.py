"""Binary data in the user's coding, and as the +1 and -1 that the kernels take."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from fastnn._core.conversion import number_type
from fastnn._core.kernels import kernels
from fastnn._core.lazy import refuse_dask
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import record_columns


class Coding(NamedTuple):
    dtype: np.dtype
    off: int  # 0 or -1

    def decode(self, signs: Array, team: Team) -> Array:
        values = kernels("coding", np.float64).decode(signs, _narrow(self.dtype), self.off, team)
        return values.astype(self.dtype, copy=False)


def check_binary(
    estimator: Any, X: Any, team: Team, *, reset: bool, off: int
) -> tuple[Array, Coding]:
    """X as new rows of +1 and -1, and its coding; `off` is assumed if X holds nothing but ones."""
    if isinstance(X, np.ndarray) and number_type(X) is not None:
        record_columns(estimator, X, reset)
    else:
        refuse_dask(estimator, X)
        X = validate_data(estimator, X, reset=reset, ensure_all_finite=False)

    readable = X.astype(_narrow(X.dtype), copy=not X.flags.aligned)
    signs, zeros, minus_ones = kernels("coding", np.float64).encode(readable, team)
    if zeros or minus_ones:
        off = 0 if not minus_ones or X.dtype.kind in "bu" else off if zeros else -1
        return signs, Coding(X.dtype, off)
    if X.dtype.kind == "b":  # a view of bytes other than 0 and 1
        return check_binary(estimator, X.view(np.uint8) > 0, team, reset=reset, off=off)
    values = np.unique(X)
    found = ", ".join(map(str, values[:5])) + (", ..." if len(values) > 5 else "")
    raise ValueError(
        f"{type(estimator).__name__} takes binary patterns: +1 and -1, or 1 and 0, or booleans. "
        f"X holds {found}{' (NaN or inf)' if not np.isfinite(values).all() else ''}. "
        "Binarise it first, for example with X > threshold."
    )


def _narrow(dtype: np.dtype) -> np.dtype:
    """The kernels read up to 8 bytes a value."""
    return dtype if dtype.itemsize <= 8 else np.dtype(float)

"""Binary data in the user's coding, and as the +1 and -1 that the kernels take."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import validate_data

from fastnn._core.lazy import refuse_dask
from fastnn._core.types import Array


class Coding(NamedTuple):
    dtype: np.dtype
    off: int  # 0 or -1

    def decode(self, signs: Array) -> Array:
        return (signs if self.off else signs > 0).astype(self.dtype)


def check_binary(estimator: Any, X: Any, *, reset: bool, off: int) -> tuple[Array, Coding]:
    """X as new rows of +1 and -1, and its coding; `off` is assumed if X holds nothing but ones."""
    # scikit-learn's checks take longer than a small recall, so plain arrays skip them.
    if not (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size
        and X.dtype.kind in "biuf"
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == estimator.n_features_in_)
    ):
        refuse_dask(estimator, X)
        X = validate_data(estimator, X, reset=reset)
    elif reset:
        estimator.n_features_in_ = X.shape[1]

    on = np.equal(X, 1, order="C")
    n_off = X.size - np.count_nonzero(on)
    for candidate in (0,) if X.dtype.kind in "bu" else (off, -1 - off):
        if np.count_nonzero(np.equal(X, candidate)) == n_off:
            signs = on.view(np.int8)
            signs += signs
            signs -= 1
            return signs, Coding(X.dtype, candidate)
    values = np.unique(X)
    found = ", ".join(map(str, values[:5])) + (", ..." if len(values) > 5 else "")
    raise ValueError(
        f"{type(estimator).__name__} takes binary patterns: +1 and -1, or 1 and 0, or booleans. "
        f"X holds {found}{' (NaN or inf)' if not np.isfinite(values).all() else ''}. "
        "Binarise it first, for example with X > threshold."
    )

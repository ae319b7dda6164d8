"""What the single linear layers share: checked targets and outputs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array

from fastnn._core.matrices import product
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_finite_samples, check_result, check_shaped, require_memory


def require_fitted(model: Any, attribute: str) -> None:
    """scikit-learn's `check_is_fitted` takes longer than a small prediction."""
    if not hasattr(model, attribute):
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")


def require_targets(model: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )


def check_targets(model: Any, y: Any, n_rows: int, dtype: DTypeLike) -> Array:
    """Real targets, of one or two dimensions."""
    require_targets(model, y)
    if type(y) is not np.ndarray or y.dtype.kind not in "biuf" or not y.size:
        y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    return check_shaped("y", y, (n_rows,) if y.ndim < 2 else (n_rows, None), dtype)


def require_room_for_weights(n_outputs: int, n_inputs: int) -> None:
    job = f"A layer of {n_inputs:,} inputs and {n_outputs:,} outputs"
    require_memory(16 * n_outputs * n_inputs, job, "Use fewer columns.")


def affine(X: Array, weights: Array, bias: Array, team: Team) -> Array:
    """X W' + b, for checked arrays of one precision."""
    return check_result(product(X, weights.T, team, bias), team)


def layer_outputs(model: Any, X: Array, weights: Array, bias: Array, team: Team) -> Array:
    """`affine` for rows that were not scanned: a value that is not finite spoils its outputs."""
    try:
        return affine(X, weights, bias, team)
    except ValueError:
        check_finite_samples(model, X)
        raise

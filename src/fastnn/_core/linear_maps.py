"""What the single linear layers share: checked targets, least squares and outputs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack, lstsq
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team, serial_blas
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped

# The normal equations lose as many digits as their condition number has.
LEAST_RECIPROCAL_CONDITION = 1e-9
NEEDS_NO_REFINEMENT = 1e-4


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


def affine(X: Array, weights: Array, bias: Array, team: Team) -> Array:
    """X W' + b, for checked arrays of one precision."""
    return kernels("dense", X.dtype).affine(X, weights, bias, team)


def least_squares(Z: Array, T: Array, precision: DTypeLike) -> Array:
    """pinv(Z) T, transposed, for float64 matrices of data that were given in `precision`."""
    with serial_blas():
        solution = _by_normal_equations(Z, T)
        if solution is None:
            cutoff = max(np.finfo(float).eps * max(Z.shape), 4 * float(np.finfo(precision).eps))
            solution = lstsq(Z, T, cond=cutoff, check_finite=False)[0]
    return np.ascontiguousarray(solution.T)


def _by_normal_equations(Z: Array, T: Array) -> Array | None:
    """Several times as fast as the singular values, but None unless Z has full rank to spare."""
    tall = Z.shape[0] >= Z.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        gram = Z.T @ Z if tall else Z @ Z.T
    lengths = np.sqrt(gram.diagonal())
    if not np.isfinite(lengths).all() or lengths.max() < 1e-100:
        return None
    # A column of zeros, such as a pixel that is always blank, gets a zero weight.
    lengths[lengths == 0] = 1
    gram /= np.outer(lengths, lengths)
    np.fill_diagonal(gram, 1)
    norm = abs(gram).sum(axis=1).max()
    factor, failed = lapack.dpotrf(gram.T, overwrite_a=True)
    reciprocal_condition = 0 if failed else lapack.dpocon(factor, norm)[0]
    if reciprocal_condition < LEAST_RECIPROCAL_CONDITION:
        return None

    def solve(targets: Array) -> Array:
        right = (targets.T @ Z).T if tall else targets
        left = lapack.dpotrs(factor, right / lengths[:, None])[0] / lengths[:, None]
        return left if tall else Z.T @ left

    solution = solve(T)
    if reciprocal_condition < NEEDS_NO_REFINEMENT:
        solution += solve(T - Z @ solution)
    return solution

"""Checks on data and fitted attributes. Kernels trust what has passed through here."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from fastnn._core.conversion import FLOATS, Table, as_table, in_rows, number_type
from fastnn._core.kernels import kernels
from fastnn._core.lazy import refuse_dask
from fastnn._core.threads import Team
from fastnn._core.types import Array, Seed


def check_samples(
    estimator: Any,
    X: Any,
    team: Team,
    *,
    reset: bool,
    allow_nan: bool = False,
    accept_csr: bool = False,
    scan: bool = True,
) -> Any:
    """X as a C-ordered float table, copied only if it is not one already.

    `reset` records its columns on the estimator; otherwise they must match the recorded ones.
    Without `scan`, it is left to the caller to notice values that are not finite.
    """
    X = check_table(estimator, X, reset=reset, accept_csr=accept_csr)
    if accept_csr and sparse.issparse(X):
        X.check_format()
        check_finite_samples(estimator, X, allow_nan)
        return X
    X = in_rows(X, team)
    if scan:
        scan_samples(estimator, X, team, allow_nan)
    return X


def check_table(estimator: Any, X: Any, *, reset: bool, accept_csr: bool = False) -> Array | Table:
    """`check_samples` without the scan, and without the copy."""
    if (common_type := number_type(X)) is not None:
        record_columns(estimator, X, reset)  # scikit-learn's other checks outlast a prediction
        return as_table(X, common_type)
    refuse_dask(estimator, X)
    accepted = "csr" if accept_csr else False
    X = validate_data(
        estimator, X, reset=reset, dtype=FLOATS, accept_sparse=accepted, ensure_all_finite=False
    )
    return X if sparse.issparse(X) else as_table(X, X.dtype)


def scan_samples(estimator: Any, X: Array, team: Team, allow_nan: bool = False) -> None:
    """Refuse rows that hold infinity or, unless that is allowed, NaN."""
    if not kernels("columns", X.dtype).all_finite(X, allow_nan, team):
        check_finite_samples(estimator, X, allow_nan)


def record_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Or, without `reset`, check the number and the names of the columns against the record."""
    names = getattr(estimator, "feature_names_in_", None)
    if isinstance(X, np.ndarray):
        if reset and names is None:
            estimator.n_features_in_ = X.shape[1]
        agrees = names is None
    else:
        agrees = not reset and names is not None and X.columns.tolist() == list(names)
    if not agrees or X.shape[1] != estimator.n_features_in_:
        validate_data(estimator, X, reset=reset, skip_check_array=True)


def check_finite_samples(estimator: Any, X: Any, allow_nan: bool = False) -> None:
    """In scikit-learn's words, but whatever its settings: kernels rely on it."""
    with config_context(assume_finite=False):
        name = type(estimator).__name__
        assert_all_finite(X, allow_nan=allow_nan, estimator_name=name, input_name="X")


def as_numbers(name: str, value: Any, dtype: DTypeLike, *, copy: bool = False) -> Array:
    """An aligned, C-ordered array."""
    try:
        array = np.array(value, dtype=dtype, order="C", copy=copy or None)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    return array if array.flags.aligned else array.copy()


def check_shaped(
    name: str,
    value: Any,
    shape: tuple[int | None, ...],
    dtype: DTypeLike,
    *,
    copy: bool = False,
    team: Team | None = None,
) -> Array:
    """A given start or a fitted attribute, as a finite C-ordered array; None is any length."""
    array = as_numbers(name, value, dtype, copy=copy)
    if array.ndim != len(shape) or any(
        found != wanted if wanted is not None else found == 0
        for found, wanted in zip(array.shape, shape, strict=True)
    ):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have the shape {wanted}, but has {array.shape}.")
    if not _all_finite(array, team):
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def check_result(values: Array, team: Team | None = None) -> Array:
    """An answer, unless finite input has overflowed on the way to it."""
    if not _all_finite(values, team):
        raise ValueError(f"The result is too large for {values.dtype}. Rescale the data.")
    return values


def _all_finite(values: Array, team: Team | None = None) -> bool:
    if values.size < 5000 or values.dtype not in FLOATS:
        return bool(np.isfinite(values).all())
    row = values.ravel("K")[None]
    return kernels("columns", row.dtype).all_finite(row, False, team or Team())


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


def check_sample_weight(weights: ArrayLike | None, n_rows: int, dtype: DTypeLike) -> Array | None:
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
    checked = check_shaped("sample_weight", weights, (n_rows,), dtype)
    if checked.min() < 0:
        raise ValueError("sample_weight cannot be negative.")
    if not checked.any():
        raise ValueError("sample_weight must have at least one weight that is not zero.")
    return checked


def as_counts(weights: Array) -> Array:
    """Weights on the scale of one to a row, so that their sum says how much evidence there is."""
    used = weights[weights > 0]
    return weights / float(np.clip(1, used.min(), used.mean(dtype=float)))


def make_rng(random_state: Seed) -> np.random.Generator:
    """A generator of the model's own, so that its state can be stored with the model."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        random_state = int.from_bytes(random_state.bytes(16))
    return np.random.default_rng(random_state)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Refuse a job that is larger than the machine's memory, before any of it is allocated."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if n_bytes > total:
        raise MemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB, but this machine has "
            f"{total / 1e9:,.1f} GB. {remedy}"
        )

"""What the family's estimators share around a fit."""

from typing import Any

import numpy as np
from scipy import sparse

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped, scan_samples
from fastnn.competitive.rows import Rows


def find_gaps(model: Any, X: Any, allow_nan: bool, team: Team) -> bool:
    """Whether X holds NaN. Infinity is refused."""
    if sparse.issparse(X):
        return bool(np.isnan(X.data).any())
    if gaps := not kernels("columns", X.dtype).all_finite(X, False, team):
        scan_samples(model, X, team, allow_nan)
    return gaps


def chosen_scaling(rows: Rows, standardize: bool | str) -> tuple[Array | None, Array | None]:
    if standardize and (columns := rows.columns()).should_standardize(standardize):
        return columns.mean, columns.scale
    return None, None


def checked_scaling(model: Any) -> tuple[Array | None, Array | None]:
    """`mean_` and `scale_`, which are None or absent if the columns are not standardised."""
    if getattr(model, "scale_", None) is None:
        return None, None
    shape = (model.n_features_in_,)
    return (
        check_shaped("mean_", model.mean_, shape, np.float64),
        check_shaped("scale_", model.scale_, shape, np.float64),
    )


def prototype_labels(model: Any) -> Array:
    labels, shape = np.asarray(model.prototype_labels_), (len(model.prototypes_),)
    if labels.shape != shape:
        raise ValueError(f"prototype_labels_ must have the shape {shape}, but has {labels.shape}.")
    return labels

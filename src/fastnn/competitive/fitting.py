"""What the family's estimators share around a fit."""

from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.competitive.rows import Rows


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


def checked_labels(y: Any, n_rows: int, *, distinct: bool = False) -> Array:
    """Class labels. Unless they are meant to be `distinct`, too many draw a warning."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)} labels.")
    if not distinct or y.dtype.kind == "f":
        check_classification_targets(y)
    return y


def prototype_labels(model: Any) -> Array:
    labels, shape = np.asarray(model.prototype_labels_), (len(model.prototypes_),)
    if labels.shape != shape:
        raise ValueError(f"prototype_labels_ must have the shape {shape}, but has {labels.shape}.")
    return labels

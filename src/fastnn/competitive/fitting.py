"""What the family's estimators share around a fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from fastnn._core.types import Array
from fastnn._core.validation import check_shaped


@contextmanager
def all_or_nothing(model: Any) -> Iterator[None]:
    """If the block fails, put the model's attributes back as they were."""
    before = dict(vars(model))
    if "loss_curve_" in before:
        model.loss_curve_ = list(model.loss_curve_)
    try:
        yield
    except Exception:
        vars(model).clear()
        vars(model).update(before)
        raise


def require_fitted(model: Any) -> None:
    if not hasattr(model, "prototypes_"):
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")


def checked_scaling(model: Any) -> tuple[Array | None, Array | None]:
    """`mean_` and `scale_`, which are None or absent if the columns are not standardised."""
    if getattr(model, "scale_", None) is None:
        return None, None
    shape = (model.n_features_in_,)
    return (
        check_shaped("mean_", model.mean_, shape, np.float64),
        check_shaped("scale_", model.scale_, shape, np.float64),
    )

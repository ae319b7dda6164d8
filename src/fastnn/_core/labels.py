"""Class labels, as every classifier that can be trained in parts reads them."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fastnn._core.types import Array


def number_labels(model: Any, y: Any, n_rows: int, classes: Any, reset: bool) -> Array:
    """Each row's place in `classes_`, which `reset` records: from `classes`, or else from y."""
    # scikit-learn's checks are slow, and a plain column of integers or strings needs none.
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuU":
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    if len(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(y)}.")
    if reset:
        model.classes_ = np.unique(y if classes is None else classes)
        if len(model.classes_) < 2:
            raise ValueError(
                "There is only one class; at least two are needed. "
                "partial_fit takes the full list as `classes`."
            )
    elif classes is not None and not np.array_equal(np.unique(classes), model.classes_):
        raise ValueError(f"classes must stay {model.classes_}, as at the first call.")
    numbers = np.searchsorted(model.classes_, y).clip(max=len(model.classes_) - 1)
    if (unknown := model.classes_[numbers] != y).any():
        raise ValueError(
            f"y holds {np.unique(y[unknown])}, which the classes {model.classes_} lack. "
            "Name them all in the first call: partial_fit(X, y, classes=...)."
        )
    return numbers

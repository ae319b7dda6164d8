"""Class labels, as every classifier that can be trained in parts reads them."""

import sys
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fastnn._core.types import Array


def number_labels(model: Any, y: Any, n_rows: int, classes: Any, reset: bool) -> Array:
    """Each row's place in `classes_`, which `reset` records: from `classes`, or else from y."""
    labels, places = distinct_labels(y, n_rows)
    if reset:
        model.classes_ = np.unique(labels if classes is None else classes)
        if len(model.classes_) < 2:
            raise ValueError(
                "There is only one class; at least two are needed. "
                "partial_fit takes the full list as `classes`."
            )
    elif classes is not None and not np.array_equal(np.unique(classes), model.classes_):
        raise ValueError(f"classes must stay {model.classes_}, as at the first call.")
    return class_numbers(model, labels).take(places)


def class_numbers(model: Any, labels: Array, name: str = "y") -> Array:
    """Each label's place in `classes_`."""
    numbers = np.searchsorted(model.classes_, labels).clip(max=len(model.classes_) - 1)
    if (unknown := model.classes_[numbers] != labels).any():
        raise ValueError(
            f"{name} holds {labels[unknown]}, which the classes {model.classes_} lack. "
            "Name them all in the first call: partial_fit(X, y, classes=...)."
        )
    return numbers


def distinct_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """The checked labels, in no set order, and each row's place among them."""
    if type(y) is getattr(sys.modules.get("pandas"), "Series", None) and y.dtype.kind == "O":
        places, words = y.factorize(use_na_sentinel=False)  # without a Python string for each row
        if words.hasnans:
            raise ValueError("Input y contains NaN, or another mark of a missing label.")
        labels = column_or_1d(words.to_series())
    else:
        is_plain = type(y) is np.ndarray and y.ndim == 1
        labels, places = _distinct(y if is_plain else column_or_1d(y, warn=True))
    if len(places) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(places)}.")
    if labels.dtype.kind not in "biuU":
        assert_all_finite(labels, input_name="y")
        # Twice each, or scikit-learn would warn that they look like the targets of a regression.
        check_classification_targets(labels.repeat(2))
    return labels, places


def _distinct(y: Array) -> tuple[Array, Array]:
    """Sorting the rows can take longer than a fit."""
    if (
        y.dtype.kind in "biu"
        and len(y)
        and -len(y) < (low := int(y.min())) <= int(y.max()) < len(y)
    ):
        steps = np.subtract(y, low, dtype=np.intp, casting="unsafe")
        found = np.bincount(steps) > 0
        return (np.flatnonzero(found) + low).astype(y.dtype), (found.cumsum() - 1).take(steps)
    seen: dict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(seen.__getitem__, y.tolist()), np.intp, len(y))
    return np.fromiter(seen, y.dtype, len(seen)), places

"""Scores by name: a model's own methods, and scikit-learn's scorers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import get_scorer, get_scorer_names

from fastnn._core.catalog import refuse_unknown
from fastnn.tables import Examples

METHODS = ("quantization_error", "topographic_error", "reconstruction_error")
# scikit-learn negates errors. Here they go by their own names too, with their own sign.
ERRORS = [name.removeprefix("neg_") for name in get_scorer_names() if name.startswith("neg_")]
NAMES = ["score", *METHODS, *ERRORS, *get_scorer_names()]


def check_scores(model: Any, names: Sequence[str]) -> None:
    refuse_unknown(names, NAMES, "There is no score")
    for name in names:
        if not hasattr(model, name if name in ("score", *METHODS) else "predict"):
            raise ValueError(f"{type(model).__name__} cannot be scored by {name!r}: set scores.")


def needs_target(model: Any, name: str) -> bool:
    return is_classifier(model) if name == "score" else name not in METHODS


def measure(model: Any, name: str, test: Examples) -> float:
    if name in METHODS:
        return float(np.mean(getattr(model, name)(test.X)))
    if name == "score":
        return float(model.score(test.X, test.y))
    if name in ERRORS:
        return -float(get_scorer(f"neg_{name}")(model, test.X, test.y))
    return float(get_scorer(name)(model, test.X, test.y))

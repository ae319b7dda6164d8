"""What a model makes of a table's columns."""

from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fastnn.tables.table import Examples


def is_filter(model: Any) -> bool:
    return hasattr(model, "process")


def needs_target(model: Any) -> bool:
    return is_filter(model) or get_tags(model).target_tags.required or takes_stimulus(model)


def takes_stimulus(model: Any) -> bool:
    """An associator's target is its unconditioned stimulus."""
    return has_fit_parameter(model, "unconditioned")


def takes_numbers(model: Any) -> bool:
    """Whether its targets are numbers, and not labels."""
    return is_filter(model) or is_regressor(model) or takes_stimulus(model)


def learns_from_target(model: Any) -> bool:
    return takes_numbers(model) or is_classifier(model)


def allows_nan(model: Any) -> bool:
    return get_tags(model).input_tags.allow_nan


def train(model: Any, examples: Examples) -> Any:
    if is_filter(model):
        model.process(examples.X[:, 0] if examples.X.shape[1] == 1 else examples.X, examples.y)
        return model
    if takes_stimulus(model):
        return model.fit(examples.X, unconditioned=examples.y)
    return model.fit(examples.X, examples.y if learns_from_target(model) else None)

"""What "auto" means. The figures were chosen on held-out parts of training sets."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fastnn._core.network import ACTIVATIONS
from fastnn._core.patterns import Patterns
from fastnn._core.types import Array
from fastnn.generative.inverter import Inverter
from fastnn.generative.solvers import AdamSettings
from fastnn.generative.view import View

SCHEDULE = 300
MANY_STARTS = 4
RATE_BY_STEEPNESS = 0.0105
LOGISTIC, TANH = ACTIVATIONS.index("logistic"), ACTIVATIONS.index("tanh")


def n_components(model: Any) -> int:
    return int(model.n_components or math.ceil(math.sqrt(model.n_features_in_)))


def is_pca(model: Any, layout: Array, missing: float) -> bool:
    """Whether principal components are the exact answer, with nothing asked that rules them out."""
    return (
        model.solver == "auto"
        and isinstance(model.init, str)
        and model.init == "pca"
        and len(layout) == 1
        and not (layout[0, 2] or missing or model.positive)
        and model.alpha in ("auto", 0)
        and model.code_alpha in ("auto", 0)
    )


def penalties(
    model: Any, layout: Array, residual: float, missing: float, n_rows: float
) -> tuple[float, float]:
    """The penalties on weights and codes. `residual` is the variance per value that PCA leaves."""
    hidden, share = layout[:-1, 2], 1.0
    if hidden.any():
        # A ReLU layer can pass its scale on to the next; a saturating one cannot.
        alpha = residual * (1.2 if np.isin(hidden, (LOGISTIC, TANH)).any() else 22)
        share = 1 / 15
        code_alpha = share * alpha
    else:
        # Missing values leave the codes uncertain, and weights fitted to them should trust less.
        base, on_weights, on_codes = (0.01, 0.01, 0.3) if layout[-1, 2] else (0, 0.5, 1)
        alpha = min(base, 2 * residual) + on_weights * residual * missing * n_rows
        code_alpha = min(base, 2 * residual) + on_codes * residual * min(1, 10 * missing)
    if model.alpha != "auto":
        alpha, code_alpha = model.alpha, share * model.alpha
    return float(alpha), float(code_alpha if model.code_alpha == "auto" else model.code_alpha)


def n_starts(model: Any, layout: Array) -> int:
    if model.n_starts != "auto":
        return int(model.n_starts)
    return MANY_STARTS if layout[:-1, 2].any() else 1


def starts_needed(inverter: Inverter, sample: Patterns) -> int:
    """One guess serves a saturating layer on grey pixels, but often misleads it on categories."""
    one, two = (replace(inverter, n_starts=n).invert(sample)[1].sum() for n in (1, 2))
    return MANY_STARTS if one > 1.1 * two else 1


def n_batches(model: Any, layout: Array, n_rows: int) -> int:
    """One layer learns fastest from all rows at once; deeper networks need many small steps."""
    if model.batch_size == "auto":
        return 1 if len(layout) == 1 else min(max(n_rows // 256, 1), 64)
    return math.ceil(n_rows / (model.batch_size or n_rows))


def adam_settings(
    model: Any, layout: Array, steepness: float, n_batches: int, n_clamped: int
) -> AdamSettings:
    """A given learning rate is the weights'; one below the default slows the codes alike."""
    if len(layout) == 1:
        rate, code_rate = RATE_BY_STEEPNESS * steepness / math.sqrt(n_batches), 0.135
        averaging = 0.89, 0.76, 0.035
    else:
        rate, code_rate, averaging = 0.03, 0.3, (0.9, 0.99, 0)
    if model.learning_rate != "auto" and model.solver_ == "adam":
        rate, code_rate = model.learning_rate, code_rate * min(1, model.learning_rate / rate)
    penalties, positive = (model.alpha_, model.code_alpha_), bool(model.positive)
    return AdamSettings(rate, code_rate, 0, *averaging, *penalties, positive, n_clamped)


def sharpening(model: Any, view: View) -> float:
    """From 0 to 1. Steps at a low rate could not keep up with growing weights."""
    usual_rate = RATE_BY_STEEPNESS * view.steepness
    rate = usual_rate if model.learning_rate == "auto" else model.learning_rate
    return float(min(view.saturation / 0.75, rate / usual_rate, 1))


def step_size(model: Any, layout: Array, steepness: float) -> float:
    """Armijo's first step, or the online rule's rate."""
    if model.learning_rate != "auto":
        return model.learning_rate
    return 1.0 if model.solver_ == "armijo" else (0.06 if len(layout) == 1 else 0.2) * steepness**2


def schedule(model: Any) -> int:
    return int(model.schedule_epochs or max(SCHEDULE, model.max_iter))

"""What "auto" means. The figures were chosen on held-out parts of training sets."""

import math
from typing import Any

import numpy as np

from fastnn._core.network import ACTIVATIONS
from fastnn._core.types import Array

SCHEDULE = 300
LOGISTIC, TANH = ACTIVATIONS.index("logistic"), ACTIVATIONS.index("tanh")
K = dict(
    deep=22,
    sat=1.2,
    ratio=15,
    gap=0.0,
    gapc=0.0,
    deeprate=0.03,
    deepcode=0.3,
    online=1.0,
    idrate=0.02,
)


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
        alpha = residual * (K["sat"] if np.isin(hidden, (LOGISTIC, TANH)).any() else K["deep"])
        share = 1 / K["ratio"]
    elif layout[-1, 2]:
        alpha = 0.01
    else:
        alpha = 0.0
    code_alpha = share * alpha
    if not hidden.any():
        alpha += K["gap"] * residual * missing * n_rows
        code_alpha += K["gapc"] * residual * (missing > 0)
    if model.alpha != "auto":
        alpha, code_alpha = model.alpha, share * model.alpha
    return float(alpha), float(code_alpha if model.code_alpha == "auto" else model.code_alpha)


def n_batches(model: Any, layout: Array, n_rows: int) -> int:
    """One layer learns fastest from all rows at once; deeper networks need many small steps."""
    if model.batch_size == "auto":
        return 1 if len(layout) == 1 else min(max(n_rows // 256, 1), 64)
    return math.ceil(n_rows / (model.batch_size or n_rows))


def rates(model: Any, layout: Array, steepness: float, n_batches: int) -> tuple[float, float]:
    """The solver's rate, and Adam's for the codes, which keeps its ratio to it."""
    if model.solver_ == "armijo":
        rate = code_rate = 1.0
    elif model.solver_ == "online":
        rate = code_rate = K["online"] * steepness**2 / 10
    elif len(layout) == 1:
        rate, code_rate = K["idrate"] * steepness / math.sqrt(n_batches), 0.2
    else:
        rate, code_rate = K["deeprate"], K["deepcode"]
    if model.learning_rate == "auto":
        return rate, code_rate
    return model.learning_rate, code_rate * min(1, model.learning_rate / rate)


def adam_betas(layout: Array) -> tuple[float, float]:
    return (0.89, 0.97) if len(layout) == 1 else (0.9, 0.99)


def schedule(model: Any) -> int:
    return int(model.schedule_epochs or max(SCHEDULE, model.max_iter))

"""What "auto" means for the architecture, the solver, the penalty and early stopping."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastnn._core.network import count_weights, make_layout
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.feedforward.multilayer.solvers import MINI_BATCH, SECOND_ORDER

MOST_SECOND_ORDER_WEIGHTS = 4000
WIDE = 100


class Choices(NamedTuple):
    layout: Array
    solver: str
    alpha: float
    early_stopping: bool


def choose(model: Any, output: str, n_rows: int, resumed: bool, streaming: bool) -> Choices:
    """A small table gets a small network and the evidence's penalty; the rest get Adam."""
    sizes, solver = model.hidden_layer_sizes, model.solver
    if isinstance(sizes, str) and resumed:
        sizes = fitted_sizes(model)
    elif isinstance(sizes, str):
        sizes = 10 if solver in SECOND_ORDER else WIDE
        if solver == "auto" and not streaming and _suits_evidence(model, n_rows):
            sizes = _narrow_size(model, n_rows) or WIDE
    layout = make_layout(model.n_features_in_, sizes, model.n_outputs_, "tanh", output)
    if solver == "auto":
        solver = "adam"
        if not streaming and _is_small(model, count_weights(layout), n_rows):
            solver = "lbfgs"
            if _suits_evidence(model, n_rows):
                solver = "bayes" if model.alpha == "auto" else "lm"
    _refuse_if_too_large(solver, count_weights(layout))

    activation = model.activation
    if isinstance(activation, str) and activation == "auto":
        wide = solver in MINI_BATCH and layout[:-1, 1].min(initial=WIDE) >= 32
        activation = model.activations_[:-1] if resumed else "relu" if wide else "tanh"
    layout = make_layout(model.n_features_in_, sizes, model.n_outputs_, activation, output)

    automatic = model.solver == "auto" and not streaming
    alpha, early_stopping = model.alpha, model.early_stopping
    if alpha == "auto":
        alpha = 0.0
        if solver == "bayes":
            alpha = min(0.3, n_rows / 300)  # only where the estimates begin
        elif automatic:
            alpha = min(1.0, n_rows / 500) if _classifies(model) else min(2.0, n_rows / 50)
    if early_stopping == "auto":
        rows_to_spare = n_rows >= (10_000 if _classifies(model) else 1000)
        early_stopping = automatic and solver == "adam" and rows_to_spare and model.tol > 0
    return Choices(layout, solver, float(alpha), bool(early_stopping) and not streaming)


def fitted_sizes(model: Any) -> list[int]:
    return [max(np.size(intercept), 1) for intercept in model.intercepts_[:-1]]


def _classifies(model: Any) -> bool:
    return hasattr(model, "classes_")


def _narrow_size(model: Any, n_rows: int) -> int | None:
    """As many units as second-order training can afford, if they are enough for the table."""
    n_out = model.n_outputs_
    weights_per_unit = model.n_features_in_ + 1 + n_out
    size = min(max(int(200 / math.sqrt(n_out) / weights_per_unit), 2), 12)
    enough = size >= max(n_rows / 400, 2 * n_out)
    affordable = _is_small(model, size * weights_per_unit + n_out, n_rows)
    return size if enough and affordable else None


def _suits_evidence(model: Any, n_rows: int) -> bool:
    """It takes a handful of rows for noise, and does no better than a fixed penalty on classes."""
    return n_rows >= 10 and not _classifies(model)


def _is_small(model: Any, n_weights: int, n_rows: int) -> bool:
    return n_weights * math.sqrt(model.n_outputs_) <= 400 and n_rows <= 5000


def _refuse_if_too_large(solver: str, n_weights: int) -> None:
    if solver in SECOND_ORDER and n_weights > MOST_SECOND_ORDER_WEIGHTS:
        raise ValueError(
            f"solver={solver!r} factorises a matrix of all pairs of weights, so it takes at most "
            f"{MOST_SECOND_ORDER_WEIGHTS:,} weights, and this network has {n_weights:,}. "
            "Use solver='lbfgs', 'scg' or 'adam', or a smaller network."
        )
    copies = 35 if solver == "lbfgs" else 12
    require_memory(8 * copies * n_weights, "Training", "Use smaller hidden_layer_sizes.")

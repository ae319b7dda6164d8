"""What "auto" means for the architecture, the solver, the penalty and early stopping."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import count_weights, make_layout
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.feedforward.multilayer import penalty
from fastnn.feedforward.multilayer.solvers import MINI_BATCH, SECOND_ORDER

MOST_SECOND_ORDER_WEIGHTS = 4000
WIDE = 100
MANY_FEATURES = 50


class Choices(NamedTuple):
    layout: Array
    solver: str
    alpha: float
    early_stopping: bool
    memorises: bool  # so few rows for the features that a classifier soon fits them all
    starts_on_axes: bool  # a regressor with more features than rows: see `OnAxes`


def choose(
    model: Any, output: str, examples: Examples, total_weight: float, resumed: bool, streaming: bool
) -> Choices:
    """A small table gets a small network and the evidence's penalty; the rest get Adam."""
    sizes, solver, n_rows = model.hidden_layer_sizes, model.solver, examples.n_rows
    automatic = solver == "auto" and not streaming
    # The evidence takes a handful of rows for noise, and on classes a fixed penalty does as well.
    has_evidence = total_weight >= 10 and not _classifies(model)
    narrow = _narrow_size(model, n_rows) if automatic and has_evidence else None
    # Settings that only the mini-batch solvers have must not be ignored.
    in_batches = {model.batch_size or "auto", model.learning_rate, model.momentum} != {"auto"}
    if isinstance(sizes, str):
        if resumed or not isinstance(model.init, str):
            sizes = hidden_sizes(model.intercepts_ if resumed else model.init[1])
        else:
            sizes = (not in_batches and narrow) or (10 if solver in SECOND_ORDER else WIDE)
    layout = make_layout(model.n_features_in_, sizes, model.n_outputs_, "tanh", output)
    if automatic and not in_batches and _is_small(model, count_weights(layout), n_rows):
        solver = ("bayes" if model.alpha == "auto" else "lm") if has_evidence else "lbfgs"
    elif solver == "auto":
        solver = "adam" if model.momentum == "auto" else "sgd"
    _refuse_if_too_large(solver, count_weights(layout))

    activation = model.activation
    if isinstance(activation, str) and activation == "auto":
        wide = solver in MINI_BATCH and layout[:-1, 1].min(initial=WIDE) >= 32
        activation = model.activations_[:-1] if resumed else "relu" if wide else "tanh"
    layout = make_layout(model.n_features_in_, sizes, model.n_outputs_, activation, output)

    rows_to_spare = n_rows >= (10_000 if _classifies(model) else 1000)
    if model.alpha != "auto":
        alpha = float(model.alpha)
    elif solver == "bayes":
        alpha = min(0.3, total_weight / 300)  # only where the estimates begin
    elif resumed and (automatic or streaming):
        alpha = model.alpha_
    elif not automatic:
        alpha = 0.0
    elif _classifies(model):
        # With many features a pilot is slow, and a weaker penalty than usual does not help.
        modest = model.n_features_in_ < MANY_FEATURES and not rows_to_spare
        with_pilot = solver == "adam" and modest and model.augment is None
        alpha = penalty.for_classes(model, examples, total_weight, with_pilot)
    else:
        alpha = penalty.for_numbers(model, examples, total_weight, with_pilot=bool(narrow))

    early_stopping = model.early_stopping
    if early_stopping == "auto":
        early_stopping = automatic and solver in MINI_BATCH and rows_to_spare and model.tol > 0
    few_rows = model.n_features_in_ >= max(n_rows / 3, MANY_FEATURES) and model.augment is None
    memorises = automatic and solver == "adam" and examples.cross_entropy and few_rows
    wide_numbers = not _classifies(model) and model.n_features_in_ >= max(n_rows, MANY_FEATURES)
    special = in_batches or early_stopping or rows_to_spare or model.input_noise or model.augment
    on_axes = automatic and solver == "adam" and wide_numbers and model.standardize and not special
    # A weaker penalty does not undo the noise that long steps on the axes leave in the weights.
    penalised = alpha * n_rows >= 0.1 * total_weight
    holds_out = bool(early_stopping) and not streaming
    return Choices(layout, solver, alpha, holds_out, memorises, bool(on_axes and penalised))


def hidden_sizes(intercepts: Any) -> list[int]:
    return [max(np.size(intercept), 1) for intercept in list(intercepts)[:-1]]


def _classifies(model: Any) -> bool:
    return hasattr(model, "classes_")


def _narrow_size(model: Any, n_rows: int) -> int | None:
    """As many units as second-order training can afford, if they are enough for the table."""
    n_out = model.n_outputs_
    weights_per_unit = model.n_features_in_ + 1 + n_out
    most = 24 if model.n_features_in_ == 1 else 12
    size = min(max(int(200 / math.sqrt(n_out) / weights_per_unit), 2), most)
    enough = size >= max(n_rows / 400, 2 * n_out)
    affordable = _is_small(model, size * weights_per_unit + n_out, n_rows)
    return size if enough and affordable else None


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

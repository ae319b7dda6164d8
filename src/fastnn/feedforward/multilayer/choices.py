"""What "auto" means for the architecture, the solver and the penalty."""

from typing import Any

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import OUTPUT_ACTIVATIONS, count_weights, make_layout
from fastnn._core.types import Array

MOST_SECOND_ORDER_WEIGHTS = 4000


def fitted_sizes(model: Any) -> list[int]:
    return [max(np.size(intercept), 1) for intercept in model.intercepts_[:-1]]


def choose(model: Any, examples: Examples, output: str, resumed: bool, streaming: bool) -> Array:
    """Record `activations_`, `solver_` and `alpha_` on the model, and return its layout."""
    n_in, n_out = model.n_features_in_, model.n_outputs_
    hidden, activation = model.hidden_layer_sizes, model.activation
    if isinstance(hidden, str):
        hidden = fitted_sizes(model) if resumed else 10
    if isinstance(activation, str) and activation == "auto":
        activation = "tanh"
    layout = make_layout(n_in, hidden, n_out, activation, output)
    model.activations_ = [OUTPUT_ACTIVATIONS[code] for code in layout[:, 2]]
    model.solver_ = (
        ("adam" if streaming or count_weights(layout) > 400 else "bayes")
        if model.solver == "auto"
        else model.solver
    )
    model.alpha_ = (
        (0.1 if model.solver_ == "bayes" else 0.0) if model.alpha == "auto" else float(model.alpha)
    )
    return layout

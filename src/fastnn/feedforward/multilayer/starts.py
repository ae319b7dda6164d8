"""Starting weights."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.examples import Examples
from fastnn._core.matrices import gram, product
from fastnn._core.network import OUTPUT_ACTIVATIONS, Network
from fastnn._core.threads import Team, interruptible
from fastnn._core.types import Array
from fastnn._core.validation import check_result
from fastnn.feedforward.multilayer.solvers import SECOND_ORDER

# From steeper units than this, the evidence takes hundreds of epochs to undo their fit to noise.
STEEPEST_FOR_BAYES = 8.0


def random_network(
    layout: Array, init: str, solver: str, rng: np.random.Generator, dtype: DTypeLike
) -> Network:
    """Uniform within 1 / sqrt(fan-in), but for the hidden layers of a Nguyen-Widrow start."""
    network, names = Network.zeros(layout, dtype), [OUTPUT_ACTIVATIONS[f] for f in layout[:, 2]]
    spread = init == "nguyen_widrow" or (init == "auto" and solver in SECOND_ORDER)
    for t, block in enumerate(network.blocks()):
        block[:] = rng.uniform(-1, 1, block.shape) / np.sqrt(len(block) - 1)
        if spread and t + 1 < len(layout):
            _spread_over_inputs(block, STEEPEST_FOR_BAYES if solver == "bayes" else math.inf, rng)
            if names[t] == "logistic":  # which is (1 + tanh(n / 2)) / 2
                block *= 2
            if t and names[t - 1] == "logistic":
                block[-1] -= block[:-1].sum(axis=0)
                block[:-1] *= 2
    return network


def _spread_over_inputs(block: Array, steepest: float, rng: np.random.Generator) -> None:
    """Nguyen and Widrow (1990): give each tanh unit its own slice of the inputs in [-1, 1]."""
    n_in, n_units = block[:-1].shape
    length = min(0.7 * n_units ** (1 / n_in), steepest)
    block[:-1] *= length / np.linalg.norm(block[:-1], axis=0)
    places = (np.arange(n_units) + rng.random(n_units)) / n_units
    block[-1] = length * (2 * places - 1) * np.sign(block[0])


def fit_on_principal_axes(
    model: Any, layout: Array, examples: Examples, total_weight: float, team: Team
) -> Network:
    """A regressor for more features than rows, trained on the rows' principal components.

    The penalty leaves no weight outside the rows' span, so the minimum is the same. But there are
    fewer inputs, and Adam's step for each suits its variance.
    """
    rows = slice(None) if examples.rows is None else examples.rows
    X, dtype = examples.inputs[rows], examples.inputs.dtype
    if examples.shift is not None:
        X = (X - examples.shift) * examples.factor
    squares, scores = interruptible(np.linalg.eigh, check_result(gram(X, team), team))
    kept = squares >= min(10 * np.finfo(dtype).eps * squares[-1], squares[-1])
    scores, lengths = scores[:, kept], np.sqrt(np.maximum(squares[kept], np.finfo(dtype).tiny))
    weights = None if examples.weights is None else examples.weights[rows]
    pilot = type(model)(
        layout[:-1, 1].tolist(),
        activation=model.activations_[:-1],
        output_activation=model.activations_[-1],
        loss=model.loss,
        solver="adam",
        alpha=model.alpha_ * len(X) / total_weight,
        learning_rate=0.02,
        batch_size=None,
        max_iter=200,
        tol=1e-3,
        n_iter_no_change=20,
        standardize=False,
        random_state=model.rng_,
        n_threads=model.n_threads,
    ).fit(scores * lengths, examples.targets[rows], weights)
    first = product(X.T, product(scores / lengths, pilot.coefs_[0], team), team)
    return Network.from_layers(layout, [first, *pilot.coefs_[1:]], pilot.intercepts_, dtype)

"""Starting weights."""

import math

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.network import OUTPUT_ACTIVATIONS, Network
from fastnn._core.types import Array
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

"""Random starting weights."""

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.network import OUTPUT_ACTIVATIONS, Network
from fastnn._core.types import Array


def random_network(layout: Array, init: str, rng: np.random.Generator, dtype: DTypeLike) -> Network:
    """Uniform within 1 / sqrt(fan-in), but for the hidden layers of "nguyen_widrow"."""
    network = Network.zeros(layout, dtype)
    for t, block in enumerate(network.blocks()):
        block[:] = rng.uniform(-1, 1, block.shape) / np.sqrt(len(block) - 1)
        if init == "nguyen_widrow" and t + 1 < len(layout):
            _spread_over_inputs(block, rng)
            names = [OUTPUT_ACTIVATIONS[code] for code in layout[:, 2]]
            if names[t] == "logistic":  # which is (1 + tanh(n / 2)) / 2
                block *= 2
            if t and names[t - 1] == "logistic":
                block[-1] -= block[:-1].sum(axis=0)
                block[:-1] *= 2
    return network


def _spread_over_inputs(block: Array, rng: np.random.Generator) -> None:
    """Nguyen and Widrow (1990): give each tanh unit its own slice of the inputs in [-1, 1]."""
    n_in, n_units = block[:-1].shape
    length = 0.7 * n_units ** (1 / n_in)
    block[:-1] *= length / np.linalg.norm(block[:-1], axis=0)
    places = (np.arange(n_units) + rng.random(n_units)) / n_units
    block[-1] = length * (2 * places - 1) * np.sign(block[0])

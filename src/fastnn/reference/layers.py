"""The layer stack: the forward and backward passes."""

import numpy as np
from scipy.special import expit, softmax

from fastnn._core.network import Network
from fastnn._core.types import Array

# In the order of OUTPUT_ACTIVATIONS; the slopes are functions of the output.
FUNCTIONS = (lambda n: n, expit, np.tanh, lambda n: np.maximum(n, 0), lambda n: softmax(n, axis=1))
SLOPES = (lambda a: 1, lambda a: a * (1 - a), lambda a: 1 - a**2, lambda a: a > 0)


def forward(layout: Array, weights: Array, inputs: Array) -> list[Array]:
    """The inputs, and then each layer's outputs."""
    network, units = Network(layout, weights), [inputs]
    for W, b, f in zip(network.coefs, network.intercepts, layout[:, 2], strict=True):
        units.append(FUNCTIONS[f](units[-1] @ W + b))
    return units


def backward(
    layout: Array, weights: Array, units: list[Array], delta: Array
) -> tuple[Array, Array]:
    """The gradients for the weights and the inputs, from that for the last layer's net inputs."""
    coefs, parts = Network(layout, weights).coefs, []
    for t in reversed(range(len(layout))):
        parts += [delta.sum(axis=0), (units[t].T @ delta).ravel()]
        delta = delta @ coefs[t].T
        if t:
            delta = delta * SLOPES[layout[t - 1, 2]](units[t])
    return np.concatenate(parts[::-1]), delta


def propagate(layout: Array, weights: Array, inputs: Array, outputs: Array, team: object) -> None:
    outputs[:] = forward(layout, weights, inputs)[-1]


def propagate_layers(*arguments: object) -> None:
    """There is no short cut here: None leaves the work to `propagate`."""

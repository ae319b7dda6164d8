"""Training examples: fetching them, their loss, and the loss's gradient at the outputs."""

import numpy as np
from scipy.special import log_softmax

from fastnn._core.examples import Examples
from fastnn._core.network import OUTPUT_ACTIVATIONS, Network
from fastnn._core.types import Array
from fastnn.reference.layers import SLOPES, forward


def fetch(layout: Array, examples: Examples) -> tuple[Array, Array, Array]:
    """The inputs as the network sees them, the targets, and a column of weights."""
    rows = np.arange(examples.n_rows) if examples.rows is None else examples.rows
    X, T = examples.inputs[rows], examples.targets[rows]
    if examples.shift is not None:
        X = (X - examples.shift) * examples.factor
    if examples.noise:
        keys = _mix(_mix(np.array([examples.seed], np.uint32)) + rows.astype(np.uint32))
        bits = _mix(keys[:, None] + np.arange(X.shape[1], dtype=np.uint32) * np.uint32(0x9E3779B9))
        sums = bits.view(np.uint8).reshape(*X.shape, 4).sum(axis=2, dtype=X.dtype)
        X = X + examples.noise * (sums - 510) / 21845**0.5
    _, n_out, activation = layout[-1]
    if T.shape[1] != n_out:
        other = -1 if OUTPUT_ACTIVATIONS[activation] in ("identity", "tanh") else 0
        T = np.where(np.arange(n_out) == T, 1, other).astype(X.dtype)
    weights = np.ones(len(X), X.dtype) if examples.weights is None else examples.weights[rows]
    return X, T, weights[:, None]


def _mix(x: Array) -> Array:
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def losses_and_deltas(
    layout: Array, weights: Array, X: Array, T: Array, cross_entropy: bool
) -> tuple[list[Array], Array, Array]:
    """The units, each output's loss, and the gradient for the last layer's net inputs."""
    units, activation = forward(layout, weights, X), layout[-1, 2]
    error = units[-1] - T
    if not cross_entropy:
        return units, error**2, 2 * error * SLOPES[activation](units[-1])
    *_, last = Network(layout, weights).blocks()
    net = units[-2] @ last[:-1] + last[-1]
    if OUTPUT_ACTIVATIONS[activation] == "softmax":
        return units, -T * log_softmax(net, axis=1), error
    return units, np.logaddexp(0, net) - T * net, error

"""Up-propagation's data, and the error pass against them."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.layers import SLOPES, backward, forward


def read(patterns: Any, rows: Any = slice(None)) -> tuple[Array, Array]:
    """These rows, scaled, and their weights as a column."""
    scaled = (np.asarray(patterns.X)[rows] - patterns.offset) * patterns.gain
    weights = np.ones(len(scaled)) if patterns.weights is None else patterns.weights[rows]
    return scaled, weights.astype(scaled.dtype)[:, None]


def explain(
    layout: Array,
    weights: Array,
    codes: Array,
    targets: Array,
    row_weights: Any = 1,
    leak: float = 0,
) -> tuple[Array, Array, Array]:
    """Each row's loss, the weighted gradient for the weights, and each row's own for its code."""
    units = forward(layout, weights, codes)
    error = np.where(np.isnan(targets), 0, units[-1] - targets)
    delta = error * ((1 - leak) * SLOPES[layout[-1, 2]](units[-1]) + leak / 6)
    delta = delta.astype(error.dtype, copy=False)
    gradient, code_gradients = backward(layout, weights, units, delta)
    if np.any(row_weights != 1):
        gradient, _ = backward(layout, weights, units, row_weights * delta)
    return (error**2).sum(axis=1) / 2, gradient, code_gradients

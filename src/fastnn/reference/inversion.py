"""Inversion by BFGS, row by row, and the online rule built on it."""

from typing import Any

import numpy as np

from fastnn._core.network import ACTIVATIONS, penalized
from fastnn._core.types import Array
from fastnn.reference.layers import forward
from fastnn.reference.patterns import explain, read

LOGISTIC = ACTIVATIONS.index("logistic")


def guess(layout: Array, weights: Array, pattern: Array, search: Any) -> tuple[Array, Array]:
    """Weighted least squares on the pattern with its activation undone; and its inverse Hessian."""
    W, logistic = weights.reshape(-1, len(pattern))[:-1], bool(layout[0, 2] == LOGISTIC)
    t = np.clip(2 * pattern - 1 if logistic else pattern, -1, 1)
    net = (2.2 if logistic else 1.1) * t / (1.001 - t**2) ** 0.25
    steep = np.where(1 - t**2 > 0.1, (1 - t**2) / (4 if logistic else 1), 0) ** 2
    H = np.linalg.inv(search.hessian + (W * steep) @ W.T)
    return H @ W @ np.nan_to_num((steep + search.floor) * (net - search.net)), H


def invert_row(
    layout: Array, weights: Array, target: Array, start: Array, search: Any
) -> tuple[Array, float, float]:
    def evaluate(code: Array) -> tuple[Array, float, float, Array]:
        code = np.maximum(code, 0) if search.positive else code
        (loss,), _, (gradient,) = explain(layout, weights, code[None], target)
        pull = (code - search.mean) @ search.precision
        return code, loss, loss + (code - search.mean) @ pull / 2, gradient + pull

    H, step = search.hessian, 1.0
    if search.floor is not None:
        move, H = guess(layout, weights, target[0], search)
        start, step = start + move, 0.5
    code, loss, cost, g = evaluate(start)
    for _ in range(search.max_steps):
        free = ~(search.positive & (code <= 0) & (g > 0))
        direction = -(free * g) @ H * free
        if not -g @ direction / 2 > search.tolerance * cost or step <= 1e-4:
            break
        trial = evaluate(code + step * direction)
        s, y = trial[0] - code, free * (trial[3] - g)
        if not trial[2] - cost < min(0, 1e-4 * g @ s):
            step /= 4
            continue
        if s @ y > 1e-4 * abs(s @ g):
            V = np.eye(len(s), dtype=s.dtype) - np.outer(s, y) / (s @ y)
            H = V @ H @ V.T + np.outer(s, s) / (s @ y)
        (code, loss, cost, g), step = trial, 1.0
    return code, loss, cost


def invert(
    layout: Array,
    weights: Array,
    patterns: Any,
    rows: Array,
    codes: Array,
    search: Any,
    team: object,
) -> tuple[Array, Array]:
    losses, costs = np.empty((2, len(rows)), codes.dtype)
    for i, row in enumerate(rows):
        target, _ = read(patterns, [row])
        codes[i], losses[i], costs[i] = invert_row(layout, weights, target, codes[i], search)
    return losses, costs


def online_epoch(
    layout: Array,
    weights: Array,
    patterns: Any,
    rows: Array,
    codes: Array,
    search: Any,
    rates: Array,
    decay: float,
    normalized: bool,
    team: object,
) -> Array:
    losses = np.empty(len(rows), codes.dtype)
    for i, row in enumerate(rows):
        target, w = read(patterns, [row])
        codes[i], losses[i], _ = invert_row(layout, weights, target, codes[i], search)
        _, gradient, _ = explain(layout, weights, codes[i : i + 1], target)
        inputs = np.hstack(forward(layout, weights, codes[i])[:-1])
        rate = rates[i] * w.item() / (1 + normalized * inputs @ inputs)
        weights -= rate * (gradient + decay * weights * penalized(layout))
    return losses

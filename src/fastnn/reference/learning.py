"""Up-propagation's learning: weights and codes descend one cost together."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastnn._core.network import count_weights, penalized
from fastnn._core.types import Array
from fastnn.reference.adam import adam_move
from fastnn.reference.patterns import explain, read


def cost(
    layout: Array,
    x: Array,
    patterns: Any,
    alpha: float,
    code_alpha: float,
    gradient: Array,
    team: object,
) -> tuple[float, float]:
    n = count_weights(layout)
    weights, codes, (targets, w) = x[:n], x[n:].reshape(len(patterns.X), -1), read(patterns)
    losses, gradient[:n], code_gradients = explain(layout, weights, codes, targets, w)
    decayed = weights * penalized(layout)
    gradient[:n] += alpha * decayed
    gradient[n:] = (code_gradients + code_alpha * codes).ravel()
    penalty = alpha * decayed @ decayed + code_alpha * (w * codes**2).sum(dtype=float)
    return float((w[:, 0] * losses).sum(dtype=float)), float(penalty) / 2


def adam_epoch(
    layout: Array,
    weights: Array,
    codes: Array,
    moments: Array,
    code_moments: Array,
    patterns: Any,
    order: Array | None,
    n_batches: int,
    epoch: int,
    settings: Any,
    row_costs: Array | None,
    team: object,
) -> tuple[float, float]:
    rate, code_rate, leak, beta1, beta2, direct, alpha, code_alpha, positive, n_clamped = settings
    loss, free = 0.0, slice(codes.shape[1] - n_clamped)
    squares = (codes[:, free] ** 2).sum(axis=1)
    penalty = code_alpha * (read(patterns)[1][:, 0] * squares).sum(dtype=float)
    edges = np.arange(n_batches + 1) * len(codes) // n_batches
    for step, (start, end) in enumerate(pairwise(edges.tolist()), epoch * n_batches + 1):
        rows = slice(None) if order is None else order[start:end]
        targets, w = read(patterns, rows)
        losses, gradient, code_gradients = explain(layout, weights, codes[rows], targets, w, leak)
        loss += float(w[:, 0] @ losses)
        if row_costs is not None:
            row_costs[rows] = losses + code_alpha * squares[rows] / 2
        gradient += alpha / n_batches * weights * penalized(layout)
        weights += adam_move(gradient, moments, rate, beta1, beta2, step, direct)
        slopes, state = (code_gradients + code_alpha * codes[rows]), code_moments[:, rows, free]
        rule = code_rate, beta1, beta2, epoch + 1, direct
        codes[rows, free] += adam_move(slopes[:, free], state, *rule)
        code_moments[:, rows, free] = state
        if positive:
            codes[rows, free] = np.maximum(codes[rows, free], 0)
    return loss, float(penalty + alpha * weights @ (weights * penalized(layout))) / 2

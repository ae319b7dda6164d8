"""A multilayer network's loss, its gradient, and epochs of descent."""

from collections.abc import Callable
from itertools import count

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import penalized
from fastnn._core.types import Array
from fastnn.reference.adam import adam_move
from fastnn.reference.examples import fetch, losses_and_deltas
from fastnn.reference.layers import backward


def loss_and_gradient(
    layout: Array,
    weights: Array,
    examples: Examples,
    decay: float,
    gradient: Array | None,
    team: object,
) -> tuple[float, float]:
    def keep(found: Array) -> None:
        if gradient is not None:
            gradient[:] = found

    return _epoch(layout, weights, examples, decay, examples.n_rows, keep)


def momentum_epoch(
    layout: Array,
    weights: Array,
    examples: Examples,
    decay: float,
    batch_size: int,
    rate: float,
    momentum: float,
    move: Array,
    pace: object,
    team: object,
) -> tuple[float, float]:
    last = move if momentum else move.copy()

    def update(gradient: Array) -> None:
        last[:] = momentum * last - (1 - momentum) * rate * gradient
        weights[:] += last

    return _epoch(layout, weights, examples, decay, batch_size, update)


def adam_epoch(
    layout: Array,
    weights: Array,
    examples: Examples,
    decay: float,
    batch_size: int,
    rate: float,
    beta1: float,
    beta2: float,
    steps_done: int,
    moments: Array,
    pace: object,
    team: object,
) -> tuple[float, float]:
    steps = count(steps_done + 1)

    def update(gradient: Array) -> None:
        weights[:] += adam_move(gradient, moments, rate, beta1, beta2, next(steps))

    return _epoch(layout, weights, examples, decay, batch_size, update)


@np.errstate(over="ignore", invalid="ignore")  # divergence is the caller's to report
def _epoch(
    layout: Array,
    weights: Array,
    examples: Examples,
    decay: float,
    batch_size: int,
    use: Callable[[Array], None],
) -> tuple[float, float]:
    columns, mask, total = fetch(layout, examples), penalized(layout), 0.0
    for first in range(0, examples.n_rows, batch_size):
        X, T, w = (column[first : first + batch_size] for column in columns)
        units, losses, deltas = losses_and_deltas(layout, weights, X, T, examples.cross_entropy)
        total += float((w * losses).sum())
        use(backward(layout, weights, units, w * deltas / len(X))[0] + 2 * decay * weights * mask)
    return total / examples.n_rows, decay * float(weights[mask] @ weights[mask])

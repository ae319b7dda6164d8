"""Discriminative fine-tuning: each class's network also learns to fail at its rivals' rows.

With p(class | row) proportional to cost^-SHARPNESS, the gradient of the cross-entropy is that of
ordinary learning with signed row weights, while every code goes on lowering its own row's cost.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fastnn._core.epochs import shuffle
from fastnn._core.kernels import kernels
from fastnn._core.network import Network
from fastnn._core.patterns import Patterns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.generative.solvers import AdamSettings

SHARPNESS = 2.0
STRENGTH = 10.0  # of the cross-entropy, beside the cost of a row's own class
N_RIVALS = 3
HEAT = 0.17  # of the rates of ordinary learning
BATCH_ROWS = 256


@dataclass
class Contestant:
    """A network with the (row, class) pairs that it explains, and a code for each."""

    network: Network
    settings: AdamSettings
    rows: Array
    classes: Array
    codes: Array


def close_pairs(costs: Array, labels: Array) -> Array:
    """A mask of each row's own class and its nearest rivals."""
    ranked = costs.copy()
    ranked[np.arange(len(labels)), labels] = -np.inf
    pairs = np.zeros(costs.shape, bool)
    np.put_along_axis(pairs, ranked.argsort(axis=1)[:, : N_RIVALS + 1], True, axis=1)
    return pairs


def fine_tune(
    contestants: list[Contestant],
    patterns: Patterns,
    labels: Array,
    costs: Array,
    n_epochs: int,
    rng: np.random.Generator,
    team: Team,
) -> None:
    """Move the contestants' weights. `costs` is rows x classes, and is kept up to date."""
    dtype = patterns.X.dtype
    adam_epoch = kernels("learning", dtype).adam_epoch
    truth = np.eye(costs.shape[1])[labels]
    row_weights = 1 if patterns.weights is None else patterns.weights[:, None]
    states = [
        (
            np.zeros((2, *one.network.weights.shape), dtype),
            np.zeros((2, *one.codes.shape), dtype),
            patterns.X[one.rows],
        )
        for one in contestants
    ]
    for epoch in range(n_epochs):
        typical = np.median(costs[truth > 0]) or 1
        relative = np.maximum(costs / typical, 1e-6)
        doubt = truth - softmax(-SHARPNESS * np.log(relative), axis=1)
        pulls = row_weights * (truth + STRENGTH * doubt / np.maximum(relative, 0.5))
        heat = HEAT * min(1, (epoch + 1) / 5) * (1 - epoch / n_epochs)
        for one, (moments, code_moments, X) in zip(contestants, states, strict=True):
            weighted = patterns._replace(X=X, weights=pulls[one.rows, one.classes].astype(dtype))
            reached, order = np.empty(len(X), dtype), np.arange(len(X))
            shuffle(order, rng, team)
            adam_epoch(
                *one.network,
                one.codes,
                moments,
                code_moments,
                weighted,
                order,
                max(1, len(X) // BATCH_ROWS),
                epoch,
                one.settings.cooled(heat),
                reached,
                team,
            )
            costs[one.rows, one.classes] = reached

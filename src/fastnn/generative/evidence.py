"""Weighing the costs of explaining a row as each class into class scores."""

from typing import Any

import numpy as np

from fastnn._core.conversion import Table
from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.generative import fitted
from fastnn.generative.encoding import N_COSTS, mixed_costs

RIDGE = 1e-5
MOST_TRIALS = 200
FACES = np.array(list(np.ndindex(*[2] * N_COSTS)), float)  # each choice of weights that are not 0


def class_costs(
    models: list[Any], X: Array | Table, mix: Array, team: Team, biases: Any = 0
) -> Array:
    """A saturating output's errors are far from Gaussian, so their density is left out."""
    return mixed_costs(models, X, mix * [1, 1, not fitted.saturates(models[0]), 1], team, biases)


def weigh_costs(costs: Array, labels: Array, class_prior: Array, row_weights: Array) -> Array:
    """The non-negative weight of each kind of cost that predicts the labels best.

    `costs` is rows x classes x kinds. Newton's method takes each step within the bounds.
    """
    own = costs[np.arange(len(labels)), labels].T
    costs = np.subtract(costs.transpose(1, 2, 0), own, order="C")
    unit = (
        np.mean([np.abs(of_class).sum(axis=1) for of_class in costs], axis=0) / len(labels) + 1e-9
    )
    costs /= unit[:, None]
    problem = costs, np.log(class_prior), row_weights.astype(float) / row_weights.sum()
    cross_entropy = kernels("weighing", float).cross_entropy
    # The start is the log density of row and code, made less sure of itself.
    weights = trial = unit * [0, 0, 1, 1] / max(1, unit[2:].sum() / 30)
    best = np.inf
    for _ in range(MOST_TRIALS):
        value, gradient, hessian = cross_entropy(*problem, trial)
        value += RIDGE * trial.dot(trial)
        if not value < best:
            trial = weights + (trial - weights) / 4
            continue
        weights, best, pull = trial, value, hessian.dot(trial) - gradient
        hessian.flat[:: N_COSTS + 1] += 2 * RIDGE
        trial = _least_within_bounds(hessian, pull)
        if (trial - weights).dot(hessian).dot(trial - weights) < 1e-6:
            break
    return weights / unit


def _least_within_bounds(hessian: Array, pull: Array) -> Array:
    """The w >= 0 with the least w' hessian w / 2 - pull' w."""
    on_faces = np.where(FACES[:, None] * FACES[:, :, None], hessian, np.eye(N_COSTS))
    points = np.linalg.solve(on_faces, (FACES * pull)[:, :, None])[:, :, 0]
    return points[(points.dot(pull) * (points.min(axis=1) >= 0)).argmax()]

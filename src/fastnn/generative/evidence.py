"""Weighing the costs of explaining a row as each class into class scores."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.generative import fitted

N_COSTS = 4
RIDGE = 1e-5


def all_costs(models: list[Any], X: Array, team: Team) -> Array:
    """Rows x classes x (loss, code's squared length, -log p(row | code), -log p(code))."""
    costs = np.empty((len(X), len(models), N_COSTS))
    for label, model in enumerate(models):
        inverter = fitted.fitted_inverter(model, X.dtype, team)
        codes, losses = inverter.invert(fitted.fitted_patterns(model, X))
        costs[:, label].T[:] = (
            losses,
            np.square(codes, dtype=float).sum(axis=1),
            # A saturating output's errors are far from Gaussian, so their density misleads.
            0 * losses if fitted.saturates(model) else fitted.noise_costs(model, X, losses, team),
            inverter.prior_costs(codes),
        )
    return costs


def class_scores(costs: Array, weights: Array, class_prior: Array) -> Array:
    """`costs` is rows x classes x kinds of cost."""
    return np.log(class_prior) - (costs * weights).sum(axis=2)


def weigh_costs(costs: Array, labels: Array, class_prior: Array, row_weights: Array) -> Array:
    """The non-negative weight of each kind of cost that predicts the labels best."""
    costs = costs - costs[np.arange(len(labels)), labels][:, None]
    unit = np.abs(costs).mean(axis=(0, 1)) + 1e-9
    costs, share = costs / unit, row_weights / row_weights.sum()

    def cross_entropy(weights: Array) -> tuple[float, Array]:
        log_p = log_softmax(class_scores(costs, weights, class_prior), axis=1)
        value = -share @ log_p[np.arange(len(labels)), labels] + RIDGE * weights @ weights
        return value, 2 * RIDGE * weights - np.einsum("i,ic,ick->k", share, np.exp(log_p), costs)

    start = np.ones(costs.shape[2])
    return minimize(cross_entropy, start, jac=True, bounds=[(0, None)] * len(start)).x / unit

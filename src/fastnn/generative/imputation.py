"""The best guess at missing values, from the codes that explain the known ones."""

from typing import Any

import numpy as np

from fastnn._core.network import Network
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result
from fastnn.generative import fitted
from fastnn.generative.inverter import Inverter
from fastnn.generative.patterns import Patterns, row_batches, rows_with_gaps, spread_rows
from fastnn.generative.principal import project
from fastnn.generative.view import OUTPUT_RANGES

CONFIDENCE = 0.6
RIDGE = 0.1
GRADIENT_STEPS = 12


def impute(model: Any, X: Array, team: Team) -> Array:
    """A copy of X, with the gaps filled in."""
    saturates, filled = fitted.saturates(model), X.copy()
    imputer = Imputer(fitted.fitted_inverter(model, X.dtype, team), saturates)
    gappy = np.flatnonzero(rows_with_gaps(X, team))
    for batch in row_batches(len(gappy), X.shape[1]):
        rows = X[gappy[batch]]
        guesses = imputer.guess(fitted.fitted_patterns(model, rows))
        if saturates:
            guesses.clip(*OUTPUT_RANGES[model.output_activation_], out=guesses)
        filled[gappy[batch]] = np.where(np.isnan(rows), fitted.unscale(model, guesses), rows)
    return check_result(filled, team)


class Imputer:
    """A linear output is its own best guess. A saturating one is too sure of itself.

    So its net input is scaled down, and what that leaves unexplained of the known values is then
    regressed onto the missing ones, by the covariance of the rows that the model generates.
    """

    def __init__(self, inverter: Inverter, saturates: bool) -> None:
        self.inverter, self.team, self.network = inverter, inverter.team, inverter.network
        self.factors: list[Array] = []  # of that covariance
        if saturates:
            images = self.network.propagate(spread_rows(inverter.anchors, 1024), self.team)
            images -= images.mean(axis=0)
            images /= np.sqrt(np.square(images).sum() / images.shape[1]) or 1
            is_wide = images.shape[1] > 2 * len(images)
            self.factors = [images.T.copy(), images] if is_wide else [images.T @ images]
            self.network = Network(self.network.layout, self.network.weights.copy())
            *_, last = self.network.blocks()
            last *= CONFIDENCE

    def guess(self, patterns: Patterns) -> Array:
        """Whole rows, on the network's scale."""
        guesses = self.network.propagate(self.inverter.invert(patterns)[0], self.team)
        if self.factors:
            guesses += self._regress((patterns.X - patterns.offset) * patterns.gain - guesses)
        return guesses

    def _regress(self, residuals: Array) -> Array:
        """C (C_known + ridge)^-1 residual, for all rows at once, by conjugate gradients."""
        known = ~np.isnan(residuals)
        left = np.where(known, residuals, 0)
        direction, result, size = left.copy(), np.zeros_like(left), _dots(left, left)
        for _ in range(GRADIENT_STEPS):
            image = self._times_covariance(direction)
            change = image * known + RIDGE * direction
            step = size / _dots(direction, change)
            result += step * image
            left -= step * change
            before, size = size, _dots(left, left)
            direction = left + size / before * direction
        return result

    def _times_covariance(self, rows: Array) -> Array:
        for factor in self.factors:
            unscaled = Patterns.scaled(rows, np.zeros(len(factor)), np.ones(len(factor)))
            rows = project(unscaled, factor, self.team)
        return rows


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)[:, None] + 1e-20  # never zero, for a row that is solved

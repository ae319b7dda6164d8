"""The best guess at missing values, from the codes that explain the known ones.

A linear output is its own best guess. A saturating one is too sure of itself. So its net input is
scaled down, and what that leaves unexplained of the known values is then regressed onto the
missing ones, by the covariance of the rows that the model generates.
"""

from typing import Any

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.matrices import gram
from fastnn._core.patterns import spread_rows
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result
from fastnn.generative import fitted
from fastnn.generative.inverter import Inverter
from fastnn.generative.rows import row_batches, rows_with_gaps, take_rows
from fastnn.generative.view import OUTPUT_RANGES

CONFIDENCE = 0.6
RIDGE = 0.1
GRADIENT_STEPS = 12


def impute(model: Any, X: Array, team: Team) -> Array:
    """A copy of X, with the gaps filled in."""
    inverter = fitted.fitted_inverter(model, X.dtype, team)
    network, factors = fitted.fitted_network(model, X.dtype), None
    if fitted.saturates(model):
        *_, last = network.blocks()
        last *= CONFIDENCE
        factors = _covariance_factors(inverter)
    filled = X.copy()
    for batch in row_batches(np.flatnonzero(rows_with_gaps(X, team)), X.shape[1]):
        patterns = fitted.fitted_patterns(model, take_rows(X, batch, team))
        guesses = network.propagate(inverter.invert(patterns)[0], team)
        if factors:
            correct = kernels("gaps", X.dtype).correct_guesses
            correct(patterns, guesses, *factors, RIDGE, GRADIENT_STEPS, team)
            guesses.clip(*OUTPUT_RANGES[model.output_activation_], out=guesses)
        filled[batch] = np.where(np.isnan(patterns.X), fitted.unscale(model, guesses), patterns.X)
    return check_result(filled, team)


def _covariance_factors(inverter: Inverter) -> tuple[Array, Array | None]:
    """The covariance itself, or two factors of it if they are smaller."""
    images = inverter.network.propagate(spread_rows(inverter.anchors, 1024), inverter.team)
    images -= images.mean(axis=0)
    images /= np.sqrt(np.square(images).sum() / images.shape[1]) or 1
    if images.shape[1] > 2 * len(images):
        return images.T.copy(), images
    return gram(images.T, inverter.team), None

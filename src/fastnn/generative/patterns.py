"""The scale on which the network sees the data, and the output activation that suits them."""

from typing import NamedTuple, Self

import numpy as np

from fastnn._core.scaling import Columns
from fastnn._core.types import Array

# Data are mapped into these ranges; a ReLU has no ceiling, but needs a scale all the same.
OUTPUT_RANGES = {"logistic": (0.0, 1.0), "tanh": (-1.0, 1.0), "relu": (0.0, 1.0)}


class Patterns(NamedTuple):
    """The rows (X - offset) gain, which the kernels work out as they read X."""

    X: Array
    offset: Array
    gain: Array
    weights: Array | None = None

    @classmethod
    def scaled(cls, X: Array, offset: Array, scale: Array, weights: Array | None = None) -> Self:
        return cls(X, offset.astype(X.dtype), (1 / scale).astype(X.dtype), weights)

    @property
    def total_weight(self) -> float:
        return len(self.X) if self.weights is None else float(self.weights.sum(dtype=float))


def spread_rows(array: Array, most: int, weights: Array | None = None) -> Array:
    """At most so many rows, evenly spaced, or spaced by their weights."""
    n = min(most, len(array))
    if weights is None:
        return array[np.arange(n) * len(array) // n]
    edges = weights.cumsum(dtype=float)
    return array[edges.searchsorted((np.arange(n) + 0.5) / n * edges[-1])]


def shares_at_the_ends(X: Array, columns: Columns, weights: Array | None) -> tuple[float, float]:
    """The fractions of the values in the lowest and the highest twentieth of the common range."""
    low, high = float(columns.low.min()), float(columns.high.max())
    margin = (high - low) / 20
    values = spread_rows(X, max(64, 30_000 // X.shape[1]), weights)
    seen = max(1, int(np.count_nonzero(values == values)))
    at_floor, at_ceiling = values < low + margin, values > high - margin
    return int(np.count_nonzero(at_floor)) / seen, int(np.count_nonzero(at_ceiling)) / seen


def choose_output(columns: Columns, ends: tuple[float, float]) -> str:
    """The logistic pays where values pile up against both ends of a range, as ink and paper do."""
    piled_up = sum(ends) >= 0.3 and min(ends) >= 0.01
    return "logistic" if piled_up and columns.share_a_range() else "identity"


def choose_scaling(
    columns: Columns, output: str, standardize: bool | str, has_start: bool
) -> tuple[Array, Array]:
    """The offset and scale of each column: x = offset + scale * the network's output."""
    ones = np.ones_like(columns.mean)
    if has_start and not standardize:
        return 0 * ones, ones
    if output == "identity":
        if columns.should_standardize(standardize):
            return columns.mean, columns.scale
        return columns.mean, (np.sqrt(np.mean(columns.deviation**2)) or 1) * ones

    floor, ceiling = OUTPUT_RANGES[output]
    low, high = columns.low, columns.high
    if standardize in ("auto", False) and floor <= low.min() and high.max() <= ceiling:
        fills_range = high.max() - low.min() > (ceiling - floor) / 2
        if has_start or (fills_range and not columns.should_standardize(standardize)):
            return 0 * ones, ones
    if not columns.should_standardize(standardize):
        low, high = low.min() * ones, high.max() * ones
    scale = np.where(high > low, high - low, 1) / (ceiling - floor)
    return low - floor * scale, scale

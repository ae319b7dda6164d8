"""How the network sees the data: the output activation that suits them, and their scale."""

from typing import Any, NamedTuple

import numpy as np

from fastnn._core.patterns import spread_rows
from fastnn._core.scaling import Columns
from fastnn._core.types import Array

# Data are mapped into these ranges; a ReLU has no ceiling, but needs a scale all the same.
OUTPUT_RANGES = {"logistic": (0.0, 1.0), "tanh": (-1.0, 1.0), "relu": (0.0, 1.0)}
FEW_ROWS = 10


class View(NamedTuple):
    """x = offset + scale output, and net input = steepness (output - middle), roughly."""

    output: str
    offset: Array
    scale: Array
    steepness: float
    middle: float
    saturation: float  # the fraction of the values at the ends of the range


def choose_view(model: Any, output: str, X: Array, columns: Columns, stream: bool = False) -> View:
    ends = _shares_at_the_ends(X, columns)
    if output == "auto":
        # The logistic pays where values pile up at both ends of a range, as ink and paper do.
        piled_up = sum(ends) >= 0.3 and min(ends) >= max(0.01, 2.5 / X.size)
        output = "logistic" if piled_up and columns.share_a_range() else "identity"
    offset, scale = _scaling(columns, output, model.standardize, not isinstance(model.init, str))
    if stream and len(X) < FEW_ROWS and output == "identity" and model.standardize == "auto":
        scale = _steady_scale(columns)
    steepness = 4.5 + 9 * sum(ends)
    line = {"logistic": (steepness, 0.5), "tanh": (steepness / 4, 0.0)}.get(output, (1.0, 0.0))
    offset, scale = offset.astype(X.dtype).astype(float), np.maximum(scale, np.finfo(X.dtype).tiny)
    return View(output, offset, scale, line[0], line[1], sum(ends))


def fill_empty(columns: Columns) -> Columns:
    """Take a column without any value for a constant amid the others."""
    seen = columns.weight > 0
    if seen.all():
        return columns
    if not seen.any():
        raise ValueError("X has no values to learn from: all are NaN.")
    typical = columns.mean[seen].mean()
    mean, low, high = np.where(seen, [columns.mean, columns.low, columns.high], typical)
    return columns._replace(mean=mean, low=low, high=high)


def _steady_scale(columns: Columns) -> Array:
    """For a stream whose first rows are too few to show each column's spread.

    Too small a scale does lasting harm, so none is far below its column's size, or, if the scales
    differ no more than by chance, below the typical one.
    """
    size = np.abs(columns.mean) + columns.deviation
    size = np.where(size, size, size.max() or 1)
    scale = np.maximum(columns.deviation, size * (np.median(columns.deviation / size) or 0.5))
    return np.maximum(scale, np.median(scale)) if np.log(scale).std() < 1.5 else scale


def _shares_at_the_ends(X: Array, columns: Columns) -> tuple[float, float]:
    """The fractions of the values in the lowest and the highest twentieth of the common range."""
    low, high = float(columns.low.min()), float(columns.high.max())
    margin = (high - low) / 20
    values = spread_rows(X, max(64, 30_000 // X.shape[1]))
    seen = max(1, int(np.count_nonzero(values == values)))
    at_floor, at_ceiling = values < low + margin, values > high - margin
    return int(np.count_nonzero(at_floor)) / seen, int(np.count_nonzero(at_ceiling)) / seen


def _scaling(
    columns: Columns, output: str, standardize: bool | str, has_start: bool
) -> tuple[Array, Array]:
    ones = np.ones_like(columns.mean)
    if has_start and not standardize:
        return 0 * ones, ones
    by_column = columns.should_standardize(standardize)
    if output == "identity":
        # A stream may begin with one row, which has a size but no spread.
        common = np.sqrt(np.mean(columns.deviation**2)) or np.abs(columns.mean).max() or 1
        return columns.mean, columns.scale if by_column else common * ones

    floor, ceiling = OUTPUT_RANGES[output]
    low, high = columns.low, columns.high
    if standardize in ("auto", False) and floor <= low.min() and high.max() <= ceiling:
        fills_range = high.max() - low.min() > (ceiling - floor) / 2
        if has_start or (fills_range and not by_column):
            return 0 * ones, ones
    if not by_column:
        low, high = low.min() * ones, high.max() * ones
    scale = np.where(high > low, high - low, 1) / (ceiling - floor)
    return low - floor * scale, scale

"""Column statistics, and the rule for when columns need scaling."""

from typing import NamedTuple

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array


class Columns(NamedTuple):
    """Statistics of each column in float64, without NaN; an empty column has zeros."""

    weight: Array
    mean: Array
    deviation: Array
    low: Array
    high: Array

    @property
    def scale(self) -> Array:
        """What standardising divides by: a constant column is centred only."""
        return np.where((self.high > self.low) & (self.deviation > 0), self.deviation, 1.0)

    def share_a_range(self) -> bool:
        """Whether the columns are in one unit, as pixels are, so that scaling would do harm.

        They are if a good part span half of the common range, and nearly all the others rest on
        one of its ends, like the pixels at the edge of an image.
        """
        varying = self.high > self.low
        if not varying.any():
            return True
        low, mean, high = self.low[varying], self.mean[varying], self.high[varying]
        span = high - low
        wide = span >= (high.max() - low.min()) / 2
        at_floor = (low == low.min()) & (mean - low <= span / 4)
        at_ceiling = (high == high.max()) & (high - mean <= span / 4)
        return bool(wide.mean() > 0.25 and (wide | at_floor | at_ceiling).mean() >= 0.95)

    def should_standardize(self, standardize: bool | str) -> bool:
        """Resolve a `standardize` parameter, which may be "auto"."""
        return not self.share_a_range() if standardize == "auto" else bool(standardize)


def describe_columns(X: Array, team: Team, sample_weight: Array | None = None) -> Columns:
    # Sums about a row of the data keep their precision far from the origin.
    origin = X[0 if sample_weight is None else sample_weight.argmax()].astype(float)
    origin[np.isnan(origin)] = 0
    weight, first, second, low, high = kernels("columns", X.dtype).column_sums(
        X, sample_weight, origin, team
    )
    if not np.isfinite(second).all():
        raise ValueError("The values are too large: their squares overflow. Rescale the data.")
    if (high - low > np.finfo(X.dtype).max / 16).any():
        raise ValueError(f"The values are too far apart for {X.dtype}. Rescale the data.")
    seen = weight > 0
    total = np.where(seen, weight, 1)
    shift = first / total
    deviation = np.sqrt(np.maximum(second / total - shift**2, 0))
    return Columns(weight, *np.where(seen, [origin + shift, deviation, low, high], 0))

"""The scatter matrix of a table of patterns."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.patterns import read


def scatter(patterns: Any, height: int, team: object) -> Array:
    D, w = read(patterns)
    D = np.nan_to_num(D)
    return ((w * D[:, :height]).T @ D).astype(float)


def scatter_along(patterns: Any, basis: Array, team: object) -> Array:
    D, w = read(patterns)
    D = np.nan_to_num(D)
    return ((w * (D @ basis)).T @ D).astype(float)

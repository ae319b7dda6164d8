"""Products with the table of patterns, for principal components."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.patterns import read


def project(patterns: Any, basis: Array, missing: float, team: object) -> Array:
    return np.nan_to_num(read(patterns)[0], nan=missing) @ basis


def scatter(patterns: Any, basis: Array | None, team: object) -> Array:
    D, w = read(patterns)
    D = np.nan_to_num(D)
    return ((w * (D if basis is None else D @ basis)).T @ D).astype(float)

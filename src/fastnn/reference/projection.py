"""Linear maps of the table of patterns: for principal components, and for linear layers."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.patterns import read


def project(patterns: Any, basis: Array, missing: float, team: object) -> Array:
    return np.nan_to_num(read(patterns)[0], nan=missing) @ basis


def affine(patterns: Any, weights: Array, bias: Array, team: object) -> Array:
    return np.asarray(patterns.X) @ weights.T + bias


def linear_costs(
    patterns: Any, encoders: Array, decoders: Array, whiteners: Array, mixes: Array, team: object
) -> Array:
    def apply(maps: Array, rows: Array) -> Array:
        return rows @ maps[:, :-1] + maps[:, -1:]

    D, _ = read(patterns)
    codes = apply(encoders, D)
    vectors = apply(decoders, codes) - D, codes, apply(whiteners, codes)
    squares = np.stack([(v**2).sum(axis=2) for v in vectors], axis=2)
    return apply(mixes.mT, squares).transpose(1, 0, 2).copy()

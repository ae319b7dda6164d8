"""Between binary tables and rows of +1 and -1."""

import numpy as np

from fastnn._core.types import Array


def encode(X: Array, team: object) -> tuple[Array, bool, bool, bool]:
    zeros, minus_ones = np.equal(X, 0), np.less(X, 0) & np.equal(abs(X), 1)
    off = zeros | minus_ones
    signs = 1 - 2 * off.astype(np.int8, order="C")
    return signs, bool(zeros.any()), bool(minus_ones.any()), not (off | np.equal(X, 1)).all()


def decode(signs: Array, dtype: np.dtype, off: int, team: object) -> Array:
    return (signs if off else signs > 0).astype(dtype)

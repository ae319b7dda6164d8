"""Between binary tables and rows of +1 and -1."""

import numpy as np

from fastnn._core.types import Array


def encode(X: Array, team: object) -> tuple[Array, bool, bool]:
    signs, others = 2 * np.equal(X, 1).astype(np.int8, order="C") - 1, X[X != 1].astype(float)
    return signs, bool((others == 0).all()), bool((others == -1).all())


def decode(signs: Array, dtype: np.dtype, off: int, team: object) -> Array:
    return (signs if off else signs > 0).astype(dtype)

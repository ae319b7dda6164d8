"""Binary patterns, as the kernels take them."""

from typing import Any

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.linear_maps import require_fitted
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_samples, check_shaped


def packed(name: str, patterns: Array, team: Team) -> Array:
    words, binary = kernels("bits", patterns.dtype).pack(patterns, team)
    if not binary:
        raise ValueError(f"{name} must be binary: all 0 and 1, or all -1 and 1.")
    return words


def packed_samples(model: Any, X: Any, team: Team, *, reset: bool) -> Array:
    if not reset:
        require_fitted(model, "prototypes_")
    if isinstance(X, np.ndarray) and X.dtype.kind in "biu":
        X = X.astype(np.float32)  # half of what the checks would make of it
    return packed("X", check_samples(model, X, team, reset=reset), team)


def packed_prototypes(model: Any, team: Team) -> Array:
    shape = (None, model.n_features_in_)
    return packed("prototypes_", check_shaped("prototypes_", model.prototypes_, shape, "f4"), team)


def unpacked(words: Array, width: int) -> Array:
    return np.unpackbits(words.view(np.uint8), axis=1, count=width, bitorder="little").view(np.int8)

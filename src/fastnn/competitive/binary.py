"""Binary patterns, as the kernels take them."""

from typing import Any

import numpy as np

from fastnn._core.conversion import as_rows, number_type
from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import (
    check_finite_samples,
    check_samples,
    check_shaped,
    record_columns,
    require_fitted,
)

NOT_BINARY = "{} must be binary: all 0 and 1, or all -1 and 1."


def packed_samples(model: Any, X: Any, team: Team, *, reset: bool) -> Array:
    if not reset:
        require_fitted(model, "prototypes_")
    kind = getattr(number_type(X), "kind", None)
    if kind == "b":
        record_columns(model, X, reset)
        return kernels("bits", float).pack_booleans(np.ascontiguousarray(X).view(np.uint8), team)
    if kind in ("i", "u") and isinstance(X, np.ndarray):
        X = as_rows(X, np.dtype(np.float32), team)  # half of what the checks would make of it
    X = check_samples(model, X, team, reset=reset, scan=False)
    words, binary = kernels("bits", X.dtype).pack(X, team)
    if not binary:
        check_finite_samples(model, X)
        raise ValueError(NOT_BINARY.format("X"))
    return words


def packed_prototypes(model: Any, team: Team) -> Array:
    shape = (None, model.n_features_in_)
    prototypes = check_shaped("prototypes_", model.prototypes_, shape, np.float32, team=team)
    words, binary = kernels("bits", np.float32).pack(prototypes, team)
    if not binary:
        raise ValueError(NOT_BINARY.format("prototypes_"))
    return words


def unpacked(words: Array, width: int) -> Array:
    return np.unpackbits(words.view(np.uint8), axis=1, count=width, bitorder="little").view(np.int8)

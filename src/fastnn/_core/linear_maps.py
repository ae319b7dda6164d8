"""What the single linear layers share: room for their weights, and checked outputs."""

from typing import Any

import numpy as np

from fastnn._core.conversion import Table, in_rows
from fastnn._core.kernels import kernels
from fastnn._core.matrices import product
from fastnn._core.patterns import Patterns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result, require_memory, scan_samples

FEW_OUTPUTS = 16


def require_room_for_weights(n_outputs: int, n_inputs: int) -> None:
    job = f"A layer of {n_inputs:,} inputs and {n_outputs:,} outputs"
    require_memory(16 * n_outputs * n_inputs, job, "Use fewer columns.")


def affine(X: Array | Table, weights: Array, bias: Array, team: Team) -> Array:
    """X W' + b, for checked arrays of one precision."""
    if len(weights) > FEW_OUTPUTS:
        return check_result(product(in_rows(X, team), weights.T, team, bias), team)
    zeros = np.zeros(X.shape[1], X.dtype)
    outputs = kernels("projection", X.dtype).affine(
        Patterns(X, zeros, zeros + 1), weights, bias, team
    )
    return check_result(outputs, team)


def layer_outputs(model: Any, X: Array | Table, weights: Array, bias: Array, team: Team) -> Array:
    """`affine` for rows that were not scanned: a value that is not finite spoils its outputs."""
    try:
        return affine(X, weights, bias, team)
    except ValueError:
        scan_samples(model, in_rows(X, team), team)
        raise

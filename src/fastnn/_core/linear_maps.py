"""What the single linear layers share: room for their weights, and checked outputs."""

from typing import Any

from fastnn._core.matrices import product
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_finite_samples, check_result, require_memory


def require_room_for_weights(n_outputs: int, n_inputs: int) -> None:
    job = f"A layer of {n_inputs:,} inputs and {n_outputs:,} outputs"
    require_memory(16 * n_outputs * n_inputs, job, "Use fewer columns.")


def affine(X: Array, weights: Array, bias: Array, team: Team) -> Array:
    """X W' + b, for checked arrays of one precision."""
    return check_result(product(X, weights.T, team, bias), team)


def layer_outputs(model: Any, X: Array, weights: Array, bias: Array, team: Team) -> Array:
    """`affine` for rows that were not scanned: a value that is not finite spoils its outputs."""
    try:
        return affine(X, weights, bias, team)
    except ValueError:
        check_finite_samples(model, X)
        raise

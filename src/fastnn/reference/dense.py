"""Products of whole matrices."""

from fastnn._core.types import Array


def affine(X: Array, weights: Array, bias: Array, team: object) -> Array:
    return X @ weights.T + bias


def update_symmetric(out: Array, keep: float, A: Array, B: Array, team: object) -> None:
    out[:] = keep * out + A @ B if keep else A @ B

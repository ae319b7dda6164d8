"""Products of whole matrices."""

from fastnn._core.types import Array


def product(A: Array, B: Array, bias: Array | None, symmetric: bool, team: object) -> Array:
    return A @ B if bias is None else A @ B + bias


def update(
    out: Array, keep: float, factor: float, A: Array, B: Array, symmetric: bool, team: object
) -> None:
    out[:] = keep * out + factor * (A @ B) if keep else factor * (A @ B)

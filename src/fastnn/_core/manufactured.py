"""Calling a user's `augment`, which makes altered copies of the training rows."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fastnn._core.parameters import NONE, Rule
from fastnn._core.types import Array

# augment(X, rng) returns whole copies of X, one after another, without the originals.
Augment: TypeAlias = Callable[[Array, np.random.Generator], ArrayLike]
AUGMENT = NONE | Rule("a function of (X, rng), such as a RandomAffine", callable)


def with_copies(
    augment: Augment | None, X: Array, rng: np.random.Generator, *, allow_nan: bool = False
) -> Array:
    """X, followed by the copies that `augment` makes of it, if any."""
    if augment is None:
        return X
    frozen = X.view()
    frozen.flags.writeable = False
    copies = np.asarray(augment(frozen, rng), X.dtype)
    if copies.shape[1:] != X.shape[1:] or len(copies) % len(X):
        raise ValueError(
            f"augment must return whole copies of X, one after another: X has the shape "
            f"{X.shape}, but the result has {copies.shape}."
        )
    if np.isinf(copies).any() if allow_nan else not np.isfinite(copies).all():
        raise ValueError(f"augment returned {'infinity' if allow_nan else 'NaN or infinity'}.")
    return np.ascontiguousarray(np.concatenate([X, copies]))


def repeat_for_copies(values: Array, n_rows: int) -> Array:
    """The originals' targets or weights, repeated for the `n_rows` rows of `with_copies`."""
    return values if len(values) == n_rows else np.concatenate([values] * (n_rows // len(values)))

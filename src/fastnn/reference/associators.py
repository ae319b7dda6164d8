"""The rules of associative learning: Hebb's, the instar's and the outstar's."""

import numpy as np

from fastnn._core.types import Array

# In the order of the names in fastnn.associative.associators.
FUNCTIONS = (
    lambda n: np.where(n >= 0, 1, 0),
    lambda n: np.where(n >= 0, 1, -1),
    lambda n: np.clip(n, -1, 1),
    lambda n: n,
)


def associate(
    X: Array,
    unconditioned: Array | None,
    fixed: Array | None,
    bias: Array,
    weights: Array,
    rule: int,
    activation: int,
    rate: float,
    decay: float,
    history: Array | None,
    team: object,
) -> None:
    for t, p in enumerate(X):
        net = weights @ p + bias
        if unconditioned is not None:
            net += unconditioned[t] if fixed is None else fixed @ unconditioned[t]
        a = FUNCTIONS[activation](net)[:, None]
        forgetting = (decay, rate * a, rate * p)[rule]
        weights[:] = (1 - forgetting) * weights + rate * a * p
        if history is not None:
            history[t] = weights


def activate(net: Array, extra: Array | None, activation: int, team: object) -> None:
    net[:] = FUNCTIONS[activation](net if extra is None else net + extra)

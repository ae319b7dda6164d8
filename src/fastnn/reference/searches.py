"""Line searches and directions over a flat vector."""

import numpy as np

from fastnn._core.types import Array, Objective


def armijo(
    objective: Objective,
    x: Array,
    value: float,
    gradient: Array,
    direction: Array,
    step: float,
    trial: Array,
    trial_gradient: Array,
    n_positive: int = 0,
) -> tuple[float, float]:
    positive = trial[len(x) - n_positive :]
    for _ in range(60):
        trial[:] = x + step * direction
        np.maximum(positive, 0, out=positive)
        slope = float(gradient @ (trial - x))
        if slope == 0:
            break
        reached = objective(trial, trial_gradient)
        if reached < value and reached <= value + 1e-4 * slope:
            return step, reached
        step /= 2
    return 0.0, value


def quasi_newton_direction(gradient: Array, pairs: Array, n_seen: int, direction: Array) -> None:
    kept = [pairs[k % len(pairs)] for k in range(max(n_seen - len(pairs), 0), n_seen)]
    direction[:], shares = -gradient, []
    for s, y in reversed(kept):
        shares.append(s @ direction / (s @ y))
        direction -= shares[-1] * y
    for s, y in kept[-1:]:
        direction *= s @ y / (y @ y)
    for s, y in kept:
        direction += (shares.pop() - y @ direction / (s @ y)) * s

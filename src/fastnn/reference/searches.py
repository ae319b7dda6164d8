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


def quasi_newton_direction(
    gradient: Array, pairs: Array, dots: Array, n_seen: int, direction: Array, team: object
) -> None:
    m = len(pairs)
    kept = [(*pairs[k % m], *dots[k % m]) for k in range(max(n_seen - m, 0), n_seen)]
    direction[:], shares = -gradient, []
    for s, y, sy, _ in reversed(kept):
        shares.append(s @ direction / sy)
        direction -= shares[-1] * y
    for _, _, sy, yy in kept[-1:]:
        direction *= sy / yy
    for s, y, sy, _ in kept:
        direction += (shares.pop() - y @ direction / sy) * s

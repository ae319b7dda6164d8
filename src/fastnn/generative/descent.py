"""Steepest descent with Armijo's line search."""

from collections.abc import Iterator

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.types import Array, Objective

# Each search begins a little above the last step, so that most need one evaluation.
GROWTH = 1.1


def armijo_descent(
    objective: Objective, x: Array, step: float, n_positive: int = 0
) -> Iterator[tuple[Array, float]]:
    """Yield each new point with the step to try next, until no step lowers the objective.

    The objective's last call was at the point yielded, whose array is reused two steps later.
    """
    armijo = kernels("searches", x.dtype).armijo
    gradient, trial, trial_gradient = (np.empty_like(x) for _ in range(3))
    value = objective(x, gradient)
    while True:
        taken, value = armijo(
            objective, x, value, gradient, gradient, -step, trial, trial_gradient, n_positive
        )
        if not taken:
            return
        x, gradient, trial, trial_gradient = trial, trial_gradient, x, gradient
        step = -taken * GROWTH
        yield x, step

"""Adam's update."""

import numpy as np

from fastnn._core.types import Array


def adam_move(
    gradient: Array,
    moments: Array,
    rate: float,
    beta1: float,
    beta2: float,
    step: int,
    direct: float = 0,
) -> Array:
    """Update the gradient's running mean and mean square, and return the move."""
    moments[0] = beta1 * moments[0] + (1 - beta1) * gradient
    moments[1] = beta2 * moments[1] + (1 - beta2) * gradient**2
    mean, square = moments[0] / (1 - beta1**step), moments[1] / (1 - beta2**step)
    return -rate * (mean + direct * gradient) / (np.sqrt(square) + 1e-8)

"""Where a solver stands, and the line searches that move it."""

import math
from typing import Any, Protocol, TypeAlias

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.network import aligned
from fastnn._core.types import Array, Objective

Memory: TypeAlias = dict[str, Any]

GOLDEN = (math.sqrt(5) - 1) / 2
MOST_TRIALS = 60


class Search:
    """The point `x`, which moves in place, with its value and gradient; and a trial point."""

    def __init__(self, objective: Objective, x: Array) -> None:
        self.objective, self.x = objective, x
        self.gradient, self.trial, self.trial_gradient = map(aligned, [x, x, x])
        self.value = objective(x, self.gradient)

    def attempt(self, move: Array) -> float:
        """The value at the trial point x + move; infinity if that is not a number."""
        value = self.objective(np.add(self.x, move, out=self.trial), self.trial_gradient)
        return value if math.isfinite(value) else math.inf

    def accept(self, value: float) -> None:
        """Move to the trial point. The gradient that is left behind becomes `trial_gradient`."""
        self.x[:], self.value = self.trial, value
        self.gradient, self.trial_gradient = self.trial_gradient, self.gradient

    def armijo(self, direction: Array, step: float) -> tuple[float, float]:
        """Halve `step` until the value falls enough. Returns it, or 0, and the trial's value."""
        return kernels("searches", self.x.dtype).armijo(
            self.objective,
            self.x,
            self.value,
            self.gradient,
            direction,
            step,
            self.trial,
            self.trial_gradient,
        )

    def golden(self, direction: Array, step: float, precision: float) -> tuple[float, float]:
        """Like `armijo`, but finds the minimum along the line, to a relative `precision`.

        The step is doubled until the value rises, and that bracket narrowed by golden section.
        """
        step, value = self.armijo(direction, step)
        if not step:
            return step, value
        low, high = 0.0, 2 * step
        for _ in range(MOST_TRIALS):
            if (further := self.attempt(high * direction)) >= value:
                break
            low, step, value, high = step, high, further, 2 * high
        for _ in range(MOST_TRIALS):
            if high - low <= precision * step:
                break
            far_end = high if high - step > step - low else low
            probe = step + (1 - GOLDEN) * (far_end - step)
            if (found := self.attempt(probe * direction)) < value:
                step, probe, value = probe, step, found
            low, high = (probe, high) if probe < step else (low, probe)
        return step, self.attempt(step * direction)


class Solver(Protocol):
    def start(self, x: Array) -> Memory:
        """The memory before the first step."""

    def step(self, search: Search, memory: Memory) -> bool:
        """One epoch. False means that no step can lower the value any more."""

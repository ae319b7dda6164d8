"""Solvers that learn the curvature from successive gradients."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.optimizers.search import MOST_TRIALS, Memory, Search
from fastnn._core.threads import Team
from fastnn._core.types import Array

# The numerator and the denominator, from the new and the old gradient and the old direction.
BETAS = {
    "fletcher_reeves": lambda g, old, d: (g @ g, old @ old),
    "polak_ribiere": lambda g, old, d: ((g - old) @ g, old @ old),
    "hestenes_stiefel": lambda g, old, d: ((g - old) @ g, (g - old) @ d),
}


def _downhill(search: Search, memory: Memory) -> float:
    """Restart from steepest descent when that is due, and return the direction's slope."""
    slope = float(search.gradient @ memory["direction"])
    if not -math.inf < slope < 0 or memory["age"] >= len(search.x):
        memory.update(direction=-search.gradient, age=0)
        slope = -float(search.gradient @ search.gradient)
    return slope


def _turn(search: Search, memory: Memory, numerator: float, denominator: float) -> None:
    beta = float(numerator) / float(denominator) if denominator else 0
    memory.update(direction=beta * memory["direction"] - search.gradient, age=memory["age"] + 1)


@dataclass(frozen=True)
class ConjugateGradient:
    beta: str = "polak_ribiere"
    line_search: str = "armijo"
    precision: float = 0.01  # of the golden section

    def start(self, x: Array) -> Memory:
        return {"direction": np.zeros_like(x), "age": 0, "last_fall": 0.0}

    def step(self, search: Search, memory: Memory) -> bool:
        if not (slope := _downhill(search, memory)):
            return False
        direction = memory["direction"]
        # The first trial expects the same fall as the last step had, or else has a length of 1.
        guess = memory["last_fall"] / -slope or 1 / math.sqrt(-slope)
        if self.line_search == "golden":
            step, value = search.golden(direction, guess, self.precision)
        else:
            guess = _lowest_of_parabola(search, direction, slope, guess)
            step, value = search.armijo(direction, guess)
        if not step:
            restarted, memory["age"] = memory["age"] == 0, len(search.x)
            return not restarted
        search.accept(value)
        memory["last_fall"] = -slope * step
        _turn(search, memory, *BETAS[self.beta](search.gradient, search.trial_gradient, direction))
        return True


def _lowest_of_parabola(search: Search, direction: Array, slope: float, step: float) -> float:
    """Where to start backtracking: directions stay conjugate only near each line's minimum."""
    for _ in range(4):
        excess = search.attempt(step * direction) - search.value - slope * step
        factor = min(max(-slope * step / (2 * excess), 0.01), 10) if excess > 0 else 10
        step *= factor
        if 1 / 3 < factor < 3:  # the parabola was fitted near enough to its minimum to be trusted
            break
    return step


@dataclass(frozen=True)
class ScaledConjugateGradient:
    """Conjugate gradient with a damped curvature in place of a line search (Møller, 1993)."""

    def start(self, x: Array) -> Memory:
        return {"direction": np.zeros_like(x), "age": 0, "damping": 1e-6}

    def step(self, search: Search, memory: Memory) -> bool:
        slope = _downhill(search, memory)
        direction, damping = memory["direction"], memory["damping"]
        if not (slope and 0 < (length := float(direction @ direction)) < math.inf):
            return False
        probe = max(1e-4, 10 * float(np.finfo(direction.dtype).eps) ** 0.5) / math.sqrt(length)
        search.attempt(probe * direction)
        curvature = float((search.trial_gradient - search.gradient) @ direction) / probe
        for _ in range(MOST_TRIALS):
            if curvature + damping * length <= 0:
                damping = -2 * curvature / length
            damped = curvature + damping * length
            value = search.attempt(-slope / damped * direction)
            # The fall, as a fraction of what the parabola promised.
            kept = 2 * damped * (search.value - value) / slope / slope
            if kept >= 0.75:
                damping = max(damping / 4, 1e-30)
            elif kept < 0.25:
                damping += damped * (1 - max(kept, -100)) / length
            if value < search.value:
                memory["damping"] = damping
                search.accept(value)
                _turn(
                    search,
                    memory,
                    (search.gradient - search.trial_gradient) @ search.gradient,
                    -slope,
                )
                return True
        return False


@dataclass(frozen=True)
class Lbfgs:
    """Limited-memory BFGS (Liu and Nocedal, 1989), with a backtracking search."""

    n_pairs: int = 10
    team: Team = field(default_factory=Team)

    def start(self, x: Array) -> Memory:
        pairs = np.zeros((self.n_pairs, 2, len(x)), x.dtype)
        return {"pairs": pairs, "dots": np.zeros((self.n_pairs, 2), x.dtype), "n_seen": 0}

    def step(self, search: Search, memory: Memory) -> bool:
        pairs, n_seen, direction = memory["pairs"], memory["n_seen"], np.empty_like(search.x)
        kernels("searches", direction.dtype).quasi_newton_direction(
            search.gradient, pairs, memory["dots"], n_seen, direction, self.team
        )
        first = 1 if n_seen else 1 / (math.sqrt(direction @ direction) or 1)
        step, value = search.armijo(direction, first)
        if not step:
            memory["n_seen"] = 0
            return n_seen > 0
        move, change = pairs[n_seen % self.n_pairs]
        np.multiply(direction, step, out=move)
        np.subtract(search.trial_gradient, search.gradient, out=change)
        search.accept(value)
        dots = move @ change, change @ change
        if dots[0] > np.finfo(move.dtype).tiny ** 0.5 and math.isfinite(dots[0] + dots[1]):
            memory["dots"][n_seen % self.n_pairs] = dots
            memory["n_seen"] += 1
        else:  # the line bends downwards, so the estimate was wrong and its steps too short
            memory["n_seen"] = 0
        return True

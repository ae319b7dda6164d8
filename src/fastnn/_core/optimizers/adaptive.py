"""Descent with step sizes that adapt."""

from dataclasses import dataclass

import numpy as np

from fastnn._core.optimizers.search import Memory, Search
from fastnn._core.types import Array


@dataclass(frozen=True)
class VariableRate:
    """Momentum steps, whose rate grows while they succeed and shrinks when one is discarded."""

    rate: float
    momentum: float = 0.8
    increase: float = 1.05
    decrease: float = 0.7
    max_error_increase: float = 0.04

    def start(self, x: Array) -> Memory:
        return {"rate": self.rate, "coasting": True, "move": np.zeros_like(x)}

    def step(self, search: Search, memory: Memory) -> bool:
        momentum = self.momentum if memory["coasting"] else 0
        move = momentum * memory["move"] - (1 - momentum) * memory["rate"] * search.gradient
        value = search.attempt(move)
        if value > (1 + self.max_error_increase) * search.value:
            memory.update(rate=memory["rate"] * self.decrease, coasting=False)
            return True
        if value < search.value:
            memory.update(rate=memory["rate"] * self.increase, coasting=True)
        memory["move"] = move
        search.accept(value)
        return True


@dataclass(frozen=True)
class Rprop:
    """A step for each weight, which follows the gradient's sign alone (Riedmiller and Braun, 1993).

    This is the form without backtracking that Igel and Hüsken (2000) call iRprop-: where the sign
    changes, the step halves and the weight rests for one epoch.
    """

    first_step: float

    def start(self, x: Array) -> Memory:
        return {"steps": np.full_like(x, self.first_step), "signs": np.zeros_like(x)}

    def step(self, search: Search, memory: Memory) -> bool:
        steps, signs = memory["steps"], np.sign(search.gradient)
        agreement = signs * memory["signs"]
        steps *= np.array([0.5, 1, 1.2], steps.dtype).take(
            agreement.astype(np.intp) + 1, mode="clip"
        )
        np.minimum(np.maximum(steps, 1e-6, out=steps), 50, out=steps)
        memory["signs"] = signs * (agreement >= 0)
        search.accept(search.attempt(-memory["signs"] * steps))
        return True

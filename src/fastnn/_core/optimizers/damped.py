"""Solvers that hold a matrix of second derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastnn._core.matrices import cholesky, gram
from fastnn._core.optimizers.search import Memory, Search
from fastnn._core.threads import Team
from fastnn._core.types import Array

LEAST_DAMPING, MOST_DAMPING = 1e-20, 1e10


@dataclass(frozen=True)
class Damped:
    """Solve (curvature + damping I) move = -gradient, raising the damping until the value falls.

    With the Hessian this is damped Newton, and with J'J it is Levenberg-Marquardt. If J has fewer
    rows than columns, `curvature` may return J itself, and the work is done on the smaller J J'.
    """

    curvature: Callable[[Array], Array]
    unit: float = 1.0  # what a damping of 1 adds to the diagonal
    damping: float = 0.01
    factor: float = 10.0
    team: Team = field(default_factory=Team)

    def start(self, x: Array) -> Memory:
        return {"damping": self.damping}

    def step(self, search: Search, memory: Memory) -> bool:
        return self._descend(search, memory, *self._square(search.x), 0)

    def _square(self, x: Array) -> tuple[Array, Array | None]:
        """The matrix to factorise, and J if that is J J'."""
        found = self.curvature(x)
        return (found, None) if len(found) == len(x) else (gram(found, self.team), found)

    def _descend(
        self, search: Search, memory: Memory, matrix: Array, J: Array | None, decay: float
    ) -> bool:
        """Lower the value plus decay |x|^2."""
        downhill, damping = -search.gradient - 2 * decay * search.x, memory["damping"]
        while True:
            ridge = self.unit * damping + 2 * decay
            if factor := cholesky(matrix, self.team, ridge):
                if J is None:
                    move = factor.solve(downhill)
                else:  # Woodbury's identity
                    move = (downhill - factor.solve(J @ downhill) @ J) / ridge
                value = search.attempt(move)
                if value + decay * float(move @ (2 * search.x + move)) < search.value:
                    memory["damping"] = max(damping / self.factor, LEAST_DAMPING)
                    search.accept(value)
                    return True
            damping = max(damping * self.factor, LEAST_DAMPING)
            # Inputs that are not standardised can make any fixed limit too small to matter.
            if not damping <= MOST_DAMPING * max(min(float(matrix.diagonal().max()), 1e100), 1):
                return False


@dataclass(frozen=True, kw_only=True)
class BayesianRegularization(Damped):
    """Levenberg-Marquardt under the penalty that the evidence favours (MacKay, 1992).

    As in Foresee and Hagan (1997), the penalty is decay |x|^2, and each epoch estimates it anew
    from the number of parameters that the data determine. The objective is a mean over `n_rows`
    rows: of `n_errors` squared errors each or, if that is 0, of a negative log-likelihood.
    """

    decay: float
    n_rows: float
    n_errors: int

    def start(self, x: Array) -> Memory:
        return {"damping": self.damping, "decay": self.decay, "n_effective": 0.0, "score": 0.0}

    def step(self, search: Search, memory: Memory) -> bool:
        (matrix, J), old = self._square(search.x), memory["decay"]
        self._weigh_evidence(search, memory, matrix)
        moved = self._descend(search, memory, matrix, J, memory["decay"])
        return moved or not math.isclose(memory["decay"], old, rel_tol=1e-4)

    def _weigh_evidence(self, search: Search, memory: Memory, matrix: Array) -> None:
        """Update the decay, and the score, which falls as the evidence rises."""
        # A smaller decay would be lost in the rounding of the matrix.
        least = 10 * float(np.finfo(matrix.dtype).eps * matrix.diagonal().max())
        decay = max(memory["decay"], least, 1e-30)
        factor = cholesky(matrix, self.team, 2 * decay)
        if factor is None:
            memory.update(decay=10 * decay, score=search.value)
            return
        log_occam = 2 * float(np.log(factor.upper.diagonal() / math.sqrt(2 * decay)).sum())
        inverse = factor.whiten(np.eye(len(matrix), dtype=matrix.dtype)).ravel()
        n_effective = max(len(matrix) - 2 * decay * float(inverse @ inverse), 1e-3)
        squares = float(search.x @ search.x) or 1.0
        if self.n_errors:
            n = self.n_rows * self.n_errors
            wanted = n_effective * search.value / max(n - n_effective, 1e-3) / squares
            score = (search.value + decay * squares) * math.exp(min(log_occam / n, 100))
        else:
            wanted = n_effective / (2 * self.n_rows * squares)
            score = search.value + decay * squares + log_occam / (2 * self.n_rows)
        # The estimate holds at a minimum. Far from one, it would crush a network yet to learn.
        memory.update(decay=min(wanted, 2 * decay, 1e10), n_effective=n_effective, score=score)

"""One epoch of each solver, on a network's weights."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from fastnn._core import optimizers
from fastnn._core.epochs import shuffle
from fastnn._core.examples import Examples
from fastnn._core.kernels import kernels
from fastnn._core.manufactured import repeat_for_copies, with_copies
from fastnn._core.network import Network, aligned, penalized
from fastnn._core.optimizers import Memory, Search, Solver
from fastnn._core.threads import Team, serial_blas
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped, make_rng

MINI_BATCH = ("sgd", "adam")
SECOND_ORDER = ("newton", "lm", "bayes")
SOLVERS = (*MINI_BATCH, "vlbp", "rprop", "cg", "scg", "lbfgs", *SECOND_ORDER)
LEARNING_RATES = {"sgd": 0.01, "adam": 0.003, "vlbp": 0.01, "rprop": 0.07}


def restored(fresh: Memory, stored: Memory) -> Memory:
    """A copy of the stored memory, checked against a fresh one; or that, if nothing is stored."""
    for name, start in fresh.items() if stored else ():
        fresh[name] = stored[name]
        if isinstance(start, np.ndarray):
            fresh[name] = aligned(check_shaped(name, stored[name], start.shape, start.dtype))
    return fresh


@dataclass
class Problem:
    """A network to train, in scaled units, and the model whose settings say how."""

    model: Any
    network: Network
    examples: Examples
    total_weight: float
    team: Team
    gently: bool = field(default=False, kw_only=True)  # at a third of the usual rate

    def start(self) -> Memory:
        """The solver's memory before its first epoch."""
        x = self.network.weights
        if self.model.solver_ == "sgd":
            return {"move": aligned(np.zeros_like(x))}
        if self.model.solver_ == "adam":
            return {
                "moments": aligned(np.zeros((2, len(x)), x.dtype)),
                "n_steps": 0,
                "cooling": 1.0,
            }
        return self._full_batch_solver().start(x)

    def epochs(self, memory: Memory, seed: int) -> Iterator[tuple[float, float]]:
        """Each epoch's mean loss, and the score that the solver lowers. Ends if it cannot."""
        if self.model.solver_ in MINI_BATCH:
            return self._mini_batch_epochs(memory)
        return self._full_batch_epochs(memory, seed)

    @property
    def batch_size(self) -> int:
        if self.model.solver_ not in MINI_BATCH or self.model.batch_size is None:
            return sys.maxsize
        by_size = min(max(self.examples.n_rows // 32, 16), 256)
        size = self._setting("batch_size", by_size if self.model.solver_ == "adam" else 32)
        return min(int(size), sys.maxsize)

    def patience(self, automatic: int | None) -> int:
        """Solvers whose loss can rise need some 50 steps to show whether they still gain."""
        few_steps = self.examples.n_rows < 5 * self.batch_size
        unsteady = self.model.solver_ in LEARNING_RATES
        automatic = automatic or (50 if unsteady and few_steps else 10)
        return int(self._setting("n_iter_no_change", automatic))

    @cached_property
    def _decay(self) -> float:
        return 0.0 if self.model.solver_ == "bayes" else self.model.alpha_ / self.total_weight

    def _setting(self, name: str, default: Any) -> Any:
        value = getattr(self.model, name)
        return default if isinstance(value, str) else value

    @property
    def _rate(self) -> float:
        usual = LEARNING_RATES[self.model.solver_]
        return float(self._setting("learning_rate", usual / 3 if self.gently else usual))

    def _augmented(self, rng: np.random.Generator) -> Examples:
        examples = self.examples
        if self.model.augment is None:
            return examples
        rows = slice(None) if examples.rows is None else examples.rows
        inputs = with_copies(self.model.augment, examples.inputs[rows], rng)
        targets, weights = repeat_for_copies(examples.targets[rows], len(inputs)), examples.weights
        if weights is not None:
            weights = repeat_for_copies(weights[rows], len(inputs))
        return examples._replace(inputs=inputs, targets=targets, weights=weights, rows=None)

    def _with_noise(self, examples: Examples) -> Examples:
        if not self.model.input_noise:
            return examples
        seed = int(self.model.rng_.integers(2**32))
        return examples._replace(noise=float(self.model.input_noise), seed=seed)

    def _presentations(self, batch_size: int) -> Iterator[Examples]:
        """Each epoch's examples: with fresh copies and noise, and in a fresh order."""
        rng = self.model.rng_
        while True:
            examples = self._with_noise(self._augmented(rng))
            if self.model.shuffle and batch_size < examples.n_rows:
                rows = np.arange(examples.n_rows) if examples.rows is None else examples.rows.copy()
                shuffle(rows, rng, self.team)
                examples = examples._replace(rows=rows)
            elif examples is self.examples:
                yield from repeat(examples)
            yield examples

    def _mini_batch_epochs(self, memory: Memory) -> Iterator[tuple[float, float]]:
        model, (layout, x), team = self.model, self.network, self.team
        training, decay, rate = kernels("training", x.dtype), self._decay, self._rate
        size, momentum = self.batch_size, float(self._setting("momentum", 0))
        pace = np.zeros(4)
        for examples in self._presentations(size):
            if model.solver_ == "sgd":
                loss, penalty = training.momentum_epoch(
                    layout, x, examples, decay, size, rate, momentum, memory["move"], pace, team
                )
            else:
                loss, penalty = training.adam_epoch(
                    layout, x, examples, decay, size, rate * memory["cooling"], model.beta_1,
                    model.beta_2, memory["n_steps"], memory["moments"], pace, team,
                )  # fmt: skip
                memory["n_steps"] += -(-examples.n_rows // size)
            yield loss, loss + penalty

    def _full_batch_epochs(self, memory: Memory, seed: int) -> Iterator[tuple[float, float]]:
        x, solver = self.network.weights, self._full_batch_solver()
        # These solvers compare values from epoch to epoch, so the copies are made only once.
        if self.model.augment is not None:
            self.examples = self._augmented(make_rng(seed))
        loss_at: dict[float, float] = {}

        def objective(point: Array, gradient: Array) -> float:
            loss, penalty = self._evaluate(point, gradient)
            loss_at[loss + penalty] = loss
            return loss + penalty

        search = None
        with serial_blas():
            while True:
                if search is None or self.model.input_noise:
                    self.examples = self._with_noise(self.examples)
                    search = Search(objective, x)
                with np.errstate(all="ignore"):  # a step that overflows is one that is refused
                    moved = math.isfinite(search.value) and solver.step(search, memory)
                loss = loss_at.get(search.value, math.inf)
                loss_at = {search.value: loss}
                yield loss, memory.get("score", search.value)
                if not moved and not self.model.input_noise:
                    return

    def _evaluate(self, point: Array, gradient: Array) -> tuple[float, float]:
        return kernels("training", point.dtype).loss_and_gradient(
            self.network.layout, point, self.examples, self._decay, gradient, self.team
        )

    def _curvature(self, x: Array) -> Array:
        module, height = kernels("curvature", x.dtype), len(x)
        fill = module.hessian if self.model.solver_ == "newton" else module.gauss_newton
        n_errors = self.examples.n_rows * int(self.network.layout[-1, 1])
        if fill is module.gauss_newton and not self._decay and 1.5 * n_errors < len(x):
            fill, height = module.jacobian, n_errors  # J is smaller than J'J
        matrix = np.empty((height, len(x)), x.dtype)
        fill(self.network.layout, x, self.examples, matrix, self.team)
        if self._decay:
            matrix.reshape(-1)[:: len(x) + 1] += 2 * self._decay * penalized(self.network.layout)
        return matrix

    def _full_batch_solver(self) -> Solver:
        model, total = self.model, self.total_weight
        # The damping is that of J'J for the summed errors; the objective is their mean.
        damping = float(model.damping), float(model.damping_factor)
        damped = self._curvature, 2 / total, *damping, self.team
        match model.solver_:
            case "vlbp":
                return optimizers.VariableRate(
                    self._rate,
                    float(self._setting("momentum", 0.8)),
                    float(model.rate_increase),
                    float(model.rate_decrease),
                    float(model.max_error_increase),
                )
            case "rprop":
                return optimizers.Rprop(self._rate)
            case "cg":
                return optimizers.ConjugateGradient(model.cg_beta, model.line_search)
            case "scg":
                return optimizers.ScaledConjugateGradient()
            case "lbfgs":
                return optimizers.Lbfgs(team=self.team)
            case "bayes":
                n_errors = 0 if self.examples.cross_entropy else int(self.network.layout[-1, 1])
                return optimizers.BayesianRegularization(
                    *damped, decay=model.alpha_ / total, n_rows=total, n_errors=n_errors
                )
        return optimizers.Damped(*damped)

"""One training run: its start, when it stops, and what it leaves on the model."""

import copy
import math
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from fastnn._core.epochs import DivergenceError, Epochs, run_epochs, start_history
from fastnn._core.examples import Examples
from fastnn._core.kernels import active_kernels, kernels, use_kernels
from fastnn._core.network import Network, aligned, count_weights
from fastnn._core.optimizers import Memory
from fastnn._core.threads import Team, available_cores, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.feedforward.multilayer.axes import OnAxes
from fastnn.feedforward.multilayer.choices import Choices
from fastnn.feedforward.multilayer.solvers import SECOND_ORDER, Problem, restored
from fastnn.feedforward.multilayer.starts import random_network
from fastnn.feedforward.multilayer.units import Units

REMEDY = "Lower learning_rate, leave standardize on, or choose solver='lbfgs', which has no rate."
# Restarts take a thread each if an epoch has this many multiply-adds. With fewer they would queue
# for the GIL; with more, each keeps all the threads busy by itself.
COSTS_FOR_PARALLEL_RESTARTS = (2e7, 5e8)
COOLED = 0.1  # Adam's steps jitter, so it finishes at this share of its rate


@dataclass
class Run:
    """The data and the layout are fixed; everything that changes is in `model.state_`."""

    model: Any
    choices: Choices
    units: Units
    examples: Examples
    total_weight: float
    validation: Examples | None
    seed: int  # of the split, and of the copies that are made only once
    constant_inputs: Array | None
    cancelled: Event = field(default_factory=Event)
    axes: OnAxes | None = None

    def start(self) -> None:
        """Give the model its first weights, and an empty history."""
        model, layout, dtype = self.model, self.choices.layout, self.examples.inputs.dtype
        if isinstance(model.init, str):
            network = random_network(layout, model.init, model.solver_, model.rng_, dtype)
            if self.constant_inputs is not None:
                # They would never learn, and would add noise where such an input varies later.
                network.coefs[0][self.constant_inputs] = 0
        else:
            coefs, intercepts = model.init
            network = self.units.unfold(Network.from_layers(layout, coefs, intercepts, dtype))
        start_history(model)
        model.validation_loss_curve_ = []
        model.state_ = {"weights": aligned(network.weights), "seed": self.seed, "solver": None}
        self._watch_afresh(on_axes=self._suits_axes and model.init == "auto")

    def resume(self, streaming: bool) -> None:
        """Copy and check the state, so that a run that fails leaves the old one whole."""
        model, dtype = self.model, self.examples.inputs.dtype
        state = model.state_ = dict(model.state_)
        model.validation_loss_curve_ = list(model.validation_loss_curve_)
        fitted = Network.from_layers(self.choices.layout, model.coefs_, model.intercepts_, dtype)
        shape = (count_weights(self.choices.layout),)
        state["weights"] = aligned(
            check_shaped("state_['weights']", state["weights"], shape, dtype)
        )
        same_task = state["task"] == self._fingerprint()
        if not (same_task or streaming) and state["memory"].get("cooling") == COOLED:
            state["solver"] = None  # so Adam begins again: cooled, it would stall on the new task
        stranded = state["on_axes"] is not None and not self._suits_axes
        if not np.array_equal(self.units.fold(self._best_network()).weights, fitted.weights):
            state["weights"][:] = self.units.unfold(fitted).weights  # the user has changed them
        elif same_task and not self._verdict() and not stranded:
            return
        else:
            state["weights"][:] = self._best_network().weights
        self._watch_afresh()

    def train(self, max_iter: int, team: Team) -> None:
        model, state = self.model, self.model.state_
        network = Network(self.choices.layout, state["weights"])
        gently = state["refines"] or self.choices.memorises
        problem = Problem(model, network, self.examples, self.total_weight, team, gently=gently)
        memory = restored(
            problem.start(), state["memory"] if state["solver"] == model.solver_ else {}
        )
        state.update(solver=model.solver_, memory=memory, total_weight=self.total_weight)
        state["patience"] = problem.patience(5 if state["refines"] else None)
        run_epochs(
            model,
            self._epochs(problem),
            max_iter,
            publish=self._publish,
            patience=model.n_iter_ + 1,  # unused, and this long it spares a scan of the history
            remedy=REMEDY,
        )

    def train_best_of(self, n_init: int, max_iter: int, team: Team) -> None:
        """Train from several starts, and keep the one with the best score."""
        model, kernel_set = self.model, active_kernels()
        runs = [replace(self, model=copy.copy(model)) for _ in range(n_init)]
        for run, rng in zip(runs, [model.rng_, *model.rng_.spawn(n_init - 1)], strict=True):
            run.model.rng_ = rng
            run.start()

        def train_alone(run: Run) -> None:
            with use_kernels(kernel_set), thread_team(1) as own:
                run.train(max_iter, own)

        def keep_best() -> None:
            if trained := [run.model for run in runs if hasattr(run.model, "coefs_")]:
                vars(model).update(vars(min(trained, key=lambda one: one.state_["best_score"])))

        n_threads = min(model.n_threads or available_cores(), n_init)
        try:
            if n_threads > 1 and self._suits_parallel_restarts():
                with ThreadPoolExecutor(n_threads) as pool:
                    try:
                        list(pool.map(train_alone, runs))
                    finally:
                        self.cancelled.set()
            else:
                for run in runs:
                    run.train(max_iter, team)
        except KeyboardInterrupt:
            keep_best()
            if hasattr(model, "coefs_"):
                model.stop_reason_ = "interrupted"
            raise
        keep_best()

    def _suits_parallel_restarts(self) -> bool:
        model, n_weights = self.model, count_weights(self.choices.layout)
        per_row = 3 * n_weights + 100 * int(self.choices.layout[:, 1].sum())
        if model.solver_ in SECOND_ORDER:
            per_row += n_weights**2
        low, high = COSTS_FOR_PARALLEL_RESTARTS
        # The user's own functions may not expect threads.
        watched = model.verbose or model.callback or model.augment
        return not watched and low <= per_row * self.examples.n_rows <= high

    def _fingerprint(self) -> int:
        """Changes with the data or the objective, after which old scores mean nothing."""
        code = zlib.crc32(f"{self.model.solver_} {self.model.alpha} {self.model.loss}".encode())
        for examples in filter(
            None, (self.examples, self.validation if self._stops_early else None)
        ):
            sample = examples.inputs[:: len(examples.inputs) // 64 + 1].copy()
            for part in sample, examples.targets, examples.weights, examples.rows:
                code = zlib.crc32(b"" if part is None else part.data, code)
        return code

    def _watch_afresh(self, on_axes: bool = False) -> None:
        self.model.best_iter_ = None
        self.model.state_.update(
            task=self._fingerprint(),
            on_axes={} if on_axes else None,
            refines=on_axes,  # the epochs after those begin nearly right, for this very task
            best_score=math.inf,
            best_weights=None,
            best_estimates=None,
            mark=math.inf,
            n_stale=0,
            end=None,
        )

    @property
    def _suits_axes(self) -> bool:
        return self.choices.starts_on_axes and not self.validation

    @property
    def _stops_early(self) -> bool:
        return self.validation is not None and bool(self.model.early_stopping)

    def _verdict(self) -> str | None:
        model, state = self.model, self.model.state_
        if state["end"] or state["n_stale"] < state["patience"]:
            return state["end"]
        return "early_stopping" if self._stops_early else "converged" if model.tol else None

    def _epochs(self, problem: Problem) -> Epochs:
        model, state, unit = self.model, self.model.state_, self.units.of_loss
        runaway = math.inf
        # Once the rows are memorised, hundreds more epochs only make the network worse.
        stops_when_fitted = (
            self.choices.memorises and model.target_loss is None and not self._stops_early
        )
        for loss, score in self._stages(problem):
            runaway = min(runaway, 1e10 * max(loss, 1))
            if not (loss < runaway and score < math.inf):
                yield math.nan  # which run_epochs reports as divergence
            held_out_loss = self._validate(problem) if self.validation else math.nan
            self._record(held_out_loss if self._stops_early else score)
            if model.target_loss is not None and loss * unit <= model.target_loss:
                state["end"] = "target_loss"
            elif stops_when_fitted and loss < 100 * model.tol:
                state["end"] = "converged"
            yield loss * unit
            if reason := self._verdict() or (self.cancelled.is_set() and "interrupted"):
                return reason
        return "converged"

    def _stages(self, problem: Problem) -> Iterator[tuple[float, float]]:
        state = self.model.state_
        if state["on_axes"] is not None:
            self.axes = OnAxes(problem, state["on_axes"])
            state["on_axes"] = self.axes.memory
            yield from self.axes.epochs()
            self.axes.turn_back()
            # The cooling outlasts the task, so that further training does not lurch.
            self.axes, state["on_axes"], state["memory"]["cooling"] = None, None, COOLED
            state["best_score"] = math.inf
        yield from problem.epochs(state["memory"], self.seed)

    def _record(self, score: float) -> None:
        """Keep the best weights, and count the epochs since the score last gained on its mark."""
        model, state = self.model, self.model.state_
        tol, mark = model.tol, state["mark"]
        floor = tol * tol if self.units.targets else 0  # noiseless data would never converge
        if score < state["best_score"]:
            state["best_score"] = score
            # Past the peak of its evidence, a Bayesian network drifts into fitting the noise.
            if self._stops_early or (model.solver_ == "bayes" and tol):
                model.best_iter_, state["best_weights"] = model.n_iter_ + 1, state["weights"].copy()
                state["best_estimates"] = _estimates(state["memory"])
        if self.axes:
            return
        if score < (1 - (100 if state["refines"] else 1) * tol) * mark - floor:
            state["mark"], state["n_stale"] = score, 0
            return
        state["n_stale"] += 1
        if state["n_stale"] == state["patience"] and tol and model.learning_rate == "auto":
            memory = state["memory"]
            if memory.get("cooling") == 1:
                memory["cooling"], state["n_stale"] = COOLED, 0

    def _validate(self, problem: Problem) -> float:
        model, state = self.model, self.model.state_
        evaluate = kernels("training", state["weights"].dtype).loss_and_gradient
        loss = evaluate(*problem.network, self.validation, 0, None, problem.team)[0]
        model.validation_loss_curve_.append(loss * self.units.of_loss)
        return loss

    def _best_network(self) -> Network:
        """The weights that were kept, if any, and else the latest."""
        weights, best = self.model.state_["weights"], self.model.state_["best_weights"]
        if best is not None:
            weights = check_shaped("state_['best_weights']", best, weights.shape, weights.dtype)
        return Network(self.choices.layout, weights)

    def _publish(self) -> None:
        model, state = self.model, self.model.state_
        if self.axes:
            self.axes.turn_back()
        with np.errstate(all="ignore"):
            network = self.units.fold(self._best_network())
        if not np.isfinite(network.weights).all():
            raise DivergenceError(f"Training diverged in epoch {model.n_iter_}. {REMEDY}")
        if not all(np.isfinite(part).all() for part in state["memory"].values() if np.ndim(part)):
            raise DivergenceError(
                f"The gradient overflowed {network.weights.dtype} in epoch {model.n_iter_}. "
                f"Rescale the data. {REMEDY}"
            )
        model.coefs_ = [aligned(coef) for coef in network.coefs]
        model.intercepts_ = [intercept.copy() for intercept in network.intercepts]
        decay, model.n_effective_weights_ = state["best_estimates"] or _estimates(state["memory"])
        if decay is not None:
            model.alpha_ = decay * self.total_weight


def _estimates(memory: Memory) -> tuple[float | None, float | None]:
    """The decay and the effective number of weights, which only "bayes" has."""
    return memory.get("decay"), memory.get("n_effective")

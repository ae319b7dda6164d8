"""The ways of learning. Each is a generator of epochs that keeps its progress in a `Training`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastnn._core.epochs import Epochs, shuffle
from fastnn._core.kernels import kernels
from fastnn._core.network import Network
from fastnn._core.patterns import Patterns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.generative.descent import armijo_descent
from fastnn.generative.inverter import Search
from fastnn.generative.thermostat import Thermostat

SHARPENING_EPOCHS = 100  # for data that are mostly saturated
LONGEST_STEP = 2  # of the online rule, in steps of a row without a weight


@dataclass
class Training:
    network: Network
    codes: Array
    patterns: Patterns
    alpha: float
    code_alpha: float
    positive: bool
    rng: np.random.Generator
    shuffle: bool
    loss_unit: float  # turns a summed loss into the mean that users see
    progress: dict[str, Any]  # the solver's own state
    team: Team

    def order(self) -> Array:
        order = np.arange(len(self.codes))
        if self.shuffle:
            shuffle(order, self.rng, self.team)
        return order

    def batches(self, n_batches: int) -> Array:
        """An order whose batches are each sorted, so that a thread keeps to its own memory."""
        edges = np.arange(n_batches + 1) * len(self.codes) // n_batches
        numbers = np.empty(len(self.codes), np.min_scalar_type(n_batches))  # sorted in linear time
        numbers[self.order()] = np.arange(n_batches, dtype=numbers.dtype).repeat(np.diff(edges))
        return numbers.argsort(kind="stable")

    def moments(self, name: str, like: Array) -> Array:
        shape = (2, *like.shape)
        if name in self.progress:
            self.progress[name] = check_shaped(name, self.progress[name], shape, like.dtype)
        return self.progress.setdefault(name, np.zeros(shape, like.dtype))


class AdamSettings(NamedTuple):
    rate: float
    code_rate: float
    leak: float
    beta1: float
    beta2: float
    direct: float  # the newest gradient's part in a step, beside the mean's; it damps oscillation
    alpha: float
    code_alpha: float
    positive: bool
    n_clamped: int

    def cooled(self, heat: float, leak: float = 0) -> "AdamSettings":
        return AdamSettings(heat * self.rate, heat * self.code_rate, leak, *self[3:])


def adam_epochs(
    run: Training, settings: AdamSettings, n_batches: int, schedule: int, tol: float
) -> Epochs:
    """Adam, under a `Thermostat`.

    One saturating layer ends with steeper outputs than PCA gives it, the more so the more values
    are saturated. To sharpen them, the first epochs shrink its weights and let them grow, and let
    errors leak past saturated outputs.
    """
    adam_epoch = kernels("learning", run.codes.dtype).adam_epoch
    moments = run.moments("moments", run.network.weights), run.moments("code_moments", run.codes)
    state = (*run.network, run.codes, *moments, run.patterns)
    deep, sharpen = len(run.network.layout) > 1, run.progress.get("sharpen", 0)
    thermostat = Thermostat(run.progress, schedule, tol, deep, n_batches)
    for epoch in count(run.progress.get("epoch", 0)):
        if tol and epoch >= thermostat.end:
            break
        heat = thermostat.heat(epoch)
        if deep:
            heat *= min(1, (epoch + 1) / 5)  # Adam's first steps are large, and would kill units
        order, leak = run.batches(n_batches) if n_batches > 1 else None, 0.0
        if sharpening := epoch < sharpen * SHARPENING_EPOCHS:
            leak = sharpen * heat / (1 + 1.26**epoch / 4.3)
            growth = 1 + sharpen * heat * 0.027 * 0.982**epoch
            run.network.weights[:] *= growth if epoch else 0.75**sharpen
        cooled = settings.cooled(heat, leak)
        loss, penalty = adam_epoch(*state, order, n_batches, epoch, cooled, None, run.team)
        thermostat.record(epoch, loss + penalty, may_wind_up=not sharpening)
        run.progress["epoch"] = epoch + 1
        yield loss * run.loss_unit if math.isfinite(penalty) else math.inf
    return "converged"


def armijo_epochs(run: Training, first_step: float) -> Epochs:
    """The paper's batch method: steepest descent on all weights and codes together."""
    cost = kernels("learning", run.codes.dtype).cost
    layout, n_weights, loss = run.network.layout, len(run.network.weights), 0.0

    def objective(x: Array, gradient: Array) -> float:
        nonlocal loss
        loss, penalty = cost(layout, x, run.patterns, run.alpha, run.code_alpha, gradient, run.team)
        return loss + penalty

    start = np.concatenate([run.network.weights, run.codes.ravel()])
    first_step = float(run.progress.get("step", first_step))
    for x, step in armijo_descent(objective, start, first_step, run.codes.size * run.positive):
        run.network = Network(layout, x[:n_weights])
        run.codes, run.progress["step"] = x[n_weights:].reshape(run.codes.shape), step
        yield loss * run.loss_unit
    return "converged"


def online_epochs(
    run: Training, search: Callable[[], Search], rate: float, adaptive: bool, stream: bool
) -> Epochs:
    """The paper's online rule. An adaptive rate is normalised, and falls as the rows go by.

    `search()` gives the inversion's settings for the network as it stands. In a stream, the
    penalty is spread over all the rows seen so far.
    """
    online_epoch = kernels("inversion", run.codes.dtype).online_epoch
    n_rows = len(run.codes)
    while True:
        n_seen = int(run.progress.get("n_seen", 0))
        rates = np.full(n_rows, rate, run.codes.dtype)
        if adaptive:
            rates /= np.sqrt(1 + (n_seen + np.arange(n_rows)) / 1000)
            if run.patterns.weights is not None:  # a weight lengthens its row's step
                rates /= max(1, run.patterns.weights.max() / LONGEST_STEP)
        decay = run.alpha / (n_seen * stream + n_rows)
        order, settings = run.order(), search()
        codes = run.codes[order]
        losses = online_epoch(
            *run.network, run.patterns, order, codes, settings, rates, decay, adaptive, run.team
        )
        run.codes[order], run.progress["n_seen"] = codes, n_seen + n_rows
        if run.patterns.weights is not None:
            losses *= run.patterns.weights[order]
        finite = np.isfinite(run.network.weights).all()
        yield float(losses.sum(dtype=float)) * run.loss_unit if finite else np.inf

"""Encoding by inversion: where each row's search starts, and the prior that it is held to."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from fastnn._core.epochs import DivergenceError
from fastnn._core.kernels import kernels
from fastnn._core.matrices import gram
from fastnn._core.network import ACTIVATIONS, Network
from fastnn._core.patterns import Patterns, spread_rows
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.competitive.space import EUCLIDEAN
from fastnn.generative.prior import Prior, definite
from fastnn.generative.rows import rows_with_gaps, take_rows

FLOOR = 0.04  # of a column's mean squared slope


class Search(NamedTuple):
    """What the inversion kernels need beside the network."""

    mean: Array
    precision: Array
    hessian: Array  # its inverse, unless the kernel is to make a guess
    floor: Array | None
    net: Array | None
    max_steps: int
    tolerance: float
    positive: bool


@dataclass
class Inverter:
    """Finds codes for patterns. All that it works out comes from the model, none from the rows."""

    network: Network
    anchors: Array  # a sample of the training codes
    code_alpha: float
    gap_weight: float  # of the prior, for rows with missing values
    n_starts: int
    max_steps: int
    tolerance: float
    positive: bool
    team: Team

    def invert(self, patterns: Patterns) -> tuple[Array, Array]:
        """Each row's code, and the loss that it leaves."""
        codes, gaps = self._start(patterns), rows_with_gaps(patterns.X, self.team)
        losses = np.empty(len(codes), codes.dtype)
        for rows, has_gaps in (np.flatnonzero(gaps), True), (np.flatnonzero(~gaps), False):
            if len(rows) == len(codes):
                codes, losses = self._best_of_starts(patterns, rows, codes, has_gaps)
            elif len(rows):
                starts = take_rows(codes, rows, self.team)
                codes[rows], losses[rows] = self._best_of_starts(patterns, rows, starts, has_gaps)
        if not (np.isfinite(codes).all() and np.isfinite(losses).all()):
            raise ValueError(f"X is too far from the training data to be encoded in {codes.dtype}.")
        return codes, losses

    def _start(self, patterns: Patterns, number: int = 0) -> Array:
        """The base of the kernel's guess, or else the nearest of a share of the anchors."""
        if number == 0 and (self._can_guess or self.is_linear):
            return self._centre[None].repeat(len(patterns.X), axis=0)
        anchors = np.ascontiguousarray(self.anchors[number :: self.n_starts])
        images = self.network.propagate(anchors, self.team)
        space = EUCLIDEAN, patterns.offset, patterns.gain
        units, _ = kernels("winners", images.dtype).nearest(patterns.X, space, images, 1, self.team)
        return anchors.take(units[:, 0], axis=0)

    def search(self, has_gaps: bool, guess: bool) -> Search:
        """A whole row is held only by the penalty; one with gaps needs the codes' distribution."""
        k, dtype = self.anchors.shape[1], self.anchors.dtype
        mean, precision = np.zeros(k), self.code_alpha * np.eye(k)
        if has_gaps:
            mean, root = Prior.of(self.anchors)
            precision = self.gap_weight * np.linalg.inv(root @ root.T)
        floor = net = None
        if guess:
            (W,), (b,) = self.network.coefs, self.network.intercepts
            outputs = self.network.propagate(spread_rows(self.anchors, 128), self.team)
            is_logistic = self.network.layout[0, 2] == ACTIVATIONS.index("logistic")
            slopes = outputs * (1 - outputs) if is_logistic else 1 - outputs**2
            floor, net = FLOOR * (slopes**2).mean(axis=0), self._centre @ W + b
            # A row's steep columns are added to this, and must not make it singular by rounding.
            rounding = (1 if is_logistic else 16) * np.finfo(dtype).eps * np.square(W).sum(axis=1)
            hessian = definite((W * floor) @ W.T + precision + np.diag(rounding), 1e-5)
        else:
            hessian = np.linalg.inv(definite(self.curvature / (1 + has_gaps) + precision))
        mean, precision, hessian = (a.astype(dtype, order="C") for a in (mean, precision, hessian))
        limits = self.max_steps, self.tolerance, self.positive
        return Search(mean, precision, hessian, floor, net, *limits)

    def descend(self, patterns: Patterns, n_steps: int, step_size: float | None) -> Array:
        """The codes after each step of plain gradient descent from the mean code."""
        layout, weights = self.network
        shape = n_steps + 1, len(patterns.X), layout[0, 0]
        require_memory(weights.itemsize * math.prod(shape), "The path", "Lower n_steps.")
        path = np.empty(shape, weights.dtype)
        # A single row's curvature can be a few times the mean.
        step = step_size or 0.25 / np.linalg.eigvalsh(definite(self.curvature))[-1]
        rule = self._centre, path, step, self.code_alpha, self.positive
        if not kernels("generation", path.dtype).descend(*self.network, patterns, *rule, self.team):
            raise DivergenceError("The inversion diverged. Lower step_size.")
        return path

    @cached_property
    def _centre(self) -> Array:
        return np.einsum("ij->j", self.anchors) / len(self.anchors)

    @property
    def is_linear(self) -> bool:
        return not self.network.layout[:, 2].any()

    @property
    def _can_guess(self) -> bool:
        layout = self.network.layout
        return len(layout) == 1 and ACTIVATIONS[layout[0, 2]] in ("logistic", "tanh")

    @cached_property
    def curvature(self) -> Array:
        """The mean of J J' over some anchors, where J is the output's slope along each variable."""
        if self.is_linear:
            slopes = reduce(np.matmul, (coef.astype(float) for coef in self.network.coefs))
            return slopes @ slopes.T
        k = self.anchors.shape[1]
        probes = spread_rows(self.anchors, min(32, 1 + 1024 // k))
        steps = 0.02 * np.maximum(probes.std(axis=0), 0.1)
        moved = probes + np.vstack([np.zeros(k, steps.dtype), np.diag(steps)])[:, None]
        outputs = self.network.propagate(moved.reshape(-1, k), self.team).reshape(k + 1, -1)
        outputs[1:] -= outputs[0]
        sums = gram(outputs[1:], self.team) / np.outer(steps, steps).astype(float)
        # Where every output saturates, the inverse must still fit the precision.
        return sums / len(probes) + np.sqrt(np.finfo(steps.dtype).tiny) * np.eye(k)

    def _best_of_starts(
        self, patterns: Patterns, rows: Array, best: Array, has_gaps: bool
    ) -> tuple[Array, Array]:
        invert = kernels("inversion", patterns.X.dtype).invert
        search = self.search(has_gaps, self._can_guess)
        best_losses, best_costs = invert(*self.network, patterns, rows, best, search, self.team)
        for number in range(1, min(self.n_starts, len(self.anchors))):
            if search.floor is not None:
                search = self.search(has_gaps, guess=False)
            codes = take_rows(self._start(patterns, number), rows, self.team)
            losses, costs = invert(*self.network, patterns, rows, codes, search, self.team)
            won = costs < best_costs
            best = np.where(won[:, None], codes, best)
            best_losses, best_costs = np.where(won, (losses, costs), (best_losses, best_costs))
        return best, best_losses

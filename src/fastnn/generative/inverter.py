"""Encoding by inversion: where each row's search starts, and the prior that it is held to."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastnn._core.epochs import DivergenceError
from fastnn._core.kernels import kernels
from fastnn._core.network import ACTIVATIONS, Network
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.generative.patterns import Patterns, rows_with_gaps, spread_rows
from fastnn.generative.principal import project

EUCLIDEAN = 0
FLOOR = 0.05  # of a column's mean squared slope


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

    def invert(self, patterns: Patterns, *, need_losses: bool = True) -> tuple[Array, Array]:
        """Each row's code, and the loss that it leaves."""
        if self.is_linear:
            codes = self._undo_linear(patterns)
            gaps = np.isnan(codes[:, 0])
            codes[gaps] = self.anchors.mean(axis=0) if gaps.any() else 0
        else:
            codes, gaps = self._start(patterns), rows_with_gaps(patterns.X, self.team)
        losses, groups = np.zeros(len(codes), codes.dtype), [(np.flatnonzero(gaps), True)]
        if need_losses or not self.is_linear or self.code_alpha or self.positive:
            groups.append((np.flatnonzero(~gaps), False))
        for rows, has_gaps in groups:
            if len(rows):
                codes[rows], losses[rows] = self._best_of_starts(patterns, rows, codes, has_gaps)
        if not (np.isfinite(codes).all() and np.isfinite(losses).all()):
            raise ValueError(f"X is too far from the training data to be encoded in {codes.dtype}.")
        return codes, losses

    def _start(self, patterns: Patterns, number: int = 0) -> Array:
        """The base of the kernel's guess, or else the nearest of a share of the anchors."""
        if number == 0 and self._can_guess:
            return np.tile(self.anchors.mean(axis=0), (len(patterns.X), 1))
        anchors = np.ascontiguousarray(self.anchors[number :: self.n_starts])
        images = self.network.propagate(anchors, self.team)
        space = EUCLIDEAN, patterns.offset, patterns.gain
        units, _ = kernels("winners", images.dtype).nearest(patterns.X, space, images, 1, self.team)
        return anchors[units[:, 0]]

    def search(self, has_gaps: bool, guess: bool) -> Search:
        """A whole row is held only by the penalty; one with gaps needs the codes' distribution."""
        k, dtype = self.anchors.shape[1], self.anchors.dtype
        mean, precision = np.zeros(k), self.code_alpha * np.eye(k)
        if has_gaps:
            mean, covariance = gaussian_of(self.anchors)
            precision = self.gap_weight * np.linalg.inv(covariance)
        floor = net = None
        if guess:
            (W,), (b,) = self.network.coefs, self.network.intercepts
            outputs = self.network.propagate(spread_rows(self.anchors, 128), self.team)
            is_logistic = self.network.layout[0, 2] == ACTIVATIONS.index("logistic")
            slopes = outputs * (1 - outputs) if is_logistic else 1 - outputs**2
            floor, net = FLOOR * (slopes**2).mean(axis=0), self.anchors.mean(axis=0) @ W + b
            hessian = _definite((W * floor) @ W.T + precision, 1e-5)
        else:
            hessian = np.linalg.inv(_definite(self.curvature / (1 + has_gaps) + precision))
        mean, precision, hessian = (a.astype(dtype, order="C") for a in (mean, precision, hessian))
        limits = self.max_steps, self.tolerance, self.positive
        return Search(mean, precision, hessian, floor, net, *limits)

    def descend(self, patterns: Patterns, n_steps: int, step_size: float | None) -> Array:
        """The codes after each step of plain gradient descent from the mean code."""
        layout, weights = self.network
        shape = n_steps + 1, len(patterns.X), layout[0, 0]
        require_memory(weights.itemsize * math.prod(shape), "The path", "Lower n_steps.")
        path = np.empty(shape, weights.dtype)
        path[0] = self.anchors.mean(axis=0)
        x = np.concatenate([weights, path[0].ravel()])
        codes, gradient = x[len(weights) :], np.empty_like(x)
        # A single row's curvature can be a few times the mean.
        step = step_size or 0.25 / np.linalg.eigvalsh(_definite(self.curvature))[-1]
        cost = kernels("learning", x.dtype).cost
        for reached in path[1:]:
            loss, _ = cost(layout, x, patterns, 0, self.code_alpha, gradient, self.team)
            codes -= step * gradient[len(weights) :]
            if not (math.isfinite(loss) and np.isfinite(codes).all()):
                raise DivergenceError("The inversion diverged. Lower step_size.")
            if self.positive:
                np.maximum(codes, 0, out=codes)
            reached.flat = codes
        return path

    def prior_costs(self, codes: Array) -> Array:
        """Minus the log of the prior's density at each code."""
        mean, covariance = gaussian_of(self.anchors)
        root = np.linalg.cholesky(covariance)
        centred = Patterns.scaled(codes, mean, root.diagonal())
        whitened = project(centred, (np.linalg.inv(root) * root.diagonal()).T, self.team)
        widths = np.log(np.sqrt(2 * np.pi) * root.diagonal())
        return np.square(whitened, dtype=float).sum(axis=1) / 2 + widths.sum()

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
            slopes = self._linear_map[0]
            return slopes @ slopes.T
        k = self.anchors.shape[1]
        probes = spread_rows(self.anchors, min(32, 1 + 1024 // k))
        steps = 0.02 * np.maximum(probes.std(axis=0), 0.1)
        moved = probes + np.vstack([np.zeros(k, steps.dtype), np.diag(steps)])[:, None]
        outputs = self.network.propagate(moved.reshape(-1, k), self.team).reshape(k + 1, -1)
        slopes = outputs[1:] - outputs[0]
        return (slopes @ slopes.T) / np.outer(steps, steps).astype(float) / len(probes)

    def _best_of_starts(
        self, patterns: Patterns, rows: Array, first_codes: Array, has_gaps: bool
    ) -> tuple[Array, Array]:
        invert = kernels("inversion", patterns.X.dtype).invert
        search = self.search(has_gaps, self._can_guess)
        best = first_codes[rows]
        best_losses, best_costs = invert(*self.network, patterns, rows, best, search, self.team)
        for number in range(1, min(self.n_starts, len(self.anchors))):
            if search.floor is not None:
                search = self.search(has_gaps, guess=False)
            codes = self._start(patterns, number)[rows]
            losses, costs = invert(*self.network, patterns, rows, codes, search, self.team)
            won = costs < best_costs
            best[won], best_losses[won], best_costs[won] = codes[won], losses[won], costs[won]
        return best, best_losses

    def _undo_linear(self, patterns: Patterns) -> Array:
        """The least-squares codes, or NaN for a row with gaps."""
        slopes, centre = self._linear_map
        encoder = slopes.T @ np.linalg.inv(_definite(self.curvature, 0))
        offset = (patterns.offset + centre / patterns.gain).astype(patterns.X.dtype)
        return project(patterns._replace(offset=offset), encoder, self.team, np.nan)

    @cached_property
    def _linear_map(self) -> tuple[Array, Array]:
        """A linear network as one layer, in float64."""
        first, *others = (block.astype(float) for block in self.network.blocks())
        for block in others:
            first = first @ block[:-1]
            first[-1] += block[-1]
        return first[:-1], first[-1]


def gaussian_of(codes: Array) -> tuple[Array, Array]:
    """The prior: the codes' mean and covariance."""
    mean = codes.mean(axis=0, dtype=float)
    centred = codes - mean
    return mean, _definite(centred.T @ centred / len(centred))


def _definite(matrix: Array, nudge: float = 1e-6) -> Array:
    """A positive semi-definite matrix, nudged so that it can be inverted."""
    diagonal = matrix.diagonal()
    return matrix + np.diag(nudge * diagonal + 1e-12 * (diagonal.max() or 1e6))

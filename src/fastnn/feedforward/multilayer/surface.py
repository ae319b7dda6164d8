"""The error surface over two weights, and the solvers' paths on it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastnn._core.kernels import kernels
from fastnn._core.network import Network
from fastnn._core.parameters import check_parameters
from fastnn._core.threads import thread_team
from fastnn._core.types import Array
from fastnn.feedforward.multilayer.base import BaseMLP
from fastnn.feedforward.multilayer.rules import RULES
from fastnn.feedforward.multilayer.solvers import Problem
from fastnn.feedforward.multilayer.splits import select


class Surface:
    """A fitted model's mean loss on X and y, as a function of two of its weights.

    A weight is named (layer, input, unit), as in ``coefs_[layer][input, unit]``; the input -1 is
    the unit's bias.
    """

    def __init__(
        self, model: BaseMLP, X: ArrayLike, y: ArrayLike, weights: Sequence[Sequence[int]]
    ) -> None:
        check_is_fitted(model, "coefs_")
        with thread_team(model.n_threads) as team:
            self.examples, self.total_weight = select(model._read((X, y, None), team, reset=False))
        self.model, self.network = model, model._network(self.examples.inputs.dtype)
        places = list(Network(self.network.layout, np.arange(len(self.network.weights))).blocks())
        try:
            one, other = (places[layer][row, unit] for layer, row, unit in weights)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"weights must name two of the network's, as (layer, input, unit); got {weights}."
            ) from error
        self.free = np.array([one, other])
        self.fitted_point = self.network.weights[self.free]

    def losses(self, points: ArrayLike) -> Array:
        """The mean loss at each pair of values, which lie along the last axis."""
        layout, x = self.network.layout, self.network.weights.copy()
        evaluate, losses = kernels("training", x.dtype).loss_and_gradient, []
        with thread_team(self.model.n_threads) as team:
            for x[self.free] in np.reshape(points, (-1, 2)):
                losses.append(evaluate(layout, x, self.examples, 0, None, team)[0])
        return np.reshape(losses, np.shape(points)[:-1])

    def path(self, start: ArrayLike, max_iter: int, **settings: Any) -> Array:
        """The start, and the two weights after each full-batch epoch in which they alone move."""
        model = copy.copy(self.model).set_params(**{"batch_size": None, **settings})
        check_parameters(model, RULES)
        if model.solver in ("auto", "bayes") or model.batch_size is not None:
            raise ValueError("A path needs full batches, and a solver other than auto or bayes.")
        model.solver_, model.alpha_, model.input_noise, model.augment = model.solver, 0, 0, None
        x = self.network.weights.copy()
        x[self.free] = start
        points, network = [x[self.free]], Network(self.network.layout, x)
        with thread_team(model.n_threads) as team:
            problem = _Restricted(model, network, self.examples, self.total_weight, team, self.free)
            for _ in islice(problem.epochs(problem.start(), 0), max_iter):
                points.append(x[self.free])
                x[:], x[self.free] = self.network.weights, points[-1]
        return np.array(points)


@dataclass
class _Restricted(Problem):
    """The other weights have no gradient, and no curvature that ties them to the free ones."""

    free: Array

    def _evaluate(self, point: Array, gradient: Array) -> tuple[float, float]:
        losses = super()._evaluate(point, gradient)
        gradient[:], gradient[self.free] = 0, gradient[self.free]
        return losses

    def _curvature(self, x: Array) -> Array:
        matrix, block = np.eye(len(x), dtype=x.dtype), np.ix_(self.free, self.free)
        whole = super()._curvature(x)
        matrix[block] = (whole if len(whole) == len(x) else whole.T @ whole)[block]
        return matrix

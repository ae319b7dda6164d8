"""The first epochs of a regressor with more features than rows, on the rows' principal axes.

The penalty leaves no weight outside the rows' span, so the minimum is the same. But there are fewer
inputs, and Adam's step for each suits its variance.
"""

import copy
import math
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.matrices import product
from fastnn._core.network import Network, aligned
from fastnn._core.optimizers import Memory
from fastnn._core.patterns import Patterns
from fastnn._core.principal import mixtures_of_rows
from fastnn.feedforward.multilayer.solvers import Problem, restored
from fastnn.feedforward.multilayer.starts import random_network

RATE, TOL, PATIENCE, MOST_EPOCHS = 0.02, 1e-3, 20, 200


class OnAxes:
    """`stored` is the `memory` of an earlier call, or empty."""

    def __init__(self, whole: Problem, stored: Memory) -> None:
        inputs, targets, weights, used, shift, factor, cross_entropy, *_ = whole.examples
        assert shift is not None
        assert factor is not None
        rows, limits = slice(None) if used is None else used, np.finfo(inputs.dtype)
        self.whole, patterns = whole, Patterns(inputs[rows], shift, factor)
        self.X, squares, mixtures = mixtures_of_rows(patterns, len(patterns.X), whole.team)
        least = min(10 * limits.eps * squares[0], squares[0])
        n_axes = stored["n_axes"] if stored else int(np.sum(squares >= least))
        lengths = np.sqrt(squares[:n_axes].clip(max(least, limits.tiny))).astype(inputs.dtype)
        scores = np.ascontiguousarray(mixtures[:n_axes].T)
        self.mixtures = scores / lengths
        weights = None if weights is None else weights[rows]
        examples = Examples(scores * lengths, targets[rows], weights, cross_entropy=cross_entropy)

        model, layout = copy.copy(whole.model), whole.network.layout.copy()
        model.learning_rate, model.batch_size, layout[0, 0] = RATE, None, len(lengths)
        start, basis = Network.zeros(layout, inputs.dtype), zlib.crc32(examples.inputs.data)
        if not stored:
            start = random_network(layout, "uniform", "adam", model.rng_, inputs.dtype)
        fresh = {"weights": aligned(start.weights), "mark": math.inf, "n_stale": 0}
        fresh.update(n_axes=n_axes, basis=basis)
        problem = replace(whole, model=model, network=start, examples=examples)
        self.memory = restored(fresh | problem.start(), stored)
        self.problem = replace(problem, network=Network(layout, self.memory["weights"]))
        if self.memory["basis"] != basis:  # another machine's rounding is enough to reverse an axis
            self._turn_onto_axes()
            self.memory["basis"], self.memory["moments"][0] = basis, 0

    def epochs(self) -> Iterator[tuple[float, float]]:
        memory, epochs = self.memory, self.problem.epochs(self.memory, 0)
        while memory["n_stale"] < PATIENCE and memory["n_steps"] < MOST_EPOCHS:
            loss, score = next(epochs)
            memory["n_stale"] += 1
            if score < (1 - TOL) * memory["mark"]:
                memory.update(mark=score, n_stale=0)
            yield loss, score

    def turn_back(self) -> None:
        """Give the whole network the weights that have been reached."""
        whole, small, team = self.whole.network, self.problem.network, self.whole.team
        first = small.coefs[0]
        whole.coefs[0][:] = product(self.X.T, product(self.mixtures, first, team), team)
        whole.weights[whole.coefs[0].size :] = small.weights[first.size :]

    def _turn_onto_axes(self) -> None:
        whole, small, team = self.whole.network, self.problem.network, self.whole.team
        first = whole.coefs[0]
        small.coefs[0][:] = product(self.mixtures.T, product(self.X, first, team), team)
        small.weights[small.coefs[0].size :] = whole.weights[first.size :]

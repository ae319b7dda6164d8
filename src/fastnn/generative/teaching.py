"""Training a classifier: generative learning, fine-tuning, and the weighing of the costs."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastnn._core.manufactured import repeat_for_copies, with_copies
from fastnn._core.patterns import Patterns, spread_rows
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.generative import defaults, fitted
from fastnn.generative.contest import BATCH_ROWS, Contestant, close_pairs, fine_tune
from fastnn.generative.encoding import N_COSTS
from fastnn.generative.evidence import class_costs, weigh_costs
from fastnn.generative.fitting import MOST_ANCHORS, Fit
from fastnn.generative.rows import take_rows
from fastnn.generative.view import View, choose_view, fill_empty

CLASS_SIGNAL = 4.0  # the value of a row's own class variable; the others are 0
TUNING_ROWS = 32_000
WEIGHING_ROWS = 6_000


@dataclass
class Teaching:
    """The data and settings of one fit. `labels` count the classes from 0."""

    template: Any
    X: Array
    labels: Array
    weights: Array | None
    rng: np.random.Generator
    team: Team

    def per_class(self, tuning_epochs: int) -> list[Any]:
        view = self._view()
        groups = np.split(self._by_class, np.bincount(self.labels).cumsum()[:-1])
        models = [self._learn(rows, view) for rows in groups]
        if tuning_epochs and not self._is_linear(models[0]):
            patterns, labels, codes, costs, pairs = self._contest(models)
            contestants = [
                self._contestant(model, pairs & (self._classes() == label), codes)
                for label, model in enumerate(models)
            ]
            fine_tune(contestants, patterns, labels, costs, tuning_epochs, self.rng, self.team)
            for model, tuned in zip(models, contestants, strict=True):
                model.coefs_, model.intercepts_ = fitted.shown_layers(model, tuned.network)
        return models

    def joint(self, tuning_epochs: int) -> list[Any]:
        signals = CLASS_SIGNAL * np.eye(len(self._classes()), dtype=self.X.dtype)
        model = self._learn(None, self._view(), signals[self.labels])
        if tuning_epochs and not self._is_linear(model):
            patterns, labels, codes, costs, pairs = self._contest(self._split(model, signals))
            tuned = self._contestant(model, pairs, codes, len(signals))
            tuned.codes = np.hstack([tuned.codes, signals[tuned.classes]])
            fine_tune([tuned], patterns, labels, costs, tuning_epochs, self.rng, self.team)
            model.coefs_, model.intercepts_ = fitted.shown_layers(model, tuned.network)
        return self._split(model, signals)

    def cost_weights(self, models: list[Any], class_prior: Array) -> Array:
        X, labels, weights = self._fresh_rows(WEIGHING_ROWS)
        weights = np.ones(len(X)) if weights is None else weights
        costs = class_costs(models, X, np.eye(N_COSTS), self.team)
        return weigh_costs(costs, labels, class_prior, weights)

    @cached_property
    def _by_class(self) -> Array:
        """The rows in order of class. NumPy sorts short integers in linear time."""
        return self.labels.astype(np.min_scalar_type(self.labels.max())).argsort(kind="stable")

    def _classes(self) -> Array:
        return np.arange(self.labels.max() + 1)

    def _view(self) -> View:
        """Costs can be compared only if all classes share one output activation and scale."""
        columns = fill_empty(describe_columns(self.X, self.team, self.weights))
        return choose_view(self.template, self.template.output_activation, self.X, columns)

    def _is_linear(self, model: Any) -> bool:
        return not fitted.fitted_layout(model, 1)[:, 2].any()

    def _learn(self, rows: Array | None, view: View, clamped: Array | None = None) -> Any:
        model = copy.copy(self.template)
        model.random_state, model.n_features_in_ = int(self.rng.integers(2**31)), self.X.shape[1]
        X, weights = self.X, self.weights
        if rows is not None:
            X, weights = take_rows(X, rows, self.team), None if weights is None else weights[rows]
        Fit(model, X, weights, self.team, view=view, clamped=clamped).train()
        return model

    def _split(self, joint: Any, signals: Array) -> list[Any]:
        """The joint model with its class variables clamped to each class."""
        k, all_codes = joint.n_components_ - len(signals), joint.training_state_["codes"]
        all_labels, models = repeat_for_copies(self.labels, len(all_codes)), []
        for label, signal in enumerate(signals):
            model = copy.copy(joint)
            top = joint.coefs_[0]
            model.coefs_ = [top[:k], *joint.coefs_[1:]]
            model.intercepts_ = [joint.intercepts_[0] + signal @ top[k:], *joint.intercepts_[1:]]
            model.n_components_, model.embedding_ = k, joint.embedding_[self.labels == label, :k]
            model.anchors_ = spread_rows(all_codes[all_labels == label, :k], MOST_ANCHORS)
            model.training_state_ = {
                name: joint.training_state_[name] for name in ("steepness", "saturation")
            }
            models.append(model)
        return models

    def _fresh_rows(self, most: int) -> tuple[Array, Array, Array | None]:
        """Training rows and, with `augment`, copies that the networks have not seen."""
        picked = spread_rows(self._by_class, most)
        X = with_copies(self.template.augment, self.X.take(picked, 0), self.rng, allow_nan=True)
        if len(X) > len(picked):
            kept = np.sort(self.rng.permutation(len(X))[:most])
            X, picked = X[kept], picked[kept % len(picked)]
        return X, self.labels[picked], None if self.weights is None else self.weights[picked]

    def _contest(self, models: list[Any]) -> tuple[Patterns, Array, Array, Array, Array]:
        """Fresh rows and labels, each one's code and cost as each class, and the close pairs."""
        X, labels, weights = self._fresh_rows(TUNING_ROWS)
        patterns = fitted.fitted_patterns(models[0], X, weights)
        codes, costs = [], []
        for model in models:
            inverter = fitted.fitted_inverter(model, X.dtype, self.team)
            found, losses = replace(inverter, n_starts=1).invert(patterns)
            codes.append(found)
            costs.append(losses + model.code_alpha_ / 2 * np.square(found).sum(axis=1))
        table = np.column_stack(costs).astype(float)
        return patterns, labels, np.stack(codes, axis=1), table, close_pairs(table, labels)

    def _contestant(self, model: Any, pairs: Array, codes: Array, n_clamped: int = 0) -> Contestant:
        network = fitted.fitted_network(model, codes.dtype)
        steepness = model.training_state_["steepness"]
        n_batches = max(1, int(pairs.sum()) // BATCH_ROWS)
        settings = defaults.adam_settings(model, network.layout, steepness, n_batches, n_clamped)
        rows, classes = np.nonzero(pairs)
        return Contestant(network, settings, rows, classes, codes[pairs])

"""Rosenblatt's perceptron."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from fastnn._core.constructor import constructor
from fastnn._core.epochs import Epochs, run_epochs
from fastnn._core.parameters import AUTO, BOOLEAN, POSITIVE, integer
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import check_shaped
from fastnn.feedforward.single_layer import Lesson, SingleLayerClassifier
from fastnn.feedforward.stability import largest_square


@constructor
class Perceptron(SingleLayerClassifier):
    """Threshold neurons that learn from their mistakes: W += learning_rate e p' / 2.

    The error e is t - hardlims(W p + b), with one neuron for two classes and otherwise one per
    class. Training stops at the first epoch without a mistake.

    Parameters
    ----------
    learning_rate : float, default=1.0
        From a start at zero it only scales the weights.
    average : bool, default=True
        On classes that overlap, the rule never settles. If True, a neuron that erred in the last
        epoch answers with the mean of its weights at the ends of the epochs, weighted by the
        epoch's number. One that has separated its class always answers with its last weights.
    fit_intercept : bool, default=True
    standardize : bool or "auto", default=True
        Whether to train on centred columns of unit variance. "auto" only centres columns that
        share a range, as pixels do. `coef_` is in the units of the data either way.
    init : (coef, intercept), optional
        The starting weights; zeros by default.
    class_weight : dict or "balanced", optional
    max_iter : int, default=1000
        The most epochs.
    tol : float, default=1e-3
        Give up when `n_iter_no_change` epochs have not lowered the least error rate by this
        fraction. With 0, only separation or `max_iter` ends training.
    n_iter_no_change : int or "auto", default="auto"
        "auto" is as many epochs as show 20,000 rows, and at least 5.
    shuffle : bool, default=True
    warm_start : bool, default=False
        Whether `fit` trains on from the fitted state.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None
        None uses every core. Neurons are trained side by side.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(model, epoch)``; True stops training.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_neurons, n_features)
    intercept_ : ndarray of shape (n_neurons,)
    separated_ : ndarray of bool of shape (n_neurons,)
        Which neurons made no mistake in the last epoch.
    loss_curve_ : list of float
        The neurons' mean rate of mistakes in each epoch.
    n_iter_ : int
    stop_reason_ : str
        "separated", "converged" (no more progress), "max_iter", "callback" or "interrupted".
    offset_, scale_, scaled_weights_, mean_weights_, rng_
        The state that training goes on from.
    """

    _parameter_rules: ClassVar = {
        "learning_rate": POSITIVE,
        "average": BOOLEAN,
        "n_iter_no_change": AUTO | integer(1),
    }

    learning_rate: float = 1.0
    _: KW_ONLY
    average: bool = True
    fit_intercept: bool = True
    standardize: bool | str = True
    init: Any = None
    class_weight: dict | str | None = None
    max_iter: int = 1000
    tol: float = 1e-3
    n_iter_no_change: int | str = "auto"
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def _train(self, lesson: Lesson, reset: bool, streaming: bool) -> None:
        weights = lesson.weights
        if not self.standardize:
            largest_square(lesson)  # refuses values whose net inputs would overflow unseen
        if reset:
            self.mean_weights_, self.separated_ = weights.copy(), np.zeros(len(weights), bool)
        patience = self.n_iter_no_change
        run_epochs(
            self,
            self._epochs(lesson),
            1 if streaming else self.max_iter,
            publish=lambda: self._publish(weights),
            tol=0 if streaming else self.tol,
            patience=max(5, 20_000 // len(lesson.targets)) if patience == "auto" else int(patience),
            remedy="Lower learning_rate, or rescale the data.",
        )
        if self.separated_.all():
            self.stop_reason_ = "separated"

    def _epochs(self, lesson: Lesson) -> Epochs:
        weights = lesson.weights
        mean = check_shaped("mean_weights_", self.mean_weights_, weights.shape, weights.dtype)
        while True:
            # A mistake is an error of 2.
            mistakes = self._run_epoch(lesson, self.learning_rate / 2, threshold=True) / 4
            self.mean_weights_ = mean = mean + (weights - mean) * (2 / (self.n_iter_ + 2))
            self.separated_ = mistakes == 0
            yield float(mistakes.sum() / len(mistakes)) if np.isfinite(mean).all() else np.inf
            if self.separated_.all():
                return "separated"

    def _answering(self, weights: Array) -> Array:
        if not self.average:
            return weights
        mean = check_shaped("mean_weights_", self.mean_weights_, weights.shape, weights.dtype)
        separated = check_shaped("separated_", self.separated_, (len(weights),), bool)
        return np.where(separated[:, None], weights, mean)

"""Recognition by generation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags

from fastnn._core import parameters as rule
from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.labels import number_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, serial_blas, thread_team
from fastnn._core.types import Array, Seed
from fastnn._core.validation import (
    as_counts,
    check_result,
    check_sample_weight,
    check_samples,
    check_shaped,
    check_table,
    make_rng,
    require_fitted,
)
from fastnn.generative.encoding import N_COSTS
from fastnn.generative.evidence import class_costs
from fastnn.generative.rules import RULES as MODEL_RULES
from fastnn.generative.teaching import Teaching
from fastnn.generative.up_propagation import UpPropagation

RULES = {
    "estimator": rule.NONE | rule.instance_of("an UpPropagation", UpPropagation),
    "strategy": rule.one_of("per_class", "joint"),
    "fine_tuning_epochs": rule.integer(0),
}


@lazy_on_dask
@constructor
class UpPropagationClassifier(ClassifierMixin, BaseEstimator):
    """Gives a row the class that can generate it best.

    Parameters
    ----------
    estimator : UpPropagation, optional
        The generative network to train; by default ``UpPropagation()``.
    strategy : {"per_class", "joint"}, default="per_class"
        A network for each class, or one network in which further hidden variables stand for the
        class. They are clamped in training, and to each class in turn for recognition.
    fine_tuning_epochs : int, default=40
        Epochs in which networks with a saturating output or hidden layers also learn to fail at
        the rows of rival classes. With 0 they stay purely generative.
    random_state : int or NumPy generator, optional
        By default the estimator's.
    n_threads : int, optional
        By default the estimator's.

    Attributes
    ----------
    classes_ : ndarray
    estimators_ : list of UpPropagation
        One for each class. With "joint" they differ only in the first biases, into which the
        class variables are folded, and in their codes.
    class_prior_ : ndarray of shape (n_classes,)
    cost_weights_ : ndarray of shape (4,)
        How much a class's score is lowered by the row's squared error, the code's squared length,
        and minus the log densities of the error and of the code.
    """

    estimator: UpPropagation | None = None
    _: KW_ONLY
    strategy: str = "per_class"
    fine_tuning_epochs: int = 40
    random_state: Seed = None
    n_threads: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn to generate each class. X may have missing values."""
        rule.check_parameters(self, RULES)
        template = UpPropagation() if self.estimator is None else clone(self.estimator)
        rule.check_parameters(template, MODEL_RULES)
        rng = make_rng(template.random_state if self.random_state is None else self.random_state)
        template.n_threads, template.warm_start = self._n_threads(), False
        if self.strategy == "joint" and not (
            template.solver in ("auto", "adam") and isinstance(template.init, str)
        ):
            raise ValueError('strategy="joint" needs the Adam solver, and no given init.')
        with all_or_nothing(self), thread_team(template.n_threads) as team, serial_blas():
            X = check_samples(self, X, team, reset=True, allow_nan=True)
            labels = number_labels(self, y, len(X), None, reset=True)
            weights = check_sample_weight(sample_weight, len(X), X.dtype)
            if weights is not None and not weights.all():
                X, kept, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
                labels = number_labels(self, self.classes_[kept], len(X), None, reset=True)
            if weights is not None and template.alpha == "auto":
                weights = as_counts(weights)
            counts = np.bincount(labels, weights)
            self.class_prior_ = counts / counts.sum()
            teaching = Teaching(template, X, labels, weights, rng, team)
            learn = teaching.joint if self.strategy == "joint" else teaching.per_class
            self.estimators_ = learn(self.fine_tuning_epochs)
            self.cost_weights_ = teaching.cost_weights(self.estimators_, self.class_prior_)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Each class's score, a log probability up to a constant; for two, their difference."""
        with self._scoring(X) as (scores, dtype, team):
            scores = scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
            return check_result(scores.astype(dtype, copy=False), team)

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class, in the order of `classes_`."""
        with self._scoring(X) as (scores, dtype, team):
            return kernels("weighing", dtype).probabilities(scores, team).astype(dtype, copy=False)

    def predict(self, X: ArrayLike) -> Array:
        """The class with the highest score."""
        with self._scoring(X) as (scores, _, team):
            return self.classes_.take(kernels("columns", float).first_largest(scores, team))

    @contextmanager
    def _scoring(self, X: Any) -> Iterator[tuple[Array, np.dtype, Team]]:
        require_fitted(self, "estimators_")
        n_classes = len(self.classes_)
        weights = check_shaped("cost_weights_", self.cost_weights_, (N_COSTS,), float)
        prior = check_shaped("class_prior_", self.class_prior_, (n_classes,), float)
        if [model.n_features_in_ for model in self.estimators_] != [
            self.n_features_in_
        ] * n_classes:
            raise ValueError("estimators_ must hold one model for each class, with X's columns.")
        with thread_team(self._n_threads()) as team, serial_blas():
            X = check_table(self, X, reset=False)
            scores = class_costs(self.estimators_, X, -weights[None], team, np.log(prior))
            yield scores[:, :, 0], X.dtype, team

    def _n_threads(self) -> int | None:
        return self.n_threads or getattr(self.estimator, "n_threads", None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

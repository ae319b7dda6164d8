"""Learning vector quantisation."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from fastnn._core.constructor import constructor
from fastnn._core.epochs import run_epochs
from fastnn._core.kernels import kernels
from fastnn._core.labels import class_numbers, distinct_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.matrices import gram, product
from fastnn._core.parameters import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    POSITIVE,
    Rule,
    check_parameters,
    integer,
    number,
    one_of,
    sequence_of,
)
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import (
    check_sample_weight,
    check_samples,
    require_fitted,
    require_targets,
)
from fastnn.competitive import lvq_training as training
from fastnn.competitive.fitting import prototype_labels
from fastnn.competitive.rows import Rows
from fastnn.competitive.schedules import SCHEDULE_EPOCHS, Schedule, constant_or_pair, fix_schedule
from fastnn.competitive.space import EUCLIDEAN, Space

LARGE_CLASS = 50  # prototypes, among which a search beats measuring them all
PARAMETER_RULES = {
    "rule": one_of(*training.RULES),
    "prototypes_per_class": AUTO | integer(1) | sequence_of(integer(1)),
    "learning_rate": AUTO | constant_or_pair(number(0, 1, ends="[)")),
    "window": number(0, 1),
    "epsilon": number(0, 1),
    "steepness": POSITIVE,
    "relevance_rate": NON_NEGATIVE,
    "standardize": BOOLEAN | AUTO,
    "init": one_of("k-means", "sample")
    | Rule("(prototypes, labels)", lambda init: isinstance(init, tuple | list) and len(init) == 2),
    "schedule_epochs": SCHEDULE_EPOCHS,
}


@lazy_on_dask
@constructor
class LVQClassifier(ClassifierMixin, BaseEstimator):
    """Labelled prototypes, which rows of their own class attract and other rows repel.

    A row takes the class of its nearest prototype.

    Parameters
    ----------
    rule : {"glvq", "gmlvq", "lvq1", "lvq2", "lvq2.1", "lvq3", "olvq1"}, default="glvq"
        Which prototypes a row moves. "lvq1": the winner. "lvq2": the winner and, if that is wrong,
        the nearest right one. "lvq2.1": the two nearest, if one is right and the row is in the
        window. "lvq3": as "lvq2.1", and both if both are right. "olvq1": as "lvq1", with a rate for
        each prototype. "glvq": the nearest right and wrong ones, at squared distances d+ and d-,
        to lower ``logistic(steepness * (d+ - d-) / (d+ + d-))``; the wrong one's rate is at most
        the right one's. "gmlvq" also learns the metric.
    prototypes_per_class : int, sequence of int or "auto", default="auto"
        A sequence follows the sorted classes. "auto" is half the square root of the class's rows,
        from 3 to 30. No class gets more prototypes than it has rows.
    learning_rate : float, (start, end) or "auto", default="auto"
        A pair decays geometrically, or linearly if `end` is 0. "auto" depends on the rule, and
        holds at 3% of its start. For "olvq1" the start is each prototype's first and highest rate.
        With "auto", and `miss_rate_` over 1/3, "lvq1" and "olvq1" push so much less that all their
        pushes come to half of their pulls.
    window : float, default=0.3
        A row is in it if its two least distances have ``d1 / d2 > (1 - window) / (1 + window)``.
    epsilon : float, default=0.1
        For "lvq3": the factor on the rate when both prototypes are right.
    steepness : float, default=10
        For "glvq" and "gmlvq". Higher values heed only the rows near a border.
    relevance_rate : float, default=1
        For "gmlvq": how fast the metric learns, relative to the prototypes.
    standardize : bool or "auto", default="auto"
        Measure each column in its standard deviations. "auto" does so unless the columns share a
        range, as pixels do. The prototypes stay in the data's units.
    init : {"k-means", "sample"} or (prototypes, labels), default="k-means"
        The centres of clusters within each class, or random rows of it.
    max_iter : int, default=30
        The number of epochs.
    schedule_epochs : int, optional
        The epochs over which the rate decays, after which it holds. By default `max_iter`.
    shuffle : bool, default=True
        Present the rows in a new random order in each epoch.
    warm_start : bool, default=False
        Make `fit` carry on from the fitted model and its place in the schedule.
    random_state : int or NumPy generator, optional
    n_threads : int, optional
        By default, every core. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    callback : callable, optional
        Called as ``callback(estimator, epoch)`` after each epoch; True stops the training.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
    prototype_labels_ : ndarray of shape (n_prototypes,)
    classes_ : ndarray
    mean_, scale_ : ndarray of shape (n_features,), or None
        The scaling of the columns.
    omega_ : ndarray of shape (n_features, n_features), or None
        For "gmlvq": the distance is the length of ``omega_ @ ((x - w) / scale_)``.
    relevance_matrix_ : ndarray of shape (n_features, n_features)
        ``omega_.T @ omega_``. Its diagonal adds up to 1, and rates each column.
    miss_rate_ : float
        The share of wrong winners over about the last 32 steps. It stays 0 under "glvq", "gmlvq" or
        a given `learning_rate`.
    loss_curve_ : list of float
        Each epoch's mean logistic loss for "glvq" and "gmlvq", or else its share of wrong winners.
    n_iter_ : int
    stop_reason_ : str
    """

    prototypes_: Array = field(init=False)
    classes_: Array = field(init=False)
    omega_: Array | None = field(init=False)

    rule: str = "glvq"
    _: KW_ONLY
    prototypes_per_class: int | Sequence[int] | str = "auto"
    learning_rate: Schedule | str = "auto"
    window: float = 0.3
    epsilon: float = 0.1
    steepness: float = 10.0
    relevance_rate: float = 1.0
    standardize: bool | str = "auto"
    init: str | tuple[ArrayLike, ArrayLike] = "k-means"
    max_iter: int = 30
    schedule_epochs: int | None = None
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train for `max_iter` epochs. A row's rate is multiplied by its weight over the mean."""
        return self._train(X, y, None, sample_weight, stream=False)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Present each row once, as one epoch of the schedule.

        The first call fixes the scaling, and takes all the `classes` if its rows lack some. A class
        gets prototypes from the calls that have rows of it, until it has `prototypes_per_class`.
        """
        return self._train(X, y, classes, sample_weight, stream=True)

    def predict(self, X: ArrayLike) -> Array:
        """The class of each row's nearest prototype."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            return prototype_labels(self).take(rows.labels(space, prototypes))

    def winners(self, X: ArrayLike) -> tuple[Array, Array]:
        """Each row's nearest prototype (its subclass), and the distance to it."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            return rows.winners(space, prototypes)

    def decision_function(self, X: ArrayLike) -> Array:
        """Minus the distance to each class's nearest prototype.

        With two classes: the distance to the first minus the distance to the second.
        """
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            codes = training.prototype_codes(self)
            present, counts = np.unique(codes, return_counts=True)
            prototypes, edges = prototypes[codes.argsort()], np.append(0, counts.cumsum())
            if counts.mean() > LARGE_CLASS:
                classes = np.split(prototypes, edges[1:-1])
                scores = np.stack([-rows.winners(space, own)[1] for own in classes], axis=1)
            else:
                measure = kernels("winners", rows.dtype).all_measures
                scores = measure(rows.X, space, space.targets(prototypes, team), edges, team)
                scores = space._replace(zoom=-space.zoom).distances(scores, team)  # negated
        if len(present) < len(self.classes_):  # some have no prototype yet
            found, shape = scores, (len(scores), len(self.classes_))
            scores = np.full(shape, np.finfo(rows.dtype).min, rows.dtype)
            scores[:, present] = found
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @property
    def relevance_matrix_(self) -> Array:
        require_fitted(self, "prototypes_")
        if self.omega_ is None:
            raise AttributeError("Only rule='gmlvq' learns a relevance matrix.")
        with thread_team(self.n_threads) as team:
            return gram(training.checked_state(self, float)[2].T, team)

    def _train(self, X: Any, y: Any, classes: Any, sample_weight: Any, *, stream: bool) -> Self:
        check_parameters(self, PARAMETER_RULES)
        resume = (stream or self.warm_start) and hasattr(self, "prototypes_")
        n_epochs = 1 if stream else self.max_iter
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            X = check_samples(self, X, team, reset=not resume)
            require_targets(self, y)
            labels, places = distinct_labels(y, len(X))
            rows = Rows(X, check_sample_weight(sample_weight, len(X), X.dtype), False, team)
            if not resume:
                self.__dict__.pop("prototypes_", None)
                training.start(self, rows, labels if classes is None else classes)
            codes = class_numbers(self, labels).astype(np.int32).take(places)
            training.add_prototypes(self, rows, codes, top_up=stream)
            training.prepare_metric(self, rows)
            fix_schedule(self)
            remedy = "Lower learning_rate or max_iter, or use rule='glvq'."
            run_epochs(self, training.epochs(self, rows, codes), n_epochs, remedy=remedy)
        return self

    def _query(self, X: Any, team: Team) -> tuple[Rows, Space, Array]:
        require_fitted(self, "prototypes_")
        X = check_samples(self, X, team, reset=False)
        space, prototypes, omega = training.checked_state(self, X.dtype)
        if omega is not None:
            X, prototypes = (
                product(space.targets(part, team), omega.T, team) for part in (X, prototypes)
            )
            space = Space(EUCLIDEAN)
        return Rows(X, None, False, team), space, prototypes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

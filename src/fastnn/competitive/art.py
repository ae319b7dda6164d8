"""Adaptive resonance for binary patterns."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin

from fastnn._core.constructor import constructor
from fastnn._core.epochs import Epochs, run_epochs, start_history
from fastnn._core.kernels import kernels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.parameters import NONE, check_parameters, integer, number
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import make_rng
from fastnn.competitive.binary import packed_prototypes, packed_samples, unpacked

RULES = {"vigilance": number(0, 1), "zeta": number(1, ends="(]"), "max_units": NONE | integer(1)}


@lazy_on_dask
@constructor
class ART1(ClusterMixin, BaseEstimator):
    """Clusters binary patterns, and opens a new category for any that fits none well enough.

    Prototypes w are ranked for a row p by ``|p AND w| / (zeta - 1 + |w|)``. The first with
    ``|p AND w| / |p| >= vigilance`` becomes ``p AND w``. If there is none, p becomes a prototype.
    Patterns are all 0 and 1, or all -1 and 1. A row without a 1 belongs to no category.

    Parameters
    ----------
    vigilance : float, default=0.5
        From 0 to 1. Higher values give more and narrower categories.
    zeta : float, default=2
        Above 1. Higher values favour prototypes with more ones.
    max_units : int, optional
        Once there are this many categories, a row that fits none is left out.
    max_iter : int, default=100
        The most epochs. Training stops after one that changes nothing.
    shuffle : bool, default=False
        Present the rows in a new random order in each epoch.
    warm_start : bool, default=False
        Make `fit` keep the categories that it has.
    random_state : int or NumPy generator, optional
    n_threads : int, optional
        By default, every core. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    callback : callable, optional
        Called as ``callback(estimator, epoch)`` after each epoch; True stops the training.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_categories, n_features)
        0 and 1.
    labels_ : ndarray of shape (n_samples,)
        ``predict`` of the training rows.
    loss_curve_ : list of float
        The share of the rows that changed or made a prototype in each epoch.
    n_iter_ : int
    stop_reason_ : str
    """

    vigilance: float = 0.5
    _: KW_ONLY
    zeta: float = 2.0
    max_units: int | None = None
    max_iter: int = 100
    shuffle: bool = False
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Present the rows until the prototypes are stable."""
        return self._train(X, self.warm_start, self.max_iter)

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Present the rows once, keeping the categories learnt so far."""
        return self._train(X, True, 1)

    def predict(self, X: ArrayLike) -> Array:
        """Each row's category, or -1 if no prototype passes the vigilance test."""
        check_parameters(self, RULES)
        with thread_team(self.n_threads) as team:
            return self._categories(packed_samples(self, X, team, reset=False), team)

    def _train(self, X: Any, resume: bool, n_epochs: int) -> Self:
        check_parameters(self, RULES)
        resume = resume and hasattr(self, "prototypes_")
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            rows = packed_samples(self, X, team, reset=not resume)
            if not resume:
                self.rng_ = make_rng(self.random_state)
                self.prototypes_ = np.zeros((0, self.n_features_in_), np.int8)
                start_history(self)
            self.__dict__.pop("labels_", None)
            run_epochs(self, self._epochs(rows, team), n_epochs)
            self.labels_ = self._categories(rows, team)
        return self

    def _epochs(self, rows: Array, team: Team) -> Epochs:
        learn, n_changes = kernels("bits", float).learn_categories, 1
        while n_changes:
            known = packed_prototypes(self, team) if len(self.prototypes_) else rows[:0]
            room = len(rows) if self.max_units is None else max(self.max_units - len(known), 0)
            words = np.concatenate([known, rows[:room]])
            ordered = rows.take(self.rng_.permutation(len(rows)), axis=0) if self.shuffle else rows
            count, n_changes = learn(ordered, words, len(known), self.vigilance, self.zeta, team)
            self.prototypes_ = unpacked(words[:count], self.n_features_in_)
            yield n_changes / len(rows)
        return "converged"

    def _categories(self, rows: Array, team: Team) -> Array:
        if not len(self.prototypes_):
            return np.full(len(rows), -1, np.int32)
        resonate = kernels("bits", float).resonate
        return resonate(rows, packed_prototypes(self, team), self.vigilance, self.zeta, team)

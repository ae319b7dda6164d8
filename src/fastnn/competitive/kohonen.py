"""What competitive layers and maps share: the Kohonen rule, online and in batch, and the search."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastnn._core.epochs import Epochs, run_epochs, start_history
from fastnn._core.kernels import kernels
from fastnn._core.lazy import is_dask, lazy_on_dask, refuse_dask
from fastnn._core.parameters import NON_NEGATIVE, Rule, check_parameters, number, one_of
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import (
    check_sample_weight,
    check_samples,
    check_shaped,
    make_rng,
    require_fitted,
    require_memory,
)
from fastnn.competitive.fitting import checked_scaling, find_gaps
from fastnn.competitive.rows import Rows, blank_rows
from fastnn.competitive.schedules import (
    SCHEDULE_EPOCHS,
    constant_or_pair,
    fix_schedule,
    presentations,
    value_in_epoch,
)
from fastnn.competitive.space import DOT, METRICS, Space
from fastnn.competitive.sparse_rows import sparse_rows

METRIC = one_of(*METRICS)
KOHONEN_RULES = {
    "mode": one_of("batch", "online"),
    "metric": METRIC,
    "learning_rate": constant_or_pair(number(0, 1)),
    "schedule_epochs": SCHEDULE_EPOCHS,
    "conscience": NON_NEGATIVE,
    "conscience_decay": number(0, 1),
}


@lazy_on_dask
class KohonenNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A subclass gives the start and the neighbourhood.

    The state is always in the fitted attributes, which each epoch reads and replaces.
    """

    _rules: ClassVar[dict[str, Rule]]
    _accepts_nan: ClassVar[bool]
    prototypes_: Array
    biases_: Array

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train for up to `max_iter` epochs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            In batch, also a Dask array, whose rows stay on the workers; `labels_` is then not set.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            In batch, a weight counts as that many copies of the row. Online, a row pulls as far
            as ``weight / mean weight`` presentations would.
        """
        return self._train(X, sample_weight, self.warm_start, self.mode, self.max_iter)

    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Present each row once, by the online rule whatever the `mode`.

        A call counts as one epoch of the schedules, so set `schedule_epochs` to the number of
        calls that you expect. The first call fixes the start, the size and any scaling.
        """
        return self._train(X, sample_weight, True, "stream", 1)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Train, and return `labels_`."""
        self.fit(X, sample_weight=sample_weight)
        return self.predict(X) if is_dask(X) else self.labels_

    def predict(self, X: ArrayLike) -> Array:
        """The winning unit of each row; the lowest on a tie."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            return rows.labels(space, prototypes)

    def winners(self, X: ArrayLike) -> tuple[Array, Array]:
        """The winning unit of each row, and its distance from the row."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            return rows.winners(space, prototypes)

    def transform(self, X: ArrayLike) -> Array:
        """The distance from each row to each unit, of shape (n_samples, n_units)."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            n_bytes = rows.shape[0] * len(prototypes) * rows.dtype.itemsize
            require_memory(n_bytes, "The table of distances", "Use winners, or fewer rows.")
            return space.distances(rows.measures(space, prototypes), team)

    def quantization_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean distance, not squared, from a row to its winner."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._census(X, team, sample_weight)
            parts = (
                space.distances(found[:, 0], team) for _, found in rows.nearest(space, prototypes)
            )
            return rows.average(parts)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the quantisation error, so that higher is better."""
        return -self.quantization_error(X, sample_weight)

    @abstractmethod
    def _start(self, rows: Rows) -> Array:
        """The first prototypes, after setting whatever else the first rows decide."""

    @abstractmethod
    def _count_units(self) -> int: ...

    @abstractmethod
    def _neighborhood(self) -> tuple[tuple[Any, ...], Any]:
        """The neighbourhood as the kernels take it, and the schedule of its radius."""

    def _revive(self, rows: Rows, wins: Array) -> None:
        """After an epoch, deal with the units that won nothing."""

    def _check_parameters(self, mode: str) -> None:
        check_parameters(self, self._rules)
        if self.conscience and mode == "batch":
            raise ValueError("A conscience needs mode='online'.")

    def _train(self, X: Any, sample_weight: Any, resume: bool, mode: str, n_epochs: int) -> Self:
        self._check_parameters(mode)
        if mode != "batch":
            refuse_dask(self, X)
        resume = resume and hasattr(self, "prototypes_")
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            rows = self._rows(X, sample_weight, team, reset=not resume)
            if not resume:
                self.__dict__.pop("prototypes_", None)
                self.rng_ = make_rng(self.random_state)
                start_history(self)
                self.prototypes_ = self._start(rows).astype(rows.dtype, order="C")
                self.biases_ = np.zeros(len(self.prototypes_))
            fix_schedule(self)
            self.__dict__.pop("labels_", None)
            run_epochs(
                self,
                self._batch_epochs(rows) if mode == "batch" else self._online_epochs(rows, mode),
                n_epochs,
                tol=getattr(self, "tol", 0) if mode == "batch" else 0,
                remedy="The distances overflow: rescale the data.",
            )
            if not is_dask(X):
                self.labels_ = rows.labels(*self._state(rows.dtype))
        return self

    def _batch_epochs(self, rows: Rows) -> Epochs:
        smoothed_means, weight = kernels("smoothing", float).smoothed_means, rows.weight
        while True:
            space, prototypes = self._state(rows.dtype)
            totals = rows.totals(space, prototypes)
            neighborhood, radius = self._neighborhood()
            scaling = (None if part is None else part.astype(float) for part in space[1:3])
            radius = value_in_epoch(self, radius, rows.team)
            self.prototypes_ = smoothed_means(
                totals, prototypes, *scaling, neighborhood, radius, rows.team
            )
            self._revive(rows, totals[:, rows.shape[1]])
            yield space.loss(totals[:, -1].sum()) / weight

    def _online_epochs(self, rows: Rows, mode: str) -> Epochs:
        while True:
            space, prototypes = self._state(rows.dtype)
            steps, dtype, size = rows.stepper(space)
            moving, wins = space.enter(prototypes).astype(dtype), np.zeros(len(prototypes))
            neighborhood, radius = self._neighborhood()
            zoom = space.zoom * (space.zoom if space.metric == DOT else 1)
            biases = check_shaped("biases_", self.biases_, wins.shape, float)
            biases = (biases * zoom * bool(self.conscience)).astype(dtype)
            conscience = (self.conscience * zoom, self.conscience_decay, biases)
            loss = 0.0
            for run in presentations(self, rows, size):
                rates, radii = run.values(self.learning_rate, dtype), run.values(radius, dtype)
                if run.weights is not None:  # a row of weight k pulls as far as k presentations
                    rates = (1 - (1 - rates.astype(float)) ** run.weights).astype(dtype)
                winners, measures = steps(
                    run.order, moving, rates, radii, neighborhood, conscience, rows.team
                )
                wins += np.bincount(winners, minlength=len(wins))
                loss += space.loss(run.total(measures))
            if not np.isfinite(moving).all():
                yield math.inf
            self.prototypes_ = space.leave(moving).astype(rows.dtype, copy=False)
            self.biases_ = biases.astype(float) / zoom
            if mode == "online":
                self._revive(rows, wins)
            yield loss / float(wins.sum())

    def _rows(self, X: Any, sample_weight: Any, team: Team, *, reset: bool) -> Rows:
        if is_dask(X):
            from fastnn.competitive.dask_rows import DaskRows  # Dask is optional

            return DaskRows(self, X, sample_weight, team, reset=reset)
        allow_nan = self._accepts_nan and self.metric != "cosine"
        X = check_samples(
            self, X, team, reset=reset, allow_nan=allow_nan, accept_csr=True, scan=False
        )
        gaps = find_gaps(self, X, allow_nan, team)
        weights = check_sample_weight(sample_weight, X.shape[0], X.dtype)
        return (Rows if isinstance(X, np.ndarray) else sparse_rows)(X, weights, gaps, team)

    def _state(self, dtype: Any) -> tuple[Space, Array]:
        require_fitted(self, "prototypes_")
        METRIC.check("metric", self.metric)
        shape = (self._count_units(), self.n_features_in_)
        prototypes = check_shaped("prototypes_", self.prototypes_, shape, dtype)
        return Space.around(prototypes, self.metric, *checked_scaling(self)), prototypes

    def _query(self, X: Any, team: Team, sample_weight: Any = None) -> tuple[Rows, Space, Array]:
        require_fitted(self, "prototypes_")
        rows = self._rows(X, sample_weight, team, reset=False)
        return rows, *self._state(rows.dtype)

    def _census(self, X: Any, team: Team, sample_weight: Any = None) -> tuple[Rows, Space, Array]:
        """A query in which a row without any value has no weight, as it is near every unit."""
        rows, space, prototypes = self._query(X, team, sample_weight)
        if rows.gaps and isinstance(rows.X, np.ndarray) and (blank := blank_rows(rows.X)).size:
            weights = np.ones(len(rows.X)) if rows.weights is None else rows.weights.copy()
            weights[blank] = 0
            if not weights.any():
                raise ValueError("Every value of X is missing.")
            rows.weights = weights
        return rows, space, prototypes

    def _require_room(self, n_units: int) -> None:
        job = f"Training {n_units:,} units"
        require_memory(48.0 * n_units * (self.n_features_in_ + 8), job, "Use fewer units.")

    @property
    def _n_features_out(self) -> int:
        return len(self.prototypes_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "prototypes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._accepts_nan and self.metric != "cosine"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

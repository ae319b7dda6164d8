"""The competitive layer."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.parameters import WEIGHTS, Rule, integer, one_of
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import check_shaped
from fastnn.competitive.grid import Grid
from fastnn.competitive.kohonen import KOHONEN_RULES, KohonenNetwork
from fastnn.competitive.rows import Rows
from fastnn.competitive.schedules import Schedule
from fastnn.competitive.starts import Sample, random_rows, spread_rows


@constructor
class CompetitiveLayer(ClusterMixin, KohonenNetwork):
    """Units that compete for each row; the winner alone moves, by ``w += rate * (x - w)``.

    In batch, each unit moves to the mean of the rows that it won, which is k-means.

    Parameters
    ----------
    n_units : int, default=8
    mode : {"batch", "online"}, default="batch"
    metric : {"euclidean", "cosine", "dot", "manhattan"}, default="euclidean"
        Picks the winners, in training and afterwards. The cosine distance is 1 - cosine, and
        trains on rows scaled to unit length. The "dot" distance is minus the inner product.
    learning_rate : float or (start, end), default=(0.5, 0.005)
        For online training. A pair decays geometrically, or linearly if `end` is 0.
    conscience : float, default=0
        For online training: how much a win lowers the unit's bias, in units of distance. The
        winner is then the unit with the least distance minus bias. Prediction ignores the biases.
    conscience_decay : float, default=0.9
        Multiplies the other units' biases at each step.
    init : {"k-means++", "sample"} or array of shape (n_units, n_features), default="k-means++"
        After a named start, a unit that wins nothing in an epoch moves to a row that is far from
        every unit (except under the metric "dot"). Given prototypes follow the rule alone.
    max_iter : int, default=100
        The most epochs.
    schedule_epochs : int, optional
        The epochs over which the rate decays, after which it holds. By default `max_iter`.
    tol : float, default=1e-4
        Batch training stops when an epoch lowers the loss by less than this fraction.
    shuffle : bool, default=True
        Present the rows in a new random order in each online epoch.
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
    prototypes_ : ndarray of shape (n_units, n_features)
    labels_ : ndarray of shape (n_samples,)
        ``predict`` of the training rows.
    biases_ : ndarray of shape (n_units,)
        The state of the conscience.
    loss_curve_ : list of float
        Each epoch's mean distance to the winner, squared for the Euclidean metric.
    n_iter_ : int
    stop_reason_ : str
    """

    _accepts_nan = False
    _rules: ClassVar[dict[str, Rule]] = {
        **KOHONEN_RULES,
        "n_units": integer(1),
        "init": one_of("k-means++", "sample") | WEIGHTS,
    }

    n_units: int = 8
    _: KW_ONLY
    mode: str = "batch"
    metric: str = "euclidean"
    learning_rate: Schedule = (0.5, 0.005)
    conscience: float = 0.0
    conscience_decay: float = 0.9
    init: str | ArrayLike = "k-means++"
    max_iter: int = 100
    schedule_epochs: int | None = None
    tol: float = 1e-4
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    fit_predict = KohonenNetwork.fit_predict

    def _count_units(self) -> int:
        return self.n_units

    def _start(self, rows: Rows) -> Array:
        self._require_room(self.n_units)
        if not isinstance(self.init, str):
            return check_shaped("init", self.init, (self.n_units, rows.shape[1]), rows.dtype)
        if rows.shape[0] < self.n_units:
            raise ValueError(f"n_samples={rows.shape[0]} is fewer than n_units={self.n_units}.")
        sample = self._sample(rows)
        if self.init == "sample":
            return sample.space.leave(random_rows(sample, self.n_units, self.rng_))
        seeds = spread_rows(sample.points, sample.weights, self.n_units, self.rng_, rows.team)
        is_part = len(sample.points) < rows.shape[0] and self.metric != "dot"
        if is_part and (wider := sample.with_far_rows(rows, seeds)):
            seeds = spread_rows(wider.points, wider.weights, self.n_units, self.rng_, rows.team)
        return sample.space.leave(seeds)

    def _sample(self, rows: Rows) -> Sample:
        size = max(8 * self.n_units, min(2**19 // rows.shape[1], 4096))
        return Sample.draw(rows, size, self.rng_, self.metric)

    def _neighborhood(self) -> tuple[tuple[Any, ...], Any]:
        return Grid(1, self.n_units).for_kernel("bubble", 0), 0

    def _revive(self, rows: Rows, wins: Array) -> None:
        if wins.all() or not isinstance(self.init, str) or self.metric == "dot":
            return
        points, _, space = self._sample(rows)
        winners, plain = kernels("winners", rows.dtype), (space.metric, None, None)
        prototypes = self.prototypes_.copy()
        taken = space.targets(prototypes[wins > 0], rows.team)
        _, apart = winners.nearest(points, plain, taken, 1, rows.team)
        for unit in np.flatnonzero(wins == 0):
            farthest = points[[apart.argmax()]]
            prototypes[unit] = space.leave(farthest)[0]
            apart = np.minimum(
                apart, winners.all_measures(points, plain, farthest, None, rows.team)
            )
        self.prototypes_ = prototypes

"""The self-organising map."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastnn._core.constructor import constructor
from fastnn._core.parameters import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    WEIGHTS,
    Rule,
    integer,
    number,
    one_of,
    sequence_of,
)
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import as_numbers, check_shaped
from fastnn.competitive.fitting import checked_scaling, chosen_scaling
from fastnn.competitive.grid import NEIGHBORHOODS
from fastnn.competitive.kohonen import KOHONEN_RULES
from fastnn.competitive.readings import MapReadings
from fastnn.competitive.rows import Rows
from fastnn.competitive.schedules import Schedule, constant_or_pair
from fastnn.competitive.starts import SAMPLE_VALUES, Plane, Sample, random_rows

MOST_DEFAULT_UNITS = 1024
LAST_RADIUS = {"gaussian": 0.5, "bubble": 1.0, "mexican_hat": 1.5}


@constructor
class SelfOrganizingMap(MapReadings):
    """Kohonen's map: units on a grid, where each row moves its winner and the winner's neighbours.

    NaN is a missing value, which distances and updates leave out (except under the cosine).

    Parameters
    ----------
    shape : (rows, columns), int or "auto", default="auto"
        An integer is a line. "auto" takes about ``5 * sqrt(n_samples)`` units, at most 1,024, with
        sides in the ratio of the data's two leading principal axes, at most 2.
    mode : {"batch", "online"}, default="batch"
        In batch, each epoch moves every unit to the mean of the rows, weighted by the
        neighbourhood `h` of their winners. Online, each row moves it by ``rate * h * (x - w)``.
    metric : {"euclidean", "cosine", "dot", "manhattan"}, default="euclidean"
        Picks the winners, in training and afterwards. The cosine distance is 1 - cosine, and
        trains on rows scaled to unit length. The "dot" distance is minus the inner product.
    topology : {"rectangular", "hexagonal"}, default="rectangular"
    toroidal : bool, default=False
        Join opposite edges. A hexagonal torus needs an even number of rows.
    neighborhood : {"gaussian", "bubble", "mexican_hat"}, default="gaussian"
        For a grid distance d and a radius r: ``exp(-d**2 / (2 * r**2))``; 1 if ``d <= r``; the
        Gaussian times ``1 - d**2 / r**2``. The hat is for online training, and repels only units
        within twice the winner's distance of the row, since the others would leave the data.
    radius : float, (start, end) or "auto", default="auto"
        A pair decays geometrically, or linearly if `end` is 0. "auto" ends at 0.5, 1 or 1.5 for the
        three neighbourhoods, and starts at that times half of the longer side.
    learning_rate : float or (start, end), default=(0.5, 0.05)
        For online training.
    neighbor_rate : float, default=1
        Multiplies `h` for every unit but the winner.
    conscience, conscience_decay : float, default=0 and 0.9
        As in `CompetitiveLayer`.
    standardize : bool or "auto", default=False
        Measure each column in its standard deviations. "auto" does so unless the columns share a
        range, as pixels do. The prototypes stay in the data's units.
    init : {"pca", "sample"} or array, default="pca"
        A grid on the plane of the two leading principal axes, random rows, or prototypes of shape
        (n_units, n_features) or (rows, columns, n_features).
    max_iter : int, default=20
        The number of epochs.
    schedule_epochs : int, optional
        The epochs over which radius and rate decay, after which they hold. By default `max_iter`.
    shuffle : bool, default=True
        Present the rows in a new random order in each online epoch.
    warm_start : bool, default=False
        Make `fit` carry on from the fitted map and its place in the schedules.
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
        Units are numbered row by row, so ``divmod(unit, shape_[1])`` is a unit's row and column.
    shape_ : (rows, columns)
    grid_ : ndarray of shape (n_units, 2)
        The units' x and y, with neighbours 1 apart.
    labels_ : ndarray of shape (n_samples,)
        ``predict`` of the training rows.
    mean_, scale_ : ndarray of shape (n_features,), or None
        The standardisation.
    loss_curve_ : list of float
        Each epoch's mean distance to the winner, squared for the Euclidean metric.
    n_iter_ : int
    stop_reason_ : str
    """

    _accepts_nan = True
    _rules: ClassVar[dict[str, Rule]] = {
        **KOHONEN_RULES,
        "shape": AUTO | integer(1) | sequence_of(integer(1), 2) | sequence_of(integer(1), 1),
        "topology": one_of("rectangular", "hexagonal"),
        "toroidal": BOOLEAN,
        "neighborhood": one_of(*NEIGHBORHOODS),
        "radius": AUTO | constant_or_pair(NON_NEGATIVE),
        "neighbor_rate": number(0, 1),
        "standardize": BOOLEAN | AUTO,
        "init": one_of("pca", "sample") | WEIGHTS,
    }

    shape: str | int | tuple[int, int] = "auto"
    _: KW_ONLY
    mode: str = "batch"
    metric: str = "euclidean"
    topology: str = "rectangular"
    toroidal: bool = False
    neighborhood: str = "gaussian"
    radius: str | Schedule = "auto"
    learning_rate: Schedule = (0.5, 0.05)
    neighbor_rate: float = 1.0
    conscience: float = 0.0
    conscience_decay: float = 0.9
    standardize: bool | str = False
    init: str | ArrayLike = "pca"
    max_iter: int = 20
    schedule_epochs: int | None = None
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def _check_parameters(self, mode: str) -> None:
        super()._check_parameters(mode)
        if self.neighborhood == "mexican_hat" and mode == "batch":
            raise ValueError("neighborhood='mexican_hat' needs mode='online'.")

    def _start(self, rows: Rows) -> Array:
        self.mean_, self.scale_ = chosen_scaling(rows, self.standardize)
        if not isinstance(self.init, str):
            return self._given_start(rows)

        size = min(max(SAMPLE_VALUES // rows.shape[1], 256), 10_000)
        if not isinstance(self.shape, str):
            self._set_shape(self.shape)
            size = max(size, self._grid().size * (self.init == "sample"))
        sample = Sample.draw(rows, size, self.rng_, self.metric, *checked_scaling(self))
        if self.init == "pca" or isinstance(self.shape, str):
            plane = Plane.through(sample, self.rng_, rows.team)
        if isinstance(self.shape, str):
            self._set_shape(self._default_shape(rows.shape[0], plane))
        if self.init == "pca":
            return sample.space.leave(plane.lay_out(self.grid_))
        return sample.space.leave(random_rows(sample, len(self.grid_), self.rng_))

    def _given_start(self, rows: Rows) -> Array:
        start = as_numbers("init", self.init, rows.dtype)
        if isinstance(self.shape, str) and start.ndim != 3:
            raise ValueError("Give shape, or an init of shape (rows, columns, n_features).")
        self._set_shape(start.shape[:2] if isinstance(self.shape, str) else self.shape)
        leading = self.shape_ if start.ndim == 3 else (len(self.grid_),)
        start = check_shaped("init", start, (*leading, rows.shape[1]), rows.dtype)
        return start.reshape(-1, rows.shape[1])

    def _default_shape(self, n_samples: int, plane: Plane) -> tuple[int, int]:
        n_units = min(5 * math.sqrt(n_samples), n_samples, MOST_DEFAULT_UNITS)
        first, second = np.linalg.norm(plane.axes, axis=1)
        ratio = first / second if first < 2 * second else 2
        step = 2 if self.toroidal and self.topology == "hexagonal" else 1
        n_rows = step * max(round(math.sqrt(n_units / ratio) / step), 1)
        return n_rows, max(int(n_units / n_rows), 1)

    def _set_shape(self, shape: Any) -> None:
        n_rows, n_columns = np.append(1, shape)[-2:].tolist()
        if self.toroidal and self.topology == "hexagonal" and n_rows % 2 and n_rows > 1:
            raise ValueError(f"A hexagonal torus needs an even number of rows; got {n_rows}.")
        self._require_room(n_rows * n_columns)
        self.shape_ = (n_rows, n_columns)
        self.grid_ = self._grid().positions

    def _radius(self) -> Any:
        if not isinstance(self.radius, str):
            return self.radius
        last = LAST_RADIUS[self.neighborhood]
        return last * max(max(self.shape_) / 2, 1), last

    def _neighborhood(self) -> tuple[tuple[Any, ...], Any]:
        return self._grid().for_kernel(self.neighborhood, self.neighbor_rate), self._radius()

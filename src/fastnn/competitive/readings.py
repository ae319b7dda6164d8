"""Reading a fitted map: its errors, distances, hits, labels and clusters."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone

from fastnn._core.kernels import kernels
from fastnn._core.labels import distinct_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.parameters import integer, sequence_of
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import require_fitted
from fastnn.competitive.grid import Grid
from fastnn.competitive.kohonen import KohonenNetwork

SHAPE = sequence_of(integer(1), 2)


@lazy_on_dask
class MapReadings(KohonenNetwork):
    """The methods of a fitted map. Those with a value for each unit return the map's shape."""

    shape_: tuple[int, int]
    grid_: Array

    def topographic_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose two nearest units are not neighbours.

        A unit has eight neighbours on a rectangular grid, and six on a hexagonal one.
        """
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._census(X, team, sample_weight)
            grid = self._grid()
            pairs = rows.nearest(space, prototypes, min(grid.size, 2))
            return rows.average(grid.squared_distances(u[:, 0], u[:, -1]) > 2 for u, _ in pairs)

    def u_matrix(self) -> Array:
        """Each unit's mean distance from the four or six units beside it, under the metric."""
        edges, single = self._grid().edges(), np.asarray(self.prototypes_).dtype == np.float32
        space, prototypes = self._state(np.float32 if single else np.float64)
        with thread_team(self.n_threads) as team:
            measure = kernels("spaces", prototypes.dtype).measure_edges
            measures = measure(space.targets(prototypes, team), space.metric, edges, team)
            lengths = np.tile(space.distances(measures, team), 2)
        ends, size = edges.ravel(), len(prototypes)
        means = np.bincount(ends, lengths, size) / np.bincount(ends, minlength=size).clip(1)
        return means.reshape(self.shape_)

    def hits(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
        """How many rows each unit wins, or their total weight."""
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._census(X, team, sample_weight)
            counts = np.bincount(rows.labels(space, prototypes), rows.weights, len(prototypes))
        return counts.reshape(self.shape_).astype(int if sample_weight is None else float)

    def unit_labels(self, X: ArrayLike, y: ArrayLike) -> Array:
        """The commonest label among each unit's rows.

        A unit that wins no row takes the label of the nearest prototype that does, so
        ``unit_labels(X, y).ravel()[predict(X_new)]`` classifies any new rows.
        """
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._census(X, team)
            units = rows.labels(space, prototypes)
        labels, places = distinct_labels(y, len(units))
        voters = slice(None) if rows.weights is None else rows.weights > 0
        units = units[voters]
        classes, ranks = np.unique(labels, return_inverse=True)
        codes = ranks.take(places[voters])
        shape = (len(prototypes), len(classes))
        votes = sparse.coo_array((np.ones(len(units)), (units, codes)), shape=shape)
        votes = votes.toarray() if math.prod(shape) < len(units) else votes.tocsr()
        majority, won = np.ravel(votes.argmax(axis=1)), votes.sum(axis=1) > 0
        if not won.all():
            with thread_team(self.n_threads) as team:
                targets = space.targets(prototypes, team)
                nearest, _ = kernels("winners", rows.dtype).nearest(
                    targets[~won], (space.metric, None, None), targets[won], 1, team
                )
            majority[~won] = majority[won][nearest[:, 0]]
        return classes[majority].reshape(self.shape_)

    def cluster_units(self, clusterer: Any) -> Array:
        """The units' clusters, by a copy of any scikit-learn clusterer.

        It sees the prototypes as the map does: standardised if the map is, and at unit length
        under the cosine. ``cluster_units(...).ravel()[predict(X)]`` gives the clusters of rows.
        """
        space, prototypes = self._state(np.float64)
        labels = clone(clusterer).fit_predict(space.targets(prototypes, Team()) / space.zoom)
        return np.reshape(labels, self.shape_)

    def impute(self, X: ArrayLike) -> Array:
        """A dense copy of X, with each NaN replaced by the value of the row's winner.

        A row without any value gets the mean of the prototypes.
        """
        with thread_team(self.n_threads) as team:
            rows, space, prototypes = self._query(X, team)
            return rows.filled(space, prototypes)

    def _grid(self) -> Grid:
        require_fitted(self, "shape_")
        SHAPE.check("shape_", self.shape_)
        n_rows, n_columns = self.shape_
        return Grid(n_rows, n_columns, self.topology == "hexagonal", bool(self.toroidal))

    def _count_units(self) -> int:
        return self._grid().size

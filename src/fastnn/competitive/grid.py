"""The grid of a map: where its units lie, and which are neighbours."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnn._core.types import Array

NEIGHBORHOODS = ("gaussian", "bubble", "mexican_hat")


@dataclass(frozen=True)
class Grid:
    """Units are numbered row by row. Odd rows of a hexagonal grid lie half a step to the right."""

    n_rows: int
    n_columns: int
    hexagonal: bool = False
    toroidal: bool = False

    @property
    def size(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def row_spacing_squared(self) -> float:
        return 0.75 if self.hexagonal else 1.0

    @property
    def periods(self) -> tuple[float, float]:
        return (self.n_columns, self.n_rows) if self.toroidal else (math.inf, math.inf)

    @property
    def places(self) -> Array:
        """The units' columns and rows, 2 x units. Unlike the positions, these are exact."""
        rows, columns = np.divmod(np.arange(self.size), self.n_columns)
        return np.array([columns + self.hexagonal * (rows % 2) / 2, rows])

    @property
    def positions(self) -> Array:
        """The units' x and y, with neighbours 1 apart."""
        return np.ascontiguousarray(self.places.T) * [1, math.sqrt(self.row_spacing_squared)]

    def squared_distances(self, units: Array, others: Array) -> Array:
        steps = [axis.take(units) - axis.take(others) for axis in self.places]
        if self.toroidal:
            steps = [np.minimum(abs(steps[i]), self.periods[i] - abs(steps[i])) for i in (0, 1)]
        return steps[0] ** 2 + self.row_spacing_squared * steps[1] ** 2

    def edges(self) -> Array:
        """Every pair of units that are 1 apart, once; 2 x pairs."""
        row, column = np.divmod(np.arange(self.size), self.n_columns)
        down, across = np.array([[0, 1, 1, 1], [1, -1, 0, 1]])[:, :, None]
        others = (row + down) % self.n_rows * self.n_columns + (column + across) % self.n_columns
        units = np.broadcast_to(np.arange(self.size), others.shape)
        adjacent = self.squared_distances(units, others) == 1
        low, high = np.minimum(units, others)[adjacent], np.maximum(units, others)[adjacent]
        pairs = np.sort(low * self.size + high)  # a narrow torus has some twice
        return np.array(np.divmod(pairs[np.diff(pairs, prepend=0) > 0], self.size))

    def for_kernel(self, neighborhood: str, neighbor_rate: float) -> tuple[Any, ...]:
        kind, shape = NEIGHBORHOODS.index(neighborhood), (self.n_rows, self.n_columns)
        return kind, neighbor_rate, *self.periods, self.row_spacing_squared, *shape

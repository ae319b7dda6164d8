"""The grid of a map: where its units lie, which are neighbours, and smoothing over them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnn._core.types import Array

NEIGHBORHOODS = ("gaussian", "bubble", "mexican_hat")
ON_THE_RIM = 1.000001  # a unit at exactly the radius is inside, whatever the rounding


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

    @cached_property
    def places(self) -> Array:
        """The units' columns and rows, 2 x units. Unlike the positions, these are exact."""
        rows, columns = np.divmod(np.arange(self.size), self.n_columns)
        return np.array([columns + self.hexagonal * (rows % 2) / 2, rows])

    @property
    def positions(self) -> Array:
        """The units' x and y, with neighbours 1 apart."""
        return np.ascontiguousarray(self.places.T) * [1, math.sqrt(self.row_spacing_squared)]

    def squared_distances(self, units: Array, others: Array) -> Array:
        columns, rows = self.places
        across = self._squared_steps(columns[units] - columns[others], 0)
        return across + self._squared_steps(rows[units] - rows[others], 1)

    def _squared_steps(self, steps: Array, axis: int) -> Array:
        steps = np.minimum(abs(steps), self.periods[axis] - abs(steps))
        return steps**2 * (self.row_spacing_squared if axis else 1)

    def edges(self) -> tuple[Array, Array]:
        """Every pair of units that are 1 apart, once."""
        row, column = np.divmod(np.arange(self.size), self.n_columns)
        down, across = np.array([[0, 1, 1, 1], [1, -1, 0, 1]])[:, :, None]
        others = (row + down) % self.n_rows * self.n_columns + (column + across) % self.n_columns
        units = np.broadcast_to(np.arange(self.size), others.shape)
        adjacent = self.squared_distances(units, others) == 1
        low, high = np.minimum(units, others)[adjacent], np.maximum(units, others)[adjacent]
        return np.divmod(np.unique(low * self.size + high), self.size)

    def for_kernel(self, neighborhood: str, neighbor_rate: float, dtype: Any) -> tuple[Any, ...]:
        kind, places = NEIGHBORHOODS.index(neighborhood), self.places.astype(dtype)
        return kind, neighbor_rate, *self.periods, self.row_spacing_squared, places

    def smooth(self, values: Array, neighborhood: str, radius: float) -> Array:
        """For each unit, the sum of all units' rows of `values` times the neighbourhood."""
        table = values.reshape(self.n_rows, self.n_columns, -1)
        smooth = self._gaussian if neighborhood == "gaussian" else self._bubble
        return smooth(table, min(max(radius, 1e-6), 1e9) ** 2).reshape(values.shape)

    def _gaussian(self, table: Array, square: float) -> Array:
        """It is a product of one bell per axis, so the axes are smoothed in turn."""

        def bell(apart: Array) -> Array:
            # Cut where a product of two could become denormal.
            return np.exp(-np.minimum(apart / (2 * square), 230)) * (apart < 460 * square)

        down, flat = bell(self._apart(1)), (self.n_rows, -1)
        if not self.hexagonal:
            return down @ (bell(self._apart(0)) @ table).reshape(flat)
        smoothed = np.empty_like(table).reshape(flat)
        for parity in range(min(self.n_rows, 2)):
            lines = np.empty_like(table)
            for source in 0, 1:
                lines[source::2] = bell(self._apart(0, (parity - source) / 2)) @ table[source::2]
            smoothed[parity::2] = down[parity::2] @ lines.reshape(flat)
        return smoothed

    def _bubble(self, table: Array, square: float) -> Array:
        smoothed, down = np.empty_like(table), self._apart(1)
        shifts = np.arange(self.n_rows) % 2 * self.hexagonal  # in half steps
        across = np.array([self._apart(0, shift) for shift in (-0.5, 0, 0.5)])
        for row, near in enumerate(down < ON_THE_RIM * square):
            apart = across[shifts[row] - shifts[near] + 1] + down[row, near, None, None]
            smoothed[row] = ((apart < ON_THE_RIM * square).astype(float) @ table[near]).sum(axis=0)
        return smoothed

    def _apart(self, axis: int, shift: float = 0) -> Array:
        """The squared distances between the columns (axis 0) or the rows (axis 1)."""
        line = np.arange(self.n_rows if axis else self.n_columns)
        return self._squared_steps(line[:, None] + shift - line, axis)

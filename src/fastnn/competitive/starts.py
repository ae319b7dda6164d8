"""Starting prototypes, made from a sample of the rows."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.patterns import Patterns
from fastnn._core.principal import principal_components
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.competitive.rows import Rows
from fastnn.competitive.space import EUCLIDEAN, Space

SAMPLE_VALUES = 2**21


class Sample(NamedTuple):
    """Rows in a space, with column means in place of missing values."""

    points: Array
    weights: Array  # they add up to 1
    space: Space

    @classmethod
    def draw(cls, rows: Rows, size: int, rng: np.random.Generator, *space_of: Any) -> Self:
        """`space_of` is the metric, mean and scale."""
        points, weights = rows.sample(size, rng)
        space = Space.around(points, *space_of)
        if rows.gaps:
            mean = describe_columns(points, rows.team, weights.astype(points.dtype)).mean
            fill, mean = kernels("spaces", points.dtype).fill_gaps, mean.astype(points.dtype)
            points = fill(points, mean[None], np.zeros(len(points), np.int32), rows.team)
        return cls(space.targets(points, rows.team), weights, space)

    def with_far_rows(self, rows: Rows, seeds: Array) -> Self | None:
        """With the rows that are further from the seeds than any of these, if they merit a seed.

        A sample can miss a small cluster, however much of the cost that carries.
        """
        space, search = self.space, kernels("winners", self.points.dtype).nearest
        own = search(self.points, (space.metric, None, None), seeds, 1, rows.team)[1][:, 0]
        measures = rows.gather(found[:, 0] for _, found in rows.nearest(space, space.leave(seeds)))
        far = np.flatnonzero(measures > 2 * own.max())
        weights = (np.ones(len(far)) if rows.weights is None else rows.weights[far]) / rows.weight
        if not (weights * measures[far]).sum() > (self.weights * own).sum() / (2 * len(seeds)):
            return None
        stride = math.ceil(len(far) / len(self.points))
        points = space.targets(rows.take(far[::stride]), rows.team)
        weights = np.append(self.weights, stride * weights[::stride])
        return self._replace(
            points=np.vstack([self.points, points]), weights=weights / weights.sum()
        )


def random_rows(sample: Sample, n_units: int, rng: np.random.Generator) -> Array:
    n_rows = len(sample.points)
    return sample.points[rng.choice(n_rows, n_units, replace=n_rows < n_units, p=sample.weights)]


def spread_rows(
    points: Array, weights: Array, n_units: int, rng: np.random.Generator, team: Team
) -> Array:
    """Greedy k-means++: of a few rows drawn far from those chosen, take the one that helps most."""
    draws, weights = rng.random((n_units, 2 + int(math.log(n_units)))), weights.astype(points.dtype)
    return kernels("seeds", points.dtype).spread_seeds(points, weights, draws, team)


def cluster_centres(points: Array, n_units: int, rng: np.random.Generator, team: Team) -> Array:
    """A few steps of k-means."""
    centres = spread_rows(points, np.ones(len(points)), n_units, rng, team)
    add_up = kernels("winners", points.dtype).totals
    for _step in range(5):
        totals = add_up(points, Space(EUCLIDEAN), centres, None, False, team)
        sums, counts = totals[:, :-2], totals[:, -2:-1]
        np.divide(sums, counts, out=centres, where=counts > 0)
    return centres


class Plane(NamedTuple):
    """The mean, and the two leading principal axes, each one standard deviation long."""

    mean: Array
    axes: Array

    @classmethod
    def through(cls, sample: Sample, rng: np.random.Generator, team: Team) -> Self:
        points, weights = sample.points, sample.weights.astype(sample.points.dtype)
        uneven = weights / weights.max() if weights.min() < weights.max() else None
        mean = describe_columns(points, team, uneven).mean
        centred = Patterns.scaled(points, mean, np.ones_like(mean), uneven)
        axes, variances = principal_components(centred, 2, False, rng, team)
        return cls(mean, axes * np.sqrt(variances)[:, None])

    def lay_out(self, positions: Array) -> Array:
        """Spread a grid over the plane, one deviation each way, its longer side along axis 0."""
        sides = np.ptp(positions, axis=0)
        centred = 2 * (positions - positions.min(axis=0)) - sides
        x, y = (centred / sides.clip(1)).T[np.argsort(-sides, kind="stable"), :, None]
        return self.mean + x * self.axes[0] + y * self.axes[1]

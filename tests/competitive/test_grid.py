import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from fastnn._core.kernels import kernels
from fastnn.competitive.grid import Grid

GRIDS = [
    Grid(*shape, hexagonal, toroidal)
    for shape in [(4, 7), (6, 3), (1, 5)]
    for hexagonal in (False, True)
    for toroidal in (False, True)
]


def distances(grid):
    """From the positions alone, trying each copy of a torus."""
    period = [grid.n_columns, grid.n_rows * np.sqrt(0.75 if grid.hexagonal else 1)]
    copies = np.ndindex(3, 3) if grid.toroidal else [(1, 1)]
    shifts = (np.array(list(copies)) - 1) * period
    return np.min([cdist(grid.positions, grid.positions + shift) for shift in shifts], axis=0)


@pytest.mark.parametrize("shape", [(4, 7), (8, 3)])
def test_every_hexagon_has_six_neighbours_at_distance_one(shape):
    apart = np.sort(distances(Grid(*shape, hexagonal=True, toroidal=True)))
    assert_allclose(apart[:, 1:7], 1)
    assert apart[:, 7].min() > 1.7


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_edges_and_smoothing_follow_the_positions(grid, rng, team):
    apart, totals = distances(grid), rng.random((grid.size, 5))
    assert_allclose(grid.edges(), np.nonzero(np.triu(np.isclose(apart, 1))))
    smoothed_means, before = kernels("smoothing", float).smoothed_means, np.zeros((grid.size, 3))
    for radius in 1e-3, 0.6, 1, np.sqrt(3), 2:
        bell, disc = np.exp(-((apart / radius) ** 2) / 2), apart < radius + 1e-9
        for name, h in ("gaussian", bell), ("bubble", disc):
            neighborhood = grid.for_kernel(name, 1)
            means = smoothed_means(totals, before, None, None, neighborhood, radius, team)
            assert_allclose(means, h @ totals[:, :3] / (h @ totals[:, 3:4]))

import numpy as np
import pytest
from scipy import sparse

from fastnn.competitive.grid import NEIGHBORHOODS, Grid
from fastnn.competitive.space import COSINE, DOT, EUCLIDEAN, MANHATTAN, Space
from fastnn.reference.spaces import enter
from tests.twins import SIZES, assert_twins


def compare(
    rng, dtype, grid, width, space, neighborhood, gaps=False, penalty=0, offset=0, rate=0.7
):
    X = (offset + rng.normal(size=(30, width))).astype(dtype)
    X[rng.random(X.shape) < 0.2 * gaps] = np.nan
    order = rng.integers(30, size=rng.choice([1, 24, 53]))
    prototypes = (offset + rng.normal(size=(grid.size, width))).astype(dtype)
    rates, radii = (rng.random((2, len(order))) * [[0.3], [3]]).astype(dtype)
    radii[::5], radii[1::5] = 0, 1
    assert_twins(
        "kohonen.online_steps", dtype, X, space, gaps, order, prototypes, rates, radii,
        grid.for_kernel(neighborhood, rate), (penalty, 0.9, np.zeros(grid.size, dtype)),
    )  # fmt: skip


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, DOT, MANHATTAN])
def test_online_steps(build, dtype, rng, metric):
    for i, width in enumerate(SIZES[metric == COSINE :]):
        grid = Grid(rng.choice([1, 2, 6]), rng.choice([1, 3, 17]), *rng.random(2) < 0.5)
        scaling = rng.uniform(0.5, 2, (2, width)).astype(dtype) if i % 2 else ()
        gaps, penalty = i % 5 == 4 and metric != COSINE, 0.2 * (i % 4 == 0)
        space = Space(metric, *scaling)
        compare(rng, dtype, grid, width, space, NEIGHBORHOODS[i % 3], gaps, penalty)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN])
def test_steps_shared_between_threads(build, dtype, rng, metric):
    compare(rng, dtype, Grid(15, 19), 260, Space(metric), "gaussian")


def test_only_the_winner_moves(build, dtype, rng):
    for width, n_units in zip(SIZES, rng.permutation(SIZES), strict=True):
        compare(rng, dtype, Grid(1, n_units), width, Space(EUCLIDEAN), "bubble", rate=0)


def test_far_from_the_origin(build, dtype, rng):
    compare(rng, dtype, Grid(6, 7), 40, Space(EUCLIDEAN), "gaussian", offset=100)


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, DOT])
def test_sparse_steps(build, dtype, rng, metric):
    for i, n_units in enumerate(SIZES):
        X = rng.normal(size=(30, 20)) * (rng.random((30, 20)) < 0.2)
        X = sparse.csr_array(enter(X, Space(metric)), dtype=dtype)
        rates, radii = (rng.random((2, 40)) * [[0.5], [3]]).astype(dtype)
        rates[-3], radii[-3] = 1, 0
        assert_twins(
            "kohonen.sparse_steps", dtype, (X.indptr.astype(int), X.indices, X.data),
            metric, rng.integers(30, size=40), rng.normal(0, 0.3, (n_units, 20)).astype(dtype),
            rates, radii, Grid(1, n_units).for_kernel(NEIGHBORHOODS[i % 3], 0.7),
            (0.2 * (i % 2), 0.9, np.zeros(n_units, dtype)),
        )  # fmt: skip

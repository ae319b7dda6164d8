import numpy as np
import pytest

from fastnn._core.kernels import kernels
from fastnn.competitive.space import COSINE, DOT, EUCLIDEAN, MANHATTAN, Space
from fastnn.reference import winners as reference
from fastnn.reference.spaces import enter
from tests.twins import SIZES, assert_close, assert_twins

PLAIN = Space(EUCLIDEAN)


def problems(rng, dtype, metric):
    for width in SIZES:
        X = rng.normal(size=(rng.choice(SIZES), width)).astype(dtype)
        prototypes = rng.normal(size=(rng.choice(SIZES), width)).astype(dtype)
        scaling = rng.uniform(0.5, 2, (2, width)).astype(dtype) if width % 2 else ()
        if metric == COSINE:
            X[0], prototypes = 0, enter(prototypes, Space(COSINE))
        elif width % 3 == 0:
            X[rng.random(X.shape) < 0.3 / width] = np.nan
        yield X, Space(metric, *scaling), prototypes


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, DOT, MANHATTAN])
def test_search(build, dtype, rng, metric):
    for X, space, prototypes in problems(rng, dtype, metric):
        assert_twins("winners.all_measures", dtype, X, space, prototypes, None)
        edges = np.unique([0, *rng.integers(len(prototypes), size=2), len(prototypes)])
        assert_twins("winners.all_measures", dtype, X, space, prototypes, edges)
        for k in range(1, min(len(prototypes), 2) + 1):
            assert_twins("winners.nearest", dtype, X, space, prototypes, k)


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE])
def test_totals(build, dtype, rng, metric):
    for X, space, prototypes in problems(rng, dtype, metric):
        X = np.tile(X, (rng.choice([1, 60]), 1))
        weights = rng.random(len(X)).astype(dtype) if len(X) % 2 else None
        assert_twins("winners.totals", dtype, X, space, prototypes, weights, np.isnan(X).any())


@pytest.mark.parametrize("n_units", [9, 40], ids=["in bands of rows", "in groups of units"])
def test_totals_shared_between_threads(build, dtype, rng, n_units):
    X = rng.integers(9, size=(5000, 70)).astype(dtype)
    assert_twins("winners.totals", dtype, X, PLAIN, X[:n_units].copy(), None, False)


@pytest.mark.parametrize(("n_units", "width"), [(2, 900), (261, 40)], ids=["few", "many"])
def test_search_among_few_or_many_wide_units(build, dtype, rng, n_units, width):
    X, prototypes = (rng.integers(5, size=(n, width)).astype(dtype) for n in (45, n_units))
    X[40, 3] = np.nan
    for k in 1, 2:
        assert_twins("winners.nearest", dtype, X, PLAIN, prototypes, k)


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("case", ["offset", "far clusters", "outliers", "huge outlier", "crowded"])
def test_screen_keeps_the_true_winners(build, dtype, rng, team, case, width, k):
    points = rng.normal(size=(400, width))
    if case == "offset":
        points += 1e4
    elif case == "far clusters":
        points += rng.choice([-1e4, 0, 30, 1e4], (400, 1))
    elif case == "crowded":
        points[300:] = 5 + points[300:] * 1e-3
    else:
        points[[7, 333]] *= 1e5 if case == "outliers" else 1e17
    X, prototypes = np.split(points.astype(dtype), [300])
    units, measures = kernels("winners", dtype).nearest(X, PLAIN, prototypes, k, team)
    exact = reference.all_measures(X.astype(float), PLAIN, prototypes.astype(float), None, team)
    least = np.sort(exact)[:, :k]
    assert_close(np.take_along_axis(exact, units, axis=1) / least, 1.0, dtype, slack=0.05)
    assert_close(measures / least, 1.0, dtype)


def test_a_product_that_overflows_to_nan_leaves_the_winners_among_the_units(build, team):
    X, prototypes = np.zeros((1, 2000), np.float32), np.zeros((2, 2000), np.float32)
    X[0, :2], prototypes[0, :2] = 1e30, (1e10, -1e10)
    units, _ = kernels("winners", np.float32).nearest(X, Space(DOT), prototypes, 2, team)
    assert set(units[0]) <= {0, 1}


@pytest.mark.parametrize("metric", [EUCLIDEAN, DOT, MANHATTAN])
def test_ties_go_to_the_lowest_unit(build, dtype, rng, metric):
    X, prototypes = rng.integers(3, size=(2, 150, 3)).astype(dtype)
    assert_twins("winners.nearest", dtype, X, Space(metric), prototypes, 2)
    assert_twins("winners.nearest", dtype, X, Space(metric), 0 * prototypes, 1)

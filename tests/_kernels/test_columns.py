import numpy as np
import pytest

from fastnn._core.kernels import kernels
from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_all_finite_finds_one_bad_value_anywhere(kernel_set, dtype, team, rng, bad):
    all_finite = kernels("columns", dtype).all_finite
    for size in [*SIZES, 70_001]:
        X = np.full((size, 3), np.finfo(dtype).max, dtype)
        assert all_finite(X, False, team)
        X.flat[rng.choice([0, X.size - 1, rng.integers(X.size)])] = bad
        assert not all_finite(X, False, team)
        assert all_finite(X, True, team) == np.isnan(bad)


def test_first_largest(build, dtype, rng):
    for n_rows, n_columns in [*rng.choice(SIZES, (30, 2)), (30_001, 3), (200, 1001)]:
        X = rng.integers(9, size=(n_rows, n_columns)).astype(dtype)
        assert_twins("columns.first_largest", dtype, X)


def test_column_sums(build, dtype, rng):
    for n_columns in SIZES:
        X = rng.normal(size=(rng.choice([1, 40, 3000]), n_columns)).astype(dtype)
        X[rng.random(X.shape) < 0.1] = np.nan
        origin = rng.normal(size=n_columns)
        for weights in None, rng.integers(3, size=len(X)).astype(dtype):
            assert_twins("columns.column_sums", dtype, X, weights, origin)

import numpy as np
import pytest

from fastnn.competitive.space import COSINE, DOT, EUCLIDEAN, MANHATTAN, Space
from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE, DOT, MANHATTAN])
def test_into_a_space_and_out(build, dtype, rng, metric):
    for width in SIZES:
        X = rng.random((rng.choice([1, 600]), width)).astype(dtype)
        X[-1] = 0
        scaling = rng.uniform(0.5, 2, (2, width)).astype(dtype) if width % 2 else (None, None)
        space = Space(metric, *scaling, 2.0 ** (width % 3))
        assert_twins("spaces.enter", dtype, X, space)
        assert_twins("spaces.measure_edges", dtype, X, metric, rng.integers(len(X), size=(2, 9)))
        X[-1, -1] = np.inf if width % 5 == 0 else 1
        assert_twins("spaces.to_distances", dtype, X.ravel(), space)


def test_fill_gaps(build, dtype, rng):
    for width in SIZES:
        X, fillers = rng.random((2, 300, width)).astype(dtype)
        X[rng.random(X.shape) < 0.3] = X[7] = np.nan
        units = rng.integers(9, size=300, dtype=np.int32)
        assert_twins("spaces.fill_gaps", dtype, X, fillers, units)

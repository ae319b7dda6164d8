import numpy as np
import pytest
from scipy import sparse

from fastnn._core.kernels import kernels
from fastnn.competitive.space import DOT, EUCLIDEAN
from fastnn.reference.sparse_winners import all_measures
from tests.twins import SIZES, assert_close, assert_twins


def problems(rng, metric):
    for width, n_units in zip(SIZES, rng.permutation(SIZES), strict=True):
        X = sparse.csr_array(rng.normal(size=(40, width)) * (rng.random((40, width)) < 0.3))
        entries = X.indptr.astype(np.intp), X.indices, X.data
        yield entries, metric, rng.normal(size=(n_units, width))


@pytest.mark.parametrize("metric", [EUCLIDEAN, DOT])
def test_search_and_totals(build, rng, metric):
    for i, problem in enumerate(problems(rng, metric)):
        assert_twins("sparse_winners.totals", float, *problem, rng.random(40) if i % 2 else None)
        for k in range(1, min(len(problem[2]), 2) + 1):
            assert_twins("sparse_winners.nearest", float, *problem, k)


@pytest.mark.parametrize("metric", [EUCLIDEAN, DOT])
def test_all_measures(build, dtype, rng, team, metric):
    for problem in problems(rng, metric):
        found = kernels("sparse_winners", float).all_measures(*problem, dtype, team)
        assert found.dtype == dtype
        assert_close(found, all_measures(*problem, dtype, team), dtype)

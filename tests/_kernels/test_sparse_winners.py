import numpy as np
import pytest
from scipy import sparse

from fastnn._core.kernels import kernels
from fastnn.competitive.space import DOT, EUCLIDEAN
from fastnn.reference.sparse_winners import all_measures
from tests.twins import SIZES, assert_close, assert_twins


@pytest.mark.parametrize("metric", [EUCLIDEAN, DOT])
def test_search(build, dtype, rng, team, metric):
    for width, n_units in zip(SIZES, rng.permutation(SIZES), strict=True):
        X = sparse.csr_array(rng.normal(size=(40, width)) * (rng.random((40, width)) < 0.3))
        entries = X.indptr[3:].astype(np.intp), X.indices, X.data.astype(dtype)
        prototypes = rng.normal(size=(n_units, width)).astype(dtype)
        weights = rng.random(37).astype(dtype) if width % 2 else None
        assert_twins("sparse_winners.totals", dtype, entries, metric, prototypes, weights)
        for precision in "float32", np.dtype(dtype).name:
            found = kernels("sparse_winners", dtype).all_measures(
                entries, metric, prototypes, precision, team
            )
            assert_close(
                found, all_measures(entries, metric, prototypes, precision, team), precision
            )
        for k in range(1, min(n_units, 2) + 1):
            assert_twins("sparse_winners.nearest", dtype, entries, metric, prototypes, k)

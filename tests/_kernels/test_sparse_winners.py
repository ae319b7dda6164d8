import numpy as np
import pytest
from scipy import sparse

from fastnn.competitive.space import DOT, EUCLIDEAN
from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("metric", [EUCLIDEAN, DOT])
def test_search(build, dtype, rng, metric):
    for width, n_units in zip(SIZES, rng.permutation(SIZES), strict=True):
        X = sparse.csr_array(rng.normal(size=(40, width)) * (rng.random((40, width)) < 0.3))
        entries = X.indptr[3:].astype(np.intp), X.indices.astype(np.intp), X.data.astype(dtype)
        prototypes = rng.normal(size=(n_units, width)).astype(dtype)
        for k in range(min(n_units, 2) + 1):
            assert_twins("sparse_winners.nearest", dtype, entries, metric, prototypes, k)

import numpy as np
import pytest

from tests.twins import SIZES, assert_twins


def test_affine(build, dtype, rng):
    for n_rows, n_in, n_out in [*rng.choice(SIZES, (60, 3)), (700, 300, 1), (200, 200, 300)]:
        shapes = [(n_rows, n_in), (n_out, n_in), n_out]
        assert_twins("dense.affine", dtype, *(rng.normal(size=s).astype(dtype) for s in shapes))


@pytest.mark.parametrize("keep", [0, 1.5])
def test_update_symmetric(build, dtype, rng, keep):
    for n in [*SIZES, 193, 400]:
        A = rng.normal(size=(n, rng.choice(SIZES))).astype(dtype)
        out = rng.normal(size=(n, n)).astype(dtype) if keep else np.full((n, n), np.nan, dtype)
        assert_twins("dense.update_symmetric", dtype, out + out.T, keep, A, A.T.copy())

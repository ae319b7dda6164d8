import numpy as np
import pytest

from tests.twins import SIZES, assert_twins

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda A: np.repeat(A, 2, axis=1)[:, ::2]]


def factors(rng, dtype, shapes):
    for m, depth, n in shapes:
        pair = rng.normal(size=(m, depth)), rng.normal(size=(depth, n))
        yield [LAYOUTS[rng.integers(3)](factor.astype(dtype)) for factor in pair]


def test_product(build, dtype, rng):
    shapes = [*rng.choice([*SIZES, 200, 450], (80, 3)), *[(1, 300, 70), (70, 2000, 1)] * 6]
    for A, B in factors(rng, dtype, shapes):
        for bias in None, rng.normal(size=B.shape[1]).astype(dtype):
            assert_twins("matrices.product", dtype, A, B, bias, False)
        assert_twins("matrices.product", dtype, A, A.T, None, True)


@pytest.mark.parametrize("keep", [0, 1, 0.5])
def test_update(build, dtype, rng, keep):
    for A, B in factors(rng, dtype, rng.choice([*SIZES, 200, 450], (30, 3))):
        for right, symmetric in (B, False), (A.T, True):
            out = (A @ right if keep else np.full((len(A), right.shape[1]), np.nan)).astype(dtype)
            assert_twins("matrices.update", dtype, out, keep, -2, A, right, symmetric)


def test_triangles(build, dtype, rng):
    for n in SIZES:
        A = rng.normal(size=(n, 3 * n))
        block = (A @ A.T / n).astype(dtype)
        assert_twins("triangles.factorize", dtype, block)
        sides = rng.normal(size=(n, rng.choice(SIZES))).astype(dtype)
        assert_twins("triangles.substitute", dtype, np.linalg.cholesky(block), sides)

import numpy as np
import pytest

from tests.twins import SIZES, assert_twins

TYPES = ["bool", "int8", "uint8", "float16", "uint32", "float32", "int64", "float64"]


@pytest.mark.parametrize("kind", TYPES)
def test_encode(build, rng, kind):
    for n_rows, n in [*zip(rng.permutation(SIZES), SIZES, strict=True), (700, 101)]:
        X = rng.choice([1, rng.choice([0, -1])], (n_rows, n))
        X[-1, -1] = rng.choice([1, 0, -1, 2])
        for table in (X.astype(kind), X.astype(kind, order="F")):
            assert_twins("coding.encode", np.float64, table)


@pytest.mark.parametrize("kind", TYPES)
def test_decode(build, rng, kind):
    for n in [*SIZES, 40_000]:
        off = rng.choice([0, -1]) if np.dtype(kind).kind in "if" else 0
        assert_twins("coding.decode", np.float64, rng.choice(np.int8([-1, 1]), (2, n)), kind, off)

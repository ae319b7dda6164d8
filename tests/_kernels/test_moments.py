import numpy as np

from tests.twins import SIZES, assert_twins


def test_moments(build, dtype, rng):
    for n_rows, n in [*zip(rng.permutation(SIZES), SIZES, strict=True), (3000, 3), (500, 70)]:
        X, targets = rng.normal(size=(n_rows, n)), rng.normal(size=(n_rows, rng.choice(SIZES)))
        inputs = X.astype(dtype), *rng.normal(size=(2, n)), float(rng.integers(2))
        weights = rng.random(n_rows) if n % 2 else None
        assert_twins("moments.moments", np.float64, inputs, targets, weights)

import numpy as np

from tests.twins import SIZES, assert_twins


def test_moments(build, dtype, rng):
    for n_rows, n in [*zip(rng.permutation(SIZES), SIZES, strict=True), (3000, 3), (500, 70)]:
        shapes = (n_rows, n), (n_rows, rng.choice(SIZES))
        X, targets = (rng.normal(size=shape).astype(dtype) for shape in shapes)
        inputs = X, *rng.normal(size=(2, n)), float(rng.integers(2))
        weights = rng.random(n_rows).astype(dtype) if n % 2 else None
        problem = inputs, targets, rng.normal(size=targets.shape[1]), weights
        for name in "design", "moments":
            assert_twins(f"moments.{name}", np.float64, problem)

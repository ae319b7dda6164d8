import pytest

from tests.twins import SIZES, assert_twins


def random_inputs(rng, dtype, n_rows, n):
    X, offset, factor = (rng.normal(size=s).astype(dtype) for s in [(n_rows, n), n, n])
    weights = rng.random(n_rows).astype(dtype) if rng.random() < 0.5 else None
    return (X, offset, factor, float(rng.integers(2))), weights


@pytest.mark.parametrize("threshold", [False, True])
def test_train_epoch(build, dtype, rng, threshold):
    for n in SIZES:
        n_rows, n_neurons = rng.choice(SIZES, 2)
        inputs, sample_weight = random_inputs(rng, dtype, n_rows, n)
        targets = rng.choice([-1, 1], (n_rows, n_neurons)).astype(dtype)
        weights = rng.normal(size=(n_neurons, n + 1)).astype(dtype)
        lesson = inputs, targets, sample_weight, rng.permutation(n_rows), weights
        assert_twins("linear.train_epoch", dtype, *lesson, 0.05 / n, threshold)


def test_sweeps(build, dtype, rng):
    for n_rows, n in [*zip(rng.permutation(SIZES), SIZES, strict=True), (20_000, 3)]:
        rows = random_inputs(rng, dtype, n_rows, n)
        assert_twins("linear.largest_square", dtype, *rows)
        assert_twins("linear.correlate", dtype, *rows, rng.normal(size=n + 1).astype(dtype))

import numpy as np
import pytest

from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("normalized", [False, True])
def test_adapt(build, dtype, rng, normalized, is_complex):
    def noise(*shape):
        values = rng.normal(size=(*shape, 2)).astype(dtype)
        return values.view(np.result_type(dtype, 1j))[..., 0] if is_complex else values[..., 0]

    for n_taps, n in [*zip(SIZES, rng.permutation(SIZES), strict=True), (20, 1100)]:
        channels = rng.integers(1, 4) if n < 1000 else 1
        signals = noise(channels, n), noise(n, channels).T
        state = noise(channels, n_taps), noise(channels, n_taps - 1), np.ones((channels, 3)), 5
        step, keep = 0.5 if normalized else 0.1 / n_taps, rng.choice([1, 0.99])
        guards = rng.choice([0, 0.1]), 0.5
        assert_twins("filters.adapt", dtype, *signals, *state, step, keep, normalized, *guards)
        assert_twins("filters.adapt", dtype, *signals, *state, 0, 1, normalized, *guards)

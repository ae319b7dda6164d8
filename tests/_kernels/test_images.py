import numpy as np

from tests.twins import SIZES, assert_twins


def test_warp(build, dtype, rng):
    for width in SIZES:
        images = rng.random((3, rng.choice([1, 5, 16]), width)).astype(dtype)
        images[1][rng.random(images.shape[1:]) < 0.2] = np.nan
        outputs = np.zeros((6, *images.shape[1:]), dtype)
        for limits in np.zeros(6), np.full(6, 0.1), np.array([0, 0, 0, 0, 1e9, 1e9]):
            assert_twins("images.warp", dtype, images, limits, 2**64 - 3, 0.25, outputs, slack=3)

import numpy as np

from tests.twins import SIZES, assert_twins


def test_warp(build, dtype, rng):
    for width in SIZES:
        images = rng.random((3, rng.choice([1, 5, 16]), width)).astype(dtype)
        images[1][rng.random(images.shape[1:]) < 0.2] = np.nan
        maps = (np.eye(2, 3) + rng.normal(size=(6, 2, 3)) * [0.1, 0.1, 1]).astype(dtype)
        maps[0], maps[5, :, 2] = np.eye(2, 3), 1e9
        outputs = np.zeros((6, *images.shape[1:]), dtype)
        assert_twins("images.warp", dtype, images, maps, 0.25, outputs, slack=3)

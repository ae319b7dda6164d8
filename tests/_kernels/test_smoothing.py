import numpy as np
import pytest

from fastnn._core.kernels import kernels
from fastnn.competitive.grid import Grid
from fastnn.reference.smoothing import smoothed_means
from tests.twins import SIZES, assert_close


@pytest.mark.parametrize("name", ["gaussian", "bubble"])
@pytest.mark.parametrize("gaps", [False, True])
def test_smoothed_means(build, dtype, rng, team, name, gaps):
    for width in SIZES:
        grid = Grid(rng.choice([1, 2, 6]), rng.choice([1, 3, 17]), *rng.random(2) < 0.5)
        counts = rng.integers(3, size=(grid.size, width if gaps else 1))
        sums = counts * rng.normal(size=(grid.size, width))
        totals = np.hstack([sums, counts, sums[:, :1]])
        scaling = rng.uniform(0.5, 2, (2, width)) if width % 2 else (None, None)
        arguments = (
            totals, rng.normal(size=sums.shape).astype(dtype), *scaling,
            grid.for_kernel(name, rng.choice([0, 0.7, 1])), rng.choice([0, 1, 2.3]), team,
        )  # fmt: skip
        found = kernels("smoothing", float).smoothed_means(*arguments)
        assert_close(found, smoothed_means(*arguments), dtype)

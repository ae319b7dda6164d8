import numpy as np
import pytest

from fastnn.feedforward.multilayer.solvers import SOLVERS


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture
def curve(rng):
    """A smooth function of two unscaled inputs, with two outputs."""
    X = rng.uniform(-1, 1, (120, 2))
    y = np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], 50 * X[:, 0] * X[:, 1] + 300])
    return X * [100, 0.01] + [1000, 5], y

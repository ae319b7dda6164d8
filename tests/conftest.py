import os
import time

import numpy as np
import pytest
from sklearn.datasets import load_digits

import fastnn
from fastnn._core.kernels import available_kernels
from fastnn._core.threads import thread_team

os.environ["MPLBACKEND"] = "Agg"
if "libasan" in os.environ.get("LD_PRELOAD", ""):
    # A thread that is ending may hold the sanitizer's allocator, which a fork would leave locked.
    os.register_at_fork(before=lambda: time.sleep(0.1))


@pytest.fixture(params=available_kernels()[1:])
def build(request):
    """Runs the test under each compiled kernel set."""
    with fastnn.use_kernels(request.param):
        yield request.param


@pytest.fixture(params=available_kernels())
def kernel_set(request):
    """Runs the test under each compiled kernel set and the reference."""
    with fastnn.use_kernels(request.param):
        yield request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture
def team():
    with thread_team(3) as team:
        yield team


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    X = np.ascontiguousarray(X)
    X.flags.writeable = False
    return X, y

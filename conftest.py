"""Fixtures for the tests and the benchmarks."""

import numpy as np
import pytest

import fastnn


@pytest.fixture(scope="session")
def usps():
    try:
        return fastnn.datasets.fetch_usps(download=False)
    except FileNotFoundError:
        pytest.skip("needs the USPS digits: set FASTNN_DATA")


@pytest.fixture
def rng():
    return np.random.default_rng(0)

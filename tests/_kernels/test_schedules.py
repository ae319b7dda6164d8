import numpy as np
import pytest

from fastnn._core.epochs import shuffle
from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("ends", [(0.5, 0.005), (0.3, 0), (0, 2), (4, 4), (0, 0)], ids=str)
def test_schedule(build, dtype, ends):
    for n in SIZES:
        assert_twins("schedules.schedule", dtype, *ends, n % 7, 40, np.zeros(n, dtype))


def test_shuffle(build, dtype):
    for n in SIZES:
        assert_twins("schedules.shuffle", dtype, np.arange(n), 2**63 + n)


def test_every_order_is_as_likely(rng, team):
    orders = np.tile(np.arange(3), (6000, 1))
    for order in orders:
        shuffle(order, rng, team)
    _, counts = np.unique(orders, axis=0, return_counts=True)
    np.testing.assert_allclose(counts, [1000] * 6, rtol=0.1)

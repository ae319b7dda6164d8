"""Hopfield networks at a load of 0.1, with a tenth of each probe's bits flipped."""

from functools import cache

import numpy as np
import pytest

import fastnn

pytestmark = pytest.mark.filterwarnings("ignore::fastnn.associative.UnstablePatternWarning")
SIZES = [1024, 4096]


@cache
def workload(n):
    rng = np.random.default_rng(0)
    patterns = rng.choice(np.float32([-1, 1]), (n // 10, n))
    damage = rng.permuted(np.tile(np.arange(n) < n // 10, (100, 1)), axis=1)
    probes = np.where(damage, -patterns[:100], patterns[:100])
    return patterns, probes, fastnn.Hopfield("hebb", random_state=0).fit(patterns)


@cache
def numba_sweeps():
    numba = pytest.importorskip("numba")

    @numba.njit(fastmath=True, parallel=True)
    def settle(W, states, fields, order):
        for row in numba.prange(len(states)):
            s, h, changed = states[row], fields[row], True
            while changed:
                changed = False
                for i in order:
                    if (h[i] < 0) != (s[i] < 0):
                        s[i], changed = -s[i], True
                        change, weights = np.float32(2) * s[i], W[i]
                        for j in range(len(h)):
                            h[j] += change * weights[j]
        return states

    return settle


@pytest.mark.parametrize("contender", ["fastnn", "numba", "reference"])
@pytest.mark.parametrize("n", SIZES)
def test_recall(race, n, contender):
    patterns, probes, model = workload(n)
    name = f"H1 recall, {n:,} neurons"
    if contender == "numba":
        settle, W = numba_sweeps(), model.couplings_.astype(np.float32)
        states = race(name, contender, lambda: settle(W, probes.copy(), probes @ W, model.order_))
    elif contender == "reference":
        if n > 1024:
            pytest.skip("the reference is too slow for this size")
        with fastnn.use_kernels("reference"):
            states = race(name, contender, lambda: model.predict(probes))
    else:
        states = race(name, contender, lambda: model.predict(probes))
    np.testing.assert_array_equal(states, model.predict(probes))
    assert (states == patterns[:100]).mean() > 0.99


@pytest.mark.parametrize("contender", ["fastnn", "numpy syrk", "numpy gemm"])
@pytest.mark.parametrize("n", SIZES)
def test_storage(race, n, contender):
    """fastnn's time includes checking the input and testing every pattern for stability."""
    P, _, model = workload(n)
    store = {
        "fastnn": lambda: fastnn.Hopfield("hebb").fit(P).couplings_,
        "numpy syrk": lambda: P.T @ P,
        "numpy gemm": lambda: P.T.copy() @ P,
    }
    sums = race(f"H2 Hebbian storage, {n:,} neurons", contender, store[contender])
    np.fill_diagonal(sums, 0)
    assert np.array_equal(sums, model.couplings_)

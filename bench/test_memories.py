"""Hopfield networks at a load of 0.1, with a tenth of each probe's bits flipped."""

from functools import cache, partial

import numpy as np
import pytest

import fastnn
from fastnn._core.threads import serial_blas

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
def numba_recall():
    numba = pytest.importorskip("numba")

    @numba.njit(fastmath=True, parallel=True)
    def recall(W, factor, own, probes, order, n_blocks):
        """Fields are found once, from F'F = W + diag(own) if given, and corrected at flips."""
        states = probes.copy()
        for block in numba.prange(n_blocks):
            S = states[block * len(states) // n_blocks : (block + 1) * len(states) // n_blocks]
            fields = S @ factor.T @ factor - own * S if len(factor) else S @ W
            for row in range(len(S)):
                s, h, changed = S[row], fields[row], True
                while changed:
                    changed = False
                    for i in order:
                        if (h[i] < 0) != (s[i] < 0):
                            s[i], changed = -s[i], True
                            change, weights = s[i] + s[i], W[i]
                            for j in range(len(h)):
                                h[j] += change * weights[j]
        return states

    return partial(recall, n_blocks=numba.get_num_threads())


@pytest.mark.parametrize("contender", ["fastnn", "numba", "numba, low rank", "reference"])
@pytest.mark.parametrize("n", SIZES)
def test_recall(race, n, contender):
    patterns, probes, model = workload(n)
    name = f"H1 recall, {n:,} neurons"
    if contender.startswith("numba"):
        recall, W = numba_recall(), model.couplings_.astype(np.float32)
        known = patterns if "low rank" in contender else patterns[:0]
        with serial_blas():  # BLAS's own threads would fight with numba's
            arguments = W, known, model.self_couplings_, probes, model.order_
            states = race(name, contender, lambda: recall(*arguments))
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

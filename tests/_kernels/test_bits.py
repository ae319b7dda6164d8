import numpy as np

from fastnn._core.kernels import kernels
from fastnn.reference.bits import pack
from tests.twins import SIZES, assert_twins


def test_pack(build, dtype, rng, team):
    for width in SIZES:
        for values in (0, 1), (-1, 1):
            X = rng.choice(values, (rng.choice([3, 700]), width)).astype(dtype)
            X[0] = values[0]
            assert_twins("bits.pack", dtype, X)
            for bad in 0.5, -1 - values[0]:
                X[-1, -1] = bad
                assert not kernels("bits", dtype).pack(X, team)[1]


def test_pack_booleans(build, dtype, rng):
    for width in SIZES:
        X = rng.choice(np.uint8([0, 0, 0, 1, 2, 128]), (rng.choice([1, 700]), width))
        assert_twins("bits.pack_booleans", dtype, X)


def test_matching(build, dtype, rng):
    for width in *SIZES, 700:
        rows, prototypes = (pack(rng.random((rng.choice(SIZES), width)) < 0.4, 0)[0] for _ in "ab")
        vigilance = rng.choice([0, 0.3, 0.5, 0.7, 1])
        assert_twins("bits.nearest", dtype, rows, prototypes)
        assert_twins("bits.resonate", dtype, rows, prototypes, vigilance, 1.5)
        n_units = len(prototypes) // 3
        assert_twins("bits.learn_categories", dtype, rows, prototypes, n_units, vigilance, 2)


def test_rare_changes_are_learnt_in_long_runs(build, dtype, rng):
    kinds = rng.random((70, 300)) < 0.5
    rows = pack(kinds[rng.integers(70, size=4000)] & (rng.random((4000, 300)) > 2e-5), 0)[0]
    assert_twins("bits.learn_categories", dtype, rows, rows[:100].copy(), 0, 0.8, 2)

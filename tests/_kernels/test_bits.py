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


def test_matching(build, dtype, rng):
    for width in SIZES:
        rows, prototypes = (pack(rng.random((rng.choice(SIZES), width)) < 0.4, 0)[0] for _ in "ab")
        vigilance, order = rng.choice([0, 0.3, 0.5, 0.7, 1]), rng.permutation(len(rows))
        assert_twins("bits.nearest", dtype, rows, prototypes)
        assert_twins("bits.resonate", dtype, rows, prototypes, vigilance, 1.5)
        n_units = len(prototypes) // 3
        assert_twins("bits.learn_categories", dtype, rows, order, prototypes, n_units, vigilance, 2)

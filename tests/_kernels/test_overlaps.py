import numpy as np
import pytest

from fastnn._core.kernels import kernels
from tests._kernels.test_hopfield import signs
from tests.twins import SIZES, assert_twins


def test_dot_products(build, rng):
    for n in [*SIZES, 128, 1000]:
        assert_twins("overlaps.dot_products", np.float64, signs(rng, 90, n), signs(rng, 70, n), n)


@pytest.mark.parametrize(
    ("n_patterns", "n"), [(1, 1), (2, 9), (3, 17), (6, 33), (9, 64), (26, 130)]
)
@pytest.mark.parametrize("bias", [0, 0.7])
def test_classify(build, rng, team, n_patterns, n, bias):
    patterns = np.where(rng.uniform(-1, 1, (n_patterns, n)) < bias, 1, -1).astype(np.int8)
    sizes = np.resize([1, 1, 3, 5, 7, 9], (12, 1))
    votes = rng.permuted(np.arange(n_patterns) < sizes, axis=1) * signs(rng, 12, n_patterns)
    votes[:2] = np.outer([1, -1], np.arange(n_patterns) == 0)
    states = np.where((votes @ patterns < 0) ^ (rng.random((12, n)) < 0.02), -1, 1).astype(np.int8)
    for allowed in (0, n // 30, n // 8):
        assert_twins("overlaps.classify", np.float64, states, patterns, allowed)
    if n > 60 and not bias:
        assert len(set(kernels("overlaps", float).classify(states, patterns, 4, team))) == 4

import numpy as np
import pytest

from fastnn._core.kernels import kernels
from tests.twins import SIZES, assert_twins


@pytest.mark.parametrize("integers", ["int8", "int16", "int32"])
def test_hebb_sums(build, rng, integers):
    shapes = [*zip(rng.permutation(SIZES), SIZES, strict=True), (253, 257), (300, 513)]
    for n_patterns, n in shapes:
        patterns = rng.choice(np.int8([-1, 1]), (n_patterns, n))
        assert_twins("storage.hebb_sums", np.float64, patterns, np.ones((n, n), integers))


@pytest.mark.parametrize(
    ("integers", "n_patterns", "fits"),
    [("int8", 127, True), ("int8", 128, False), ("int16", 32767, True), ("int16", 32768, False)],
)
def test_hebb_sums_report_overflow(kernel_set, team, integers, n_patterns, fits):
    patterns = np.tile(np.int8([1, 1, -1]), (n_patterns, 1))
    sums = np.zeros((3, 3), integers)
    assert kernels("storage", np.float64).hebb_sums(patterns, sums, team) == fits
    if fits:
        assert sums[0].tolist() == [0, n_patterns, -n_patterns]


def test_storkey_terms(build, dtype, rng):
    for n in SIZES:
        patterns = rng.choice([-1, 1], (n // 3 + 1, n)).astype(dtype)
        fields = rng.normal(size=patterns.shape).astype(dtype)
        assert_twins("storage.storkey_terms", dtype, patterns, fields, fields[0] / 3)

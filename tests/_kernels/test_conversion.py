import numpy as np
import pytest

from fastnn._core.conversion import Table
from fastnn._core.kernels import kernels
from fastnn._core.patterns import Patterns
from fastnn._core.principal import project
from tests.twins import SIZES, assert_twins

TYPES = ["f8", "f4", "f2", ">f8", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]


@pytest.mark.parametrize("source", TYPES)
def test_a_table(build, dtype, rng, source):
    for shape in [*rng.choice(SIZES, (6, 2)), (30_001, 3), (300, 301)]:
        X = rng.integers(-999, 999, shape).astype(source)
        for table in X, np.asfortranarray(X):
            assert_twins("conversion.in_rows", dtype, Table([table], np.dtype(dtype)))


def test_every_true_byte_counts_as_one(build, dtype, rng, team):
    raw = rng.choice(np.uint8([0, 1, 128, 255]), (70, 19))
    for flags in raw.view(bool), np.asfortranarray(raw).view(bool):
        rows = kernels("conversion", dtype).in_rows(Table([flags], np.dtype(dtype)), team)
        np.testing.assert_array_equal(rows, raw > 0)


def test_columns_of_several_types(build, dtype, rng):
    for n_rows, n_columns in [*rng.choice(SIZES, (10, 2)), (3000, 35)]:
        columns = [
            rng.integers(99, size=(n_rows, 1)).astype(t) for t in rng.choice(TYPES, n_columns)
        ]
        assert_twins("conversion.in_rows", dtype, Table(columns, np.dtype(dtype)))


def test_every_narrow_width_is_turned_both_ways(build, dtype, rng, team):
    for n in range(1, 18):
        X = rng.normal(size=(rng.integers(32, 300), n)).astype(dtype)
        rows = kernels("conversion", dtype).in_rows(Table([np.asfortranarray(X)], X.dtype), team)
        np.testing.assert_array_equal(rows, X)
        unscaled = Patterns.scaled(X, np.zeros(n), np.ones(n))
        np.testing.assert_array_equal(project(unscaled, np.eye(n), team), X)

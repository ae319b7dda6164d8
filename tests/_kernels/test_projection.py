import numpy as np
import pytest

from fastnn._core.conversion import Table
from fastnn._core.kernels import kernels
from fastnn._core.patterns import Patterns
from tests.twins import SIZES, assert_twins

LAYOUTS = {
    "rows": lambda X: X,
    "columns": lambda X: Table([np.asfortranarray(X)], X.dtype),
    "backwards": lambda X: Table([X[::-1].copy()[::-1]], X.dtype),
    "parts": lambda X: Table(np.hsplit(X, [1, 4, 15]), X.dtype),
    "other types": lambda X: Table([X[:, :9].astype("f4"), X[:, 9:].astype("f8")], X.dtype),
}


def cases(rng, dtype):
    """Patterns whose values float32 can hold, with gaps, and a basis."""
    for n in SIZES:
        X = rng.normal(size=(rng.choice([1, 50, 2000]), n)).astype("f4").astype(dtype)
        X[rng.random(X.shape) < 0.02] = np.nan
        weights = rng.random(len(X)).astype(dtype) if rng.integers(2) else None
        basis = rng.normal(size=(n, rng.choice([1, 2, *SIZES]))).astype(dtype)
        yield Patterns(X, *rng.normal(size=(2, n)).astype(dtype), weights), basis


@pytest.mark.parametrize("layout", LAYOUTS)
def test_twins(build, dtype, rng, layout):
    for patterns, basis in cases(rng, dtype):
        patterns = patterns._replace(X=LAYOUTS[layout](patterns.X))
        for missing in 0, np.nan:
            assert_twins("projection.project", dtype, patterns, basis, missing)
        for height in len(basis), rng.integers(len(basis)) + 1:
            assert_twins("scatter.scatter", dtype, patterns, height)
        assert_twins("scatter.scatter_along", dtype, patterns, basis)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_affine_gives_the_same_bits_for_any_layout(build, dtype, rng, team, layout):
    affine = kernels("projection", dtype).affine
    for (X, offset, _, _), basis in cases(rng, dtype):
        plain, layer = Patterns(X, 0 * offset, 0 * offset + 1), (basis.T.copy(), basis[0].copy())
        assert_twins("projection.affine", dtype, plain, *layer)
        other = plain._replace(X=LAYOUTS[layout](X))
        np.testing.assert_array_equal(affine(other, *layer, team), affine(plain, *layer, team))

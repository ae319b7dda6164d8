import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import LinearAssociator


@parametrize_with_checks([LinearAssociator()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_hebb_is_exact_only_for_orthonormal_inputs(rng):
    P, T = rng.normal(size=(4, 9)), rng.normal(size=(4, 3))
    orthonormal = np.linalg.qr(P.T)[0].T
    assert_allclose(LinearAssociator("hebb").fit(orthonormal, T).predict(orthonormal), T)
    assert_allclose(LinearAssociator("hebb").fit(P, T).predict(P), P @ P.T @ T)
    assert_allclose(LinearAssociator().fit(P, T).predict(P), T)


@pytest.mark.parametrize("shape", [(200, 8), (50, 8), (8, 50), (8, 8)])
@pytest.mark.parametrize("smallest", [1, 1e-3, 1e-4, 1e-7, 0])
@pytest.mark.parametrize("unit", [1e-160, 1, 1e160])
def test_pinv_at_any_condition(rng, shape, smallest, unit):
    U, values, V = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    values[-1] *= smallest
    P, T = np.insert(U * values @ V, 3, 0, axis=1), rng.normal(size=(shape[0], 2))
    expected = (np.linalg.pinv(P, 1e-13) @ T).T
    weights = LinearAssociator().fit(P * unit, T).weights_ * unit
    assert_allclose(weights, expected, atol=1e-13 / (smallest or 1) * abs(expected).max() * 100)


@pytest.mark.parametrize("likeness", [0, 0.9, 0.999, 0.99999, 1])
def test_wide_float32_keeps_its_digits_however_alike_two_columns_are(rng, likeness):
    P, T = (rng.normal(size=(600, n)).astype(np.float32) for n in (150, 2))
    P[:, 0], P[:, 5] = likeness * P[:, 1] + (1 - likeness) * P[:, 0], 0
    expected = np.linalg.lstsq(P.astype(float), T, rcond=1e-10)[0].T
    weights = LinearAssociator().fit(P, T).weights_
    assert_allclose(weights, expected, atol=1e-5 * abs(expected).max())

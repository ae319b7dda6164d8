import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import load_breast_cancer
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score

from fastnn import UpPropagation
from fastnn.augment import RandomAffine


def with_gaps(X, share):
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


def error_in_gaps(filled, holed, X):
    return np.mean((filled - X)[np.isnan(holed)] ** 2)


def test_gaps_in_a_low_rank_table_are_filled_almost_exactly(rng):
    X = 100 + rng.normal(size=(300, 3)) @ rng.normal(size=(3, 20)) * np.arange(1, 21)
    holed = with_gaps(X, 0.3)
    filled = UpPropagation(3, random_state=0).fit(holed).impute(holed)
    np.testing.assert_array_equal(filled[~np.isnan(holed)], X[~np.isnan(holed)])
    assert error_in_gaps(filled, holed, X) < 1e-3 * X.var(axis=0).mean()


def test_gaps_in_a_few_wide_rows_of_pixels_are_filled(rng):
    X = np.clip(rng.normal(size=(40, 2)) @ rng.normal(size=(2, 300)), 0, 1)
    holed = with_gaps(X, 0.3)
    filled = UpPropagation(2, output_activation="logistic", random_state=0).fit(X).impute(holed)
    assert error_in_gaps(filled, holed, X) < 0.02 * X.var(axis=0).mean()


def test_a_real_table_is_filled_better_than_by_neighbours():
    X = load_breast_cancer().data
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    holed = with_gaps(X, 0.3)
    ours = UpPropagation(random_state=0).fit(holed).impute(holed)
    assert error_in_gaps(ours, holed, X) < error_in_gaps(
        KNNImputer().fit_transform(holed), holed, X
    )


@pytest.mark.parametrize("solver", ["adam", "armijo", "online"])
@pytest.mark.parametrize(
    "options", [{}, {"output_activation": "identity"}, {"hidden_layer_sizes": 9}]
)
def test_a_row_and_a_column_that_are_all_missing(digits, solver, options):
    X = 10 + digits[0][:200]
    X[3], X[:, 20] = np.nan, np.nan
    model = UpPropagation(4, solver=solver, max_iter=10, random_state=0, **options).fit(X)
    filled = model.impute(X)
    np.testing.assert_allclose(model.transform(X)[3], model.anchors_.mean(axis=0), atol=0.05)
    assert np.nanmean(np.abs(filled[3] - np.nanmedian(X[:, np.isfinite(X[0])]))) < 8
    assert 10 <= filled[:, 20].min() <= filled[:, 20].max() <= 26
    assert np.isfinite(model.score_samples(X)).all()


def test_nothing_but_gaps_is_refused():
    with pytest.raises(ValueError, match="all are NaN"):
        UpPropagation().fit(np.full((5, 3), np.nan))


@pytest.mark.parametrize(("output", "share"), [("logistic", 20 / 64), ("identity", 1)])
def test_the_score_is_the_log_density_of_row_and_code(digits, output, share):
    model = UpPropagation(4, output_activation=output, random_state=0).fit(digits[0][:300])
    X = digits[0][300:320].copy()
    X[0, :30] = np.nan
    codes = model.transform(X)
    prior = multivariate_normal(model.anchors_.mean(axis=0), np.cov(model.anchors_.T, bias=True))
    noise = norm(model.inverse_transform(codes), np.sqrt(model.noise_variance_) * model.scale_)
    expected = prior.logpdf(codes) + np.nansum(noise.logpdf(X), axis=1) * share
    np.testing.assert_allclose(model.score_samples(X), expected, rtol=1e-5)


def test_other_digits_score_as_outliers(digits):
    X, y = digits
    model = UpPropagation(6, random_state=0).fit(X[:1200][y[:1200] == 6])
    assert roc_auc_score(y[1200:] == 6, model.score_samples(X[1200:])) > 0.98


def test_samples_have_the_moments_of_the_data(rng):
    X = 7 + rng.normal(size=(2000, 2)) @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(2000, 8))
    samples = UpPropagation(2, standardize=False).fit(X).sample(20_000, noise=True, random_state=0)
    np.testing.assert_allclose(samples.mean(axis=0), X.mean(axis=0), atol=0.05)
    np.testing.assert_allclose(np.cov(samples.T), np.cov(X.T), atol=0.12, rtol=0.05)


def test_copies_help_on_few_images(digits):
    X, y = digits
    train, test = X[y == 3][:15], X[y == 3][15:]
    plain, helped = (
        UpPropagation(10, hidden_layer_sizes=40, augment=augment, random_state=0).fit(train)
        for augment in (None, RandomAffine((8, 8), 20))
    )
    assert helped.embedding_.shape == (15, 10)
    assert helped.reconstruction_error(test).mean() < plain.reconstruction_error(test).mean()


def test_half_of_the_usps_pixels(usps):
    holed = with_gaps(usps[2], 0.5)
    filled = UpPropagation(40, random_state=0).fit(usps[0]).impute(holed)
    assert error_in_gaps(filled, holed, usps[2]) <= 0.022


def test_online_training_on_gaps_is_the_same_when_resumed_or_watched(rng):
    X = with_gaps(rng.normal(size=(40, 6)), 0.2)
    options = {"n_components": 2, "solver": "online", "random_state": 0}
    whole = UpPropagation(max_iter=4, **options).fit(X)
    resumed = UpPropagation(max_iter=2, warm_start=True, **options).fit(X).fit(X)
    watched = UpPropagation(max_iter=4, callback=lambda *_: False, **options).fit(X)
    assert whole.loss_curve_ == resumed.loss_curve_ == watched.loss_curve_

import copy
import warnings

import numpy as np
import pytest
from sklearn import datasets, neural_network
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastnn import MLPClassifier, MLPRegressor


def score(model, X, y):
    return cross_val_score(model, X, y, cv=KFold(5, shuffle=True, random_state=0)).mean()


def ridge():
    return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 20)))


@pytest.mark.parametrize("hidden", ["auto", 100])
def test_diabetes_stays_close_to_ridge_regression(hidden):
    table = datasets.load_diabetes(return_X_y=True, scaled=False)
    assert score(MLPRegressor(hidden, random_state=0), *table) > score(ridge(), *table) - 0.04


@pytest.mark.parametrize(("n_rows", "n_features"), [(40, 5), (80, 20), (150, 60), (1500, 150)])
def test_noisy_tables_stay_close_to_ridge_regression(rng, n_rows, n_features):
    X = rng.normal(size=(n_rows + 2000, n_features))
    y = X[:, :5].sum(axis=1) + 2 * rng.normal(size=len(X))
    ours, theirs = (
        model.fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])
        for model in (MLPRegressor(random_state=0), ridge())
    )
    assert ours > theirs - 0.06


def test_clean_spirals_get_a_weak_penalty_and_noisy_classes_a_strong_one(rng):
    turns = np.linspace(0.5, 4 * np.pi, 400)[:, None]
    arm = turns * np.hstack([np.cos(turns), np.sin(turns)])
    X, y = np.vstack([arm, -arm]), np.repeat([0, 1], 400)
    clean = MLPClassifier(random_state=0).fit(X[::2], y[::2])
    assert clean.score(X[1::2], y[1::2]) > 0.95

    X = rng.normal(size=(3400, 15))
    y = X[:, 0] + X[:, 1] + 1.5 * rng.normal(size=len(X)) > 0
    noisy, peer = MLPClassifier(random_state=0), neural_network.MLPClassifier(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (m.fit(X[:400], y[:400]).score(X[400:], y[400:]) for m in (noisy, peer))
    assert ours > theirs
    assert noisy.alpha_ == pytest.approx(100 * clean.alpha_)


def test_a_wide_table_is_not_trained_past_its_fit(rng):
    y = np.arange(540) % 4
    X = rng.normal(size=(4, 1000))[y] + 2 * rng.normal(size=(540, 1000))
    model = MLPClassifier(random_state=0).fit(X[:40], y[:40])
    assert model.stop_reason_ == "converged"
    assert model.n_iter_ < 30
    assert model.score(X[40:], y[40:]) > 0.97


def test_a_faint_signal_in_wide_spectra_is_found_quickly(rng, dtype):
    amounts = rng.random((400, 6))
    peaks = np.exp(-(((np.linspace(0, 1, 500) - np.linspace(0, 1, 6)[:, None]) / 0.15) ** 2))
    X, y = (amounts @ peaks + 3 * rng.normal(size=(400, 1))).astype(dtype), amounts[:, 2]
    model = MLPRegressor(random_state=0).fit(X[:100], y[:100])
    steps_per_epoch = 7  # once it has left the principal axes
    assert 0 < model.state_["memory"]["n_steps"] < 40 * steps_per_epoch
    plain = MLPRegressor(init="uniform", random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > plain.score(X[100:], y[100:])

    parts = MLPRegressor(max_iter=2, warm_start=True, random_state=0).fit(X[:100], y[:100])
    parts.set_params(max_iter=1000).fit(X[:100], y[:100])
    np.testing.assert_array_equal(parts.coefs_[0], model.coefs_[0])
    assert parts.fit(X[100:200], -y[100:200]).score(X[100:200], -y[100:200]) > 0.5


@pytest.fixture
def wide_table(rng):
    causes = rng.normal(size=(400, 4))
    X = causes @ rng.normal(size=(4, 400)) + 0.5 * rng.normal(size=(400, 400))
    y = np.column_stack([causes[:, 0] + 0.1 * rng.normal(size=400), causes[:, 1] ** 2])
    return (X[:80], y[:80]), (X[80:], y[80:])


@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_a_wide_table_is_fitted_well_with_a_weak_penalty(wide_table, alpha):
    train, test = wide_table
    model, plain = (MLPRegressor(alpha=alpha, init=i, random_state=0) for i in ("auto", "uniform"))
    assert model.fit(*train).score(*test) > plain.fit(*train).score(*test) - 0.02


def test_every_epoch_on_a_wide_table_obeys_the_settings(wide_table):
    train, _ = wide_table
    seen = []
    model = MLPRegressor(random_state=0, callback=lambda m, _: seen.append(m.score(*train)))
    curve = model.fit(*train).loss_curve_
    assert len(seen) == model.n_iter_
    assert seen[0] < 0.5 < 0.95 < seen[-1]
    assert MLPRegressor(random_state=0).fit(*train).loss_curve_ == curve
    assert MLPRegressor(random_state=0, max_iter=0).fit(*train).score(*train) < 0.1
    assert MLPRegressor(random_state=0, max_iter=3).fit(*train).score(*train) == seen[2]

    target = 10 * curve[-1]
    stopped = MLPRegressor(random_state=0, target_loss=target).fit(*train)
    assert stopped.loss_curve_[-1] <= target < min(stopped.loss_curve_[:-1])
    assert stopped.loss_curve_ == curve[: stopped.n_iter_]

    parts = MLPRegressor(random_state=0, max_iter=0, warm_start=True).fit(*train)
    for max_iter in 1, 30, 1000:
        parts.set_params(max_iter=max_iter).fit(*train)
    assert parts.loss_curve_ == curve


@pytest.mark.parametrize("change", [1e-12, 0.3])
def test_a_wide_table_resumes_from_its_weights_when_the_axes_have_moved(wide_table, change):
    (X, y), _ = wide_table
    model = MLPRegressor(random_state=0, max_iter=10, warm_start=True).fit(X, y)
    unmoved = copy.deepcopy(model).fit(X, y)
    X = X.copy()
    X[1] += change * X[3, ::-1]
    curve = model.fit(X, y).loss_curve_
    assert curve[10] == pytest.approx(unmoved.loss_curve_[10], rel=0.1)
    assert max(curve[10:]) < 1.5 * curve[9]


def test_further_training_does_not_spoil_the_fit_to_a_wide_table(wide_table):
    train, test = wide_table
    model = MLPRegressor(random_state=0).fit(*train)
    before = model.score(*test)
    assert min(model.partial_fit(*train).score(*test) for _ in range(3)) > before - 0.01


@pytest.mark.parametrize("X", [np.ones((1, 500)), np.ones((20, 500)), np.eye(20, 500)])
def test_wide_tables_of_any_rank(X):
    y, weights = 7.0 + X[:, 0], np.arange(len(X)) % 3 != 1
    model = MLPRegressor(random_state=0).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X[weights]), y[weights], atol=0.1)


def test_a_clean_curve_is_fitted_closely():
    X = np.linspace(0, 1000, 60)[:, None]
    y = np.sin(X[:, 0] / 70)
    assert MLPRegressor(random_state=0).fit(X[::2], y[::2]).score(X[1:-1:2], y[1:-1:2]) > 0.999


@pytest.mark.parametrize("model", [MLPClassifier(), MLPClassifier(4), MLPRegressor()])
def test_exclusive_or(model):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_of_the_sample_weights_does_not_set_the_penalty(curve, scale):
    model = MLPRegressor(max_iter=5, random_state=0)
    weighted = model.fit(*curve, np.full(120, scale)).predict(curve[0])
    np.testing.assert_allclose(weighted, model.fit(*curve).predict(curve[0]))


@pytest.mark.parametrize(
    ("model", "n_rows", "solver", "validates"),
    [
        (MLPRegressor(), 100, "bayes", False),
        (MLPRegressor(alpha=1), 100, "lm", False),
        (MLPRegressor(), 6000, "adam", True),
        (MLPRegressor(tol=0), 6000, "adam", False),
        (MLPRegressor(batch_size=1), 100, "adam", False),
        (MLPRegressor(5, learning_rate=0.1), 100, "adam", False),
        (MLPRegressor(momentum=0.9), 100, "sgd", False),
        (MLPClassifier(5), 100, "lbfgs", False),
        (MLPClassifier(), 6000, "adam", False),
    ],
)
def test_auto_chooses_by_size(rng, model, n_rows, solver, validates):
    model.set_params(max_iter=1).fit(rng.normal(size=(n_rows, 4)), np.arange(n_rows) % 2)
    assert (model.solver_, bool(model.validation_loss_curve_)) == (solver, validates)

"""Worked examples from *Neural Network Design*, and other implementations' results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge

from fastnn import Adaline, MLPClassifier, MLPRegressor
from fastnn.feedforward.multilayer.surface import Surface
from fastnn.reproduce.backprop import TWO_WEIGHTS, nominal_network


def flat(model):
    layers = zip(model.coefs_, model.intercepts_, strict=True)
    return np.concatenate([part.ravel() for layer in layers for part in layer])


def one_step(**settings):
    start = [[[-0.27, -0.41]], [[0.09], [-0.17]]], [[-0.48, -0.13], [0.48]]
    model = MLPRegressor(2, activation="logistic", init=start, standardize=False, **settings)
    return model.partial_fit([[1]], [1 + np.sin(np.pi / 4)])


@pytest.mark.parametrize("batch_size", [1, None])
def test_one_step_of_backpropagation(kernel_set, batch_size):
    model = one_step(solver="sgd", learning_rate=0.1, batch_size=batch_size)
    expected = [-0.265055, -0.419972, -0.475055, -0.139972, 0.170900, -0.077156, 0.732165]
    assert_allclose(flat(model), expected, atol=1e-6)
    assert model.loss_curve_ == pytest.approx([1.260825**2])


def test_one_step_of_levenberg_marquardt(kernel_set):
    model = one_step(solver="lm")
    expected = [-0.250257, -0.449813, -0.460257, -0.169813, 0.412983, 0.200669, 1.486739]
    assert_allclose(flat(model), expected, atol=1e-6)
    assert np.sqrt(model.loss_curve_) == pytest.approx([0.014089], abs=1e-6)


def test_momentum_is_a_low_pass_filter(kernel_set):
    zero = [[[0]]], [[0]]
    model = MLPRegressor((), solver="sgd", learning_rate=0.5, momentum=0.9, init=zero)
    biases = [0]
    for k in 1, 2, 3:  # without momentum, the move would be the error
        model.set_params(standardize=False)
        model.partial_fit([[0]], [biases[-1] + 1 + np.sin(2 * np.pi * k / 16)])
        biases.append(model.intercepts_[0][0])
    assert_allclose(np.diff(biases), [0.138268, 0.295152, 0.458025], atol=1e-6)


def test_one_linear_layer_is_lms(rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    common = {
        "learning_rate": 0.02,
        "shuffle": False,
        "standardize": False,
        "max_iter": 2,
        "tol": 0,
    }
    network = MLPRegressor(
        (), solver="sgd", batch_size=1, init=([np.zeros((3, 1))], [[0]]), **common
    )
    assert_allclose(network.fit(X, y).predict(X), Adaline("lms", **common).fit(X, y).predict(X))


def test_the_error_surface(kernel_set):
    model, p, targets = nominal_network()
    assert_allclose(targets[[0, 20, 40]], [0.268941, 0.5, 0.731059], atol=1e-6)
    losses = Surface(model, p, targets, TWO_WEIGHTS).losses([(10, 1), (0, 0), (5, 5), (-4, -4)])
    assert_allclose(41 * losses, [0, 0.781182, 0.714605, 1.433574], atol=1e-6)


def test_bayesian_regularisation_of_a_linear_network_is_bayesian_ridge(rng):
    X = rng.normal(size=(40, 15))
    y = X[:, :3].sum(axis=1) + 2 * rng.normal(size=40)
    model = MLPRegressor((), solver="bayes", standardize=False, tol=0, max_iter=100).fit(X, y)
    flat_priors = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    ridge = BayesianRidge(fit_intercept=False, tol=1e-12, **flat_priors)
    ridge.fit(np.column_stack([X, np.ones(40)]), y)
    assert_allclose(flat(model), ridge.coef_, atol=1e-5)
    assert model.alpha_ == pytest.approx(ridge.lambda_ / ridge.alpha_, rel=1e-3)
    effective = 16 - ridge.lambda_ * np.trace(ridge.sigma_)
    assert model.n_effective_weights_ == pytest.approx(effective, rel=1e-3)


def test_the_effective_weights_do_not_grow_with_the_network(rng):
    """Foresee and Hagan's finding, on a noisy triangular wave."""
    X = np.linspace(0, 1, 100)[:, None]
    y = np.abs((4 * X[:, 0] - 1) % 4 - 2) - 1 + 0.1 * rng.normal(size=100)
    counts = [
        MLPRegressor(units, solver="bayes", tol=0, random_state=0).fit(X, y).n_effective_weights_
        for units in (6, 14, 40)
    ]
    assert 7 < min(counts) <= max(counts) < 16


def linear_settings(solver):
    rates = {"sgd": 0.2, "adam": 0.03}
    return {
        "solver": solver,
        "learning_rate": rates.get(solver, "auto"),
        "batch_size": None,
        "alpha": 7,
        "max_error_increase": 0,  # or "vlbp" hovers within 4% of the minimum
        "standardize": False,
        "tol": 0,
        "max_iter": 600,
        "random_state": 0,
    }


def test_weights_and_penalty_give_ridge_regression(solver, rng):
    X, y, weights = rng.normal(size=(60, 4)), rng.normal(size=(60, 2)), rng.uniform(0, 3, 60)
    model = MLPRegressor((), **linear_settings(solver)).fit(X, y, weights)
    ridge = Ridge(model.alpha_, fit_intercept=solver != "bayes")
    ones = np.column_stack([X, np.ones(60)])
    assert_allclose(model.predict(X), ridge.fit(ones, y, weights).predict(ones), atol=2e-3)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 3}])
def test_class_weights_and_penalty_give_logistic_regression(solver, rng, class_weight):
    X, weights = rng.normal(size=(90, 4)), rng.uniform(0, 3, 90)
    y = np.array(list("abc"))[(X[:, :3] + [1, 0, 0] + rng.normal(size=(90, 3))).argmax(axis=1)]
    model = MLPClassifier((), class_weight=class_weight, **linear_settings(solver))
    model.fit(X, y, weights)
    if class_weight == "balanced":  # before 1.7, scikit-learn balances without the rows' weights
        class_weight = {label: weights.sum() / (3 * weights[y == label].sum()) for label in "abc"}
    peer = LogisticRegression(
        C=1 / (2 * model.alpha_),
        class_weight=class_weight,
        fit_intercept=solver != "bayes",
        tol=1e-9,
    )
    ones = np.column_stack([X, np.ones(90)])
    expected = peer.fit(ones, y, weights).predict_proba(ones)
    assert_allclose(model.predict_proba(X), expected, atol=2e-3)


def starting_layer(n_in, units, init, activation="tanh"):
    model = MLPRegressor(units, activation=activation, init=init, standardize=False, max_iter=0)
    model.set_params(solver="sgd", random_state=0).fit(np.zeros((1, n_in)), [0])
    return model.coefs_[0], model.intercepts_[0]


def test_uniform_weights_fill_the_range_that_the_fan_in_allows():
    coef, _ = starting_layer(25, 200, "uniform")
    assert_allclose([coef.min(), coef.mean(), coef.max()], [-0.2, 0, 0.2], atol=0.005)


def test_nguyen_widrow_gives_each_unit_its_slice_of_the_inputs():
    coef, _ = starting_layer(3, 27, "nguyen_widrow")
    assert_allclose(np.linalg.norm(coef, axis=0), 0.7 * 3)
    coef, intercept = starting_layer(1, 10, "nguyen_widrow", "logistic")
    assert_allclose(np.abs(coef), 2 * 0.7 * 10)
    assert (np.histogram(-intercept / coef[0], 10, (-1, 1))[0] == 1).all()


def test_nguyen_widrow_learns_faster_as_its_authors_found():
    X = np.linspace(-1, 1, 50)[:, None]
    settings = {"solver": "sgd", "batch_size": 1, "standardize": False, "max_iter": 100, "tol": 0}
    uniform, spread = (
        MLPRegressor(10, init=init, random_state=0, **settings).fit(X, np.sin(6 * X[:, 0]))
        for init in ("uniform", "nguyen_widrow")
    )
    assert spread.loss_curve_[-1] < uniform.loss_curve_[-1] / 10

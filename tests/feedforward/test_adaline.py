import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import Adaline, AdalineClassifier, DivergenceError

FRUIT, FRUIT_TARGETS = np.array([[-1, 1, -1], [1, 1, -1]]), [-1, 1]
TEXTBOOK = {"fit_intercept": False, "standardize": False, "shuffle": False}


@parametrize_with_checks(
    [Adaline(), Adaline("exact"), AdalineClassifier(), AdalineClassifier("exact")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_bananas_and_apples_step_by_step(kernel_set):
    model = Adaline(learning_rate=0.2, **TEXTBOOK)
    steps = [(0, [0.4, -0.4, 0.4]), (1, [0.96, 0.16, -0.16]), (0, [1.104, 0.016, -0.016])]
    for row, weights in steps:
        model.partial_fit(FRUIT[[row]], [FRUIT_TARGETS[row]])
        assert_allclose(model.coef_, [weights])
    assert_allclose(model.loss_curve_, np.square([1, 1.4, 0.36]))


@pytest.mark.parametrize("solver", ["lms", "exact"])
def test_bananas_and_apples_in_the_limit(kernel_set, solver):
    model = AdalineClassifier(solver, learning_rate=0.2, max_iter=20, **TEXTBOOK)
    model.fit(FRUIT, ["a banana", "an apple"])
    assert_allclose(model.coef_, [[1, 0, 0]], atol=1e-12)
    assert model.max_stable_rate_ == pytest.approx(0.5)
    assert model.safe_rate_ == pytest.approx(1 / 3)


@pytest.mark.parametrize(("rate", "tol"), [(0.4, 0), (0.4, 1e-4), (0.335, 1e-4), (1e200, 1e-4)])
def test_divergence_names_a_safe_rate_and_leaves_no_model(rate, tol):
    model = Adaline(learning_rate=rate, tol=tol, **TEXTBOOK)
    with pytest.raises(DivergenceError, match=r"below 0\.333"):
        model.fit(FRUIT, FRUIT_TARGETS)
    assert not hasattr(model, "coef_")


def test_lms_is_scikit_learns_descent_at_twice_the_rate(rng):
    X, y, weights = rng.normal(size=(60, 5)), rng.normal(size=60), rng.random(60)
    common = {"max_iter": 3, "shuffle": False}
    peer = SGDRegressor(penalty=None, learning_rate="constant", eta0=0.02, tol=None, **common)
    model = Adaline(learning_rate=0.01, standardize=False, **common).fit(X, y, weights)
    assert_allclose(model.predict(X), peer.fit(X, y, sample_weight=weights).predict(X))


@pytest.mark.parametrize("shape", [(300, 1), (300, 40), (20, 100)])
def test_the_stability_bound_is_that_of_the_largest_eigenvalue(rng, dtype, shape):
    X = rng.normal(size=shape).astype(dtype)
    Z = np.column_stack([X, np.ones(len(X))])
    model = Adaline(standardize=False, max_iter=0).fit(X, X[:, 0])
    assert 1 / model.max_stable_rate_ == pytest.approx(np.linalg.norm(Z, 2) ** 2 / len(Z), rel=2e-3)


def test_defaults_come_close_to_least_squares_on_unscaled_data(dtype):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X, y = (X * np.geomspace(1e-6, 1e6, 10)).astype(dtype), y + 1e4
    best = Adaline("exact").fit(X, y).score(X, y)
    assert best == pytest.approx(0.517748, abs=1e-5)
    assert Adaline(random_state=0).fit(X, y).score(X, y) > best - 0.005


def test_defaults_do_not_mistake_slow_progress_for_noise():
    x = np.linspace(0, 5, 200)
    powers = np.column_stack([x, x**2, x**3])
    assert Adaline(random_state=0).fit(powers, np.sin(x)).score(powers, np.sin(x)) > 0.99


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_the_default_classifier_on_unscaled_data(load):
    X, y = load(return_X_y=True)
    assert AdalineClassifier(random_state=0).fit(X, y).score(X, y) > 0.95


def test_the_exact_solution_with_weights_and_several_targets(rng):
    X, Y, weights = rng.normal(3, 2, (80, 6)), rng.normal(5, 1, (80, 3)), rng.random(80)
    model, peer = Adaline("exact").fit(X, Y, weights), LinearRegression().fit(X, Y, weights)
    assert_allclose(model.coef_, peer.coef_)
    assert_allclose(model.intercept_, peer.intercept_)
    errors = np.square(peer.predict(X) - Y).mean(axis=1)
    assert_allclose(model.loss_curve_, [np.average(errors, weights=weights)])


@pytest.mark.parametrize(
    ("column", "targets", "weights"), [(1e-22, 1, 1), (1, 1e-36, 1), (1, 1e-30, 1e-12)]
)
def test_wide_float32_rows_are_solved_at_any_scale(rng, column, targets, weights):
    X, y = rng.normal(size=(300, 110)), rng.normal(size=300)
    units, model = np.append(column, np.ones(109)), Adaline("exact", standardize=False)
    model.fit(np.float32(X * units), np.float32(y * targets), np.full(300, weights))
    expected = LinearRegression().fit(X, y).coef_ * targets
    assert_allclose(model.coef_[0] * units, expected, atol=1e-4 * targets, rtol=0)


def test_rounded_sums_do_not_hide_dependent_columns(rng):
    X, y = rng.normal(size=(2100, 101)).astype(np.float32), rng.normal(3, size=2100)
    for level in np.arange(1, 12) / 10:
        X[:, 0] = level
        model = Adaline("exact", standardize=False).fit(X, y)
        assert_allclose(model.coef_[0, 0], level * model.intercept_[0], rtol=1e-3)


def test_the_exact_solution_has_the_least_norm(rng):
    X, y = rng.normal(size=(5, 12)), rng.normal(size=5)
    model = Adaline("exact", standardize=False).fit(X, y)
    expected = np.linalg.pinv(np.column_stack([X, np.ones(5)])) @ y
    assert_allclose([*model.coef_[0], *model.intercept_], expected)


def test_the_automatic_rate_survives_a_stream_that_grows_louder(rng):
    model = Adaline(random_state=0)
    for level in np.geomspace(1, 1e6, 60):
        X = level * rng.normal(size=(50, 3))
        model.partial_fit(X, X @ [1, 2, 3])
    assert_allclose(model.coef_, [[1, 2, 3]], rtol=1e-3)


def test_a_stream_of_single_rows_is_learned(rng):
    X = rng.normal(size=(400, 3))
    model = Adaline()
    for x in X:
        model.partial_fit([x], [x @ [1, 2, 3] + 4])
    assert model.score(X, X @ [1, 2, 3] + 4) > 0.999


def test_resumed_training_equals_unbroken_training(dtype):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    X = X.astype(dtype)
    whole = Adaline(max_iter=120, tol=0, random_state=0).fit(X, y)
    parts = Adaline(max_iter=40, tol=0, random_state=0, warm_start=True)
    parts.fit(X, y).fit(X, y).fit(X, y)
    assert_array_equal(parts.coef_, whole.coef_)
    assert parts.loss_curve_ == whole.loss_curve_


def test_training_starts_from_given_or_overwritten_weights(rng):
    X = rng.normal(5, 3, (30, 2))
    y = X @ [1, 2] + 3
    untrained = Adaline(init=([[1, 2]], [3]), max_iter=0).fit(X, y)
    assert_allclose(untrained.predict(X), y)
    model = Adaline(max_iter=1).fit(X, -y)
    model.coef_, model.intercept_ = np.array([[1.0, 2.0]]), np.array([3.0])
    assert model.partial_fit(X, y).loss_curve_[-1] < 1e-20


@pytest.mark.parametrize("n_rows", [40, 2000])
def test_one_hot_columns_need_no_decomposition_of_the_whole_table(rng, monkeypatch, n_rows):
    X = np.hstack([np.eye(4)[np.arange(n_rows) % 4], rng.normal(size=(n_rows, 3))])
    y = rng.normal(size=n_rows)
    expected = np.linalg.pinv(np.c_[X, np.ones(n_rows)], 1e-10) @ y
    monkeypatch.delattr(np.linalg, "lstsq")
    model = Adaline("exact", standardize=False).fit(X, y)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, atol=1e-12)

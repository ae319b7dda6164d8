import copy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from fastnn import DivergenceError, MLPClassifier, MLPRegressor
from fastnn._core.examples import Examples
from fastnn.augment import RandomAffine
from fastnn.feedforward.multilayer import run
from fastnn.feedforward.multilayer.splits import split


def jitter(X, rng):
    return X * rng.normal(1, 1e-4, X.shape)


def test_every_solver_fits_a_deep_network_to_unscaled_data(solver, dtype, curve):
    X, y = (part.astype(dtype) for part in curve)
    rate = 0.1 if solver == "sgd" else "auto"
    model = MLPRegressor((6, 4), solver=solver, learning_rate=rate, random_state=0)
    model.set_params(max_iter=60 if solver in ("newton", "lm", "bayes") else 600).fit(X, y)
    assert model.score(X, y) > 0.98
    assert model.predict(X).dtype == model.coefs_[0].dtype == dtype


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_every_solver_separates_rings(solver, loss, rng):
    X = rng.normal(size=(150, 2))
    y = np.digitize(np.hypot(*X.T), [0.8, 1.5])
    rate = {"sgd": 0.3, "adam": 0.02}.get(solver, "auto")
    model = MLPClassifier(8, solver=solver, loss=loss, learning_rate=rate, random_state=0)
    model.set_params(batch_size=None if solver == "adam" else "auto")
    model.set_params(max_iter=50 if solver in ("newton", "lm", "bayes") else 800).fit(X, y)
    assert model.score(X, y) > 0.93
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
def test_several_labels(loss, rng):
    X = rng.normal(size=(100, 3))
    assert MLPClassifier(8, loss=loss, random_state=0).fit(X, X > 0).score(X, X > 0) > 0.95


@pytest.mark.parametrize("output", ["identity", "relu"])
def test_the_loss_is_in_the_units_of_the_targets(curve, output):
    X, y = curve[0], curve[1][:, 1]
    model = MLPRegressor(5, output_activation=output, solver="lm", max_iter=9, alpha=0.1)
    errors = model.set_params(random_state=1).fit(X, y).predict(X) - y
    assert model.loss_curve_[-1] == pytest.approx(np.mean(errors**2))


def test_a_start_is_in_the_units_of_the_data(curve):
    trained = MLPRegressor(4, max_iter=5, random_state=0).fit(*curve)
    untrained = MLPRegressor(4, init=(trained.coefs_, trained.intercepts_), max_iter=0).fit(*curve)
    assert_allclose(untrained.predict(curve[0]), trained.predict(curve[0]))


@pytest.mark.parametrize(
    "extras", [{}, {"input_noise": 0.1, "augment": jitter}, {"early_stopping": True}]
)
def test_resumed_training_equals_unbroken_training(solver, curve, extras):
    momentum = 0.5 if solver == "sgd" else "auto"
    whole = MLPRegressor(4, solver=solver, momentum=momentum, max_iter=9, random_state=0, **extras)
    resumed, streamed = clone(whole).set_params(warm_start=True, max_iter=3), clone(whole)
    whole.fit(*curve)
    for _ in range(3):
        resumed.fit(*curve)
    for _ in range(9):
        streamed.partial_fit(*curve)
    for other in [resumed] if "early_stopping" in extras else [resumed, streamed]:
        assert other.loss_curve_ == whole.loss_curve_
        assert_array_equal(other.predict(curve[0]), whole.predict(curve[0]))


def test_warm_start_learns_new_data_after_converging(curve):
    X, y = curve
    model = MLPRegressor(8, solver="lbfgs", alpha=0.01, tol=0.01, warm_start=True, random_state=0)
    assert model.fit(X, y).stop_reason_ == "converged"
    mirrored = 2 * X.mean(axis=0) - X
    assert model.fit(mirrored, y).score(mirrored, y) > 0.99


def test_warm_start_takes_up_weights_that_the_user_has_set(curve):
    model = MLPRegressor(4, max_iter=3, warm_start=True, random_state=0).fit(*curve)
    before = model.predict(curve[0])
    model.intercepts_[-1] += 7
    assert_allclose(model.set_params(max_iter=0).fit(*curve).predict(curve[0]), before + 7)


@pytest.mark.parametrize("change", [{"output_activation": "tanh"}, {"hidden_layer_sizes": 5}])
def test_warm_start_refuses_another_network(curve, change):
    model = MLPRegressor(4, max_iter=1, warm_start=True).fit(*curve)
    with pytest.raises(ValueError, match=r"cannot resume|must have the shape"):
        model.set_params(**change).fit(*curve)


def test_a_stream_of_single_unscaled_rows(rng):
    X = rng.normal(size=(1500, 3))
    X, y = 1000 * X, 5000 * (X[:, 0] + np.abs(X[:, 1]))
    model = MLPRegressor(random_state=0)
    for row in range(1000):
        model.partial_fit(X[[row]], y[[row]])
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_a_given_start_sets_the_layers(curve):
    start = MLPRegressor((3, 4), max_iter=2).fit(*curve)
    model = MLPRegressor(init=(start.coefs_, start.intercepts_), max_iter=0).fit(*curve)
    assert_allclose(model.predict(curve[0]), start.predict(curve[0]))


def test_a_validation_set_can_be_watched_without_stopping(curve):
    X, y = curve
    model = MLPRegressor(5, solver="lm", max_iter=30, early_stopping=False, random_state=0)
    alone = model.fit(X, y).predict(X)
    assert_array_equal(model.fit(X, y, X_val=X, y_val=y[::-1]).predict(X), alone)
    assert len(model.validation_loss_curve_) == model.n_iter_ == 30


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_outputs_that_overflow_are_refused(digits, n_rows):
    model = MLPClassifier(max_iter=1, random_state=0).fit(np.float32(digits[0] / 1e3), digits[1])
    with pytest.raises(ValueError, match="overflow float32"), np.errstate(all="ignore"):
        model.predict_proba(np.full((n_rows, 64), 3e38, np.float32))


def test_a_stream_of_small_chunks(digits):
    X, y = digits
    model = MLPClassifier(random_state=0).partial_fit(X[:100], y[:100], classes=range(10))
    for first in range(100, 1500, 5):
        model.partial_fit(X[first : first + 5], y[first : first + 5])
    assert model.score(X[1500:], y[1500:]) > 0.85
    with pytest.raises(ValueError, match=r"y holds \[11\]"):
        model.partial_fit(X[:1], [11])


@pytest.mark.parametrize("batch_size", [1, 8, None])
def test_divergence_names_the_remedy_and_loses_nothing(curve, batch_size):
    model = MLPRegressor(4, solver="sgd", batch_size=batch_size, max_iter=50, warm_start=True)
    model.set_params(random_state=0)
    before = copy.deepcopy(model.fit(*curve))
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        model.set_params(learning_rate=100).fit(*curve)
    model.set_params(learning_rate="auto")
    assert model.fit(*curve).loss_curve_ == before.fit(*curve).loss_curve_


@pytest.mark.parametrize("solver", ["lm", "bayes", "newton"])
def test_a_singular_problem_is_solved_and_ends(solver, dtype):
    X = np.tile([[0, 0, 5], [1, 1, 5], [2, 2, 5]], (4, 1)).astype(dtype)
    model = MLPRegressor(9, solver=solver, max_iter=5000, random_state=0)
    if solver != "bayes":  # whose estimates never stand quite still
        model.set_params(tol=0)
    model.fit(X, X[:, 0] ** 2)
    assert model.stop_reason_ == "converged"
    assert_allclose(model.predict(X), X[:, 0] ** 2, atol=1e-2)


@pytest.mark.parametrize("solver", ["lm", "bayes", "newton"])
def test_a_network_too_large_for_a_matrix_is_refused(solver, digits):
    model = MLPClassifier(300, solver=solver)
    with pytest.raises(ValueError, match=r"has 22,510\. Use solver='lbfgs'"):
        model.fit(*digits)
    assert not hasattr(model, "classes_")


def test_levenberg_marquardt_never_holds_the_jacobian():
    script = """
import resource, numpy, fastnn
X, model = numpy.random.rand(300_000, 2), fastnn.MLPRegressor(20, solver="lm", max_iter=1)
for rows in X[:9], X:
    model.fit(rows, rows[:, 0])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert (after - before) * (1 if sys.platform == "darwin" else 1024) < 300_000 * 81 * 8 / 5


@pytest.mark.parametrize("patience", [1, 5])
def test_early_stopping_restores_the_best_weights(rng, patience):
    X, X_val = rng.normal(size=(2, 60, 3))
    y, y_val = (10 * part[:, 0] + 10 * rng.normal(size=60) for part in (X, X_val))
    model = MLPRegressor(15, solver="scg", n_iter_no_change=patience, tol=0, random_state=0)
    curve = model.fit(X, y, X_val=X_val, y_val=y_val).validation_loss_curve_
    assert model.stop_reason_ == "early_stopping"
    assert model.best_iter_ == np.argmin(curve) + 1 == model.n_iter_ - patience
    assert np.mean((model.predict(X_val) - y_val) ** 2) == pytest.approx(min(curve))


def test_a_rare_class_is_on_both_sides_of_the_split(rng):
    labels = rng.permutation(np.repeat([0, 1, 2, 3], [200, 3, 2, 1]))
    training, validation = split(Examples(labels, labels), labels, 0.1, rng)
    assert np.bincount(labels[training]).tolist() == [180, 2, 1, 1]
    assert np.bincount(labels[validation]).tolist() == [20, 1, 1]
    model = MLPClassifier(3, early_stopping=True).fit(labels[:, None], labels)
    assert model.predict_proba([[0]]).shape == (1, 4)


def test_held_out_rows_are_neither_measured_nor_copied(rng):
    X, seen = rng.normal(size=(50, 2)), []
    model = MLPRegressor(2, early_stopping=True, validation_fraction=0.2, max_iter=1)
    model.set_params(augment=lambda X, rng: seen.append(X) or X).fit(X, X[:, 0])
    assert len(seen[0]) == 40
    assert_allclose(model.input_scaling_, [seen[0].mean(axis=0), 1 / seen[0].std(axis=0)])


def test_target_loss_and_callback_stop_training(curve):
    model = MLPRegressor(8, solver="lm", target_loss=1.0, random_state=0).fit(*curve)
    assert model.stop_reason_ == "target_loss"
    assert model.loss_curve_[-1] <= 1 < model.loss_curve_[-2]
    model.set_params(callback=lambda model, epoch: epoch == 2).fit(*curve)
    assert (model.stop_reason_, model.n_iter_) == ("callback", 2)


def test_restarts_escape_a_local_minimum_alike_at_any_thread_count(monkeypatch):
    monkeypatch.setattr(run, "COSTS_FOR_PARALLEL_RESTARTS", (0, np.inf))
    p = np.linspace(-2, 2, 6000)[:, None]
    model = MLPRegressor(3, solver="lm", init="uniform", max_iter=80, random_state=4)
    one, serial, parallel = (
        clone(model).set_params(n_init=n, n_threads=threads).fit(p, np.sin(np.pi * p[:, 0]))
        for n, threads in [(1, 1), (4, 1), (4, 3)]
    )
    assert serial.loss_curve_[-1] < one.loss_curve_[-1] / 10
    assert parallel.loss_curve_ == serial.loss_curve_
    assert_array_equal(parallel.coefs_[0], serial.coefs_[0])


@pytest.mark.parametrize("solver", ["sgd", "lm"])
def test_input_noise_shrinks_a_linear_fit_as_a_penalty_would(solver, rng):
    X = 50 * rng.normal(size=(8000, 1))
    model = MLPRegressor((), solver=solver, input_noise=0.5, max_iter=5, random_state=0)
    assert model.fit(X, X[:, 0]).coefs_[0] == pytest.approx(1 / (1 + 0.5**2), abs=0.02)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_manufactured_digits_teach_a_tolerance_of_shifts(digits, solver):
    X, y = digits
    moved = RandomAffine((8, 8), 1, shift=0.12)(X[300:], 0)
    model = MLPClassifier(solver=solver, standardize="auto", max_iter=40, random_state=0)
    plain, augmented = (
        model.set_params(augment=augment).fit(X[:300], y[:300]).score(moved, y[300:])
        for augment in (None, RandomAffine((8, 8), shift=0.12))
    )
    assert augmented > plain + 0.1


def test_a_few_rows_get_the_same_bits_as_many(build, digits, dtype):
    X, y = digits[0].astype(dtype), digits[1]
    for model in MLPClassifier((70, 9), max_iter=1), MLPRegressor(70, max_iter=1):
        predict = getattr(model.fit(X, y), "predict_proba", model.predict)
        assert_array_equal(np.concatenate([predict(X[:1]), predict(X[1:20])]), predict(X)[:20])
        expected = predict(X)
        model.coefs_ = [coef.tolist() for coef in model.coefs_]
        assert_array_equal(predict(X), expected)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"solver": "trainlm"}, "solver must be"),
        ({"output_activation": "tanh"}, "does not suit"),
        ({"hidden_layer_sizes": (2, 2), "activation": ["tanh"]}, "names 1 layers"),
        ({"hidden_layer_sizes": 2, "init": ([np.ones((2, 2))] * 2, [[0, 0]] * 2)}, r"coefs\[0\]"),
        ({"class_weight": {"typo": 2}}, "class_weight must map"),
        ({"class_weight": {0: -1}}, "class_weight must map"),
        ({"early_stopping": True}, "too few"),
    ],
)
def test_refusals(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        MLPClassifier(**settings).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("width", [7, 700, 2048, 2049])
def test_predictions_on_both_sides_of_the_limits_of_a_small_job(rng, dtype, width):
    X = rng.normal(size=(400, 3)).astype(dtype)
    model = MLPRegressor(width, activation="tanh", solver="adam", max_iter=1, random_state=0)
    model.fit(X, X[:, :2])
    (W, V), (b, c) = model.coefs_, model.intercepts_
    for rows in X[:1], X[:5], X[:61], X:
        np.testing.assert_allclose(model.predict(rows), np.tanh(rows @ W + b) @ V + c, atol=1e-4)

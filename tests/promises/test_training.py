"""The parameters and attributes that all models share mean the same in each."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import has_fit_parameter

import fastnn
from tests.promises.variants import (
    MAIN_VARIANTS,
    answers,
    assert_same,
    every,
    has_epochs,
    leaves,
    questions,
)
from tests.zoo import train

STARTS = {
    "UpPropagation": lambda model: (model.coefs_, model.intercepts_),
    "MLPRegressor": lambda model: (model.coefs_, model.intercepts_),
    "MLPClassifier": lambda model: (model.coefs_, model.intercepts_),
    "Adaline": lambda model: (model.coef_, model.intercept_),
    "AdalineClassifier": lambda model: (model.coef_, model.intercept_),
    "Perceptron": lambda model: (model.coef_, model.intercept_),
    "CompetitiveLayer": lambda model: model.prototypes_,
    "SelfOrganizingMap": lambda model: model.prototypes_.reshape(*model.shape_, -1),
    "LVQClassifier": lambda model: (model.prototypes_, model.prototype_labels_),
}
# These stop when an epoch changes nothing, whatever `tol` is.
SETTLING = ("ART1", "Perceptron")


def runs_all_epochs(variant):
    return has_epochs(variant) and variant.name not in SETTLING


def weighs_rows(variant):
    """The perceptron is left out: its net input grows with the weights, though the sign stays."""
    return variant.name != "Perceptron" and has_fit_parameter(variant.make(), "sample_weight")


def streams(variant):
    return hasattr(variant.make(), "partial_fit") and variant.mode != "restarts"


@every()
def test_a_seed_fixes_the_model_and_a_second_fit_starts_afresh(variant):
    model = train(variant.make(), *variant.data(20, 7, np.float32, seed=1))
    if hasattr(model, "reset"):
        model.reset()
    assert_same(train(model, *variant.data()), variant.fitted())


@every(lambda variant: variant.name != "LMSFilter", MAIN_VARIANTS)
def test_an_unfitted_model_says_so(variant):
    for question in questions(variant.make()).values():
        with pytest.raises(NotFittedError):
            question(*variant.data())


@every()
def test_questions_change_nothing_and_a_pickled_model_gives_the_same_answers(variant):
    model, data = variant.fitted(), variant.data(seed=1)
    twin = pickle.loads(pickle.dumps(model))
    assert_same(answers(twin, *data), answers(model, *data))
    assert_same(model, variant.fitted())


@every()
def test_the_precision_is_that_of_the_input(variant, dtype):
    data = variant.data(dtype=dtype)
    model = train(variant.make(), *data)
    methods = ("transform", "inverse_transform", "impute", "predict_proba", "process", "predict")
    weights = ("coefs_", "coef_", "prototypes_", "weights_", "taps_")
    found = {
        path: leaf.dtype
        for path, leaf in (leaves(model) | leaves(answers(model, *data))).items()
        if set(path) & {*methods, *weights} and leaf.dtype.kind == "f"
    }
    assert found == dict.fromkeys(found, dtype)


@every(runs_all_epochs)
def test_without_tolerance_all_epochs_are_run_and_recorded(variant):
    model = variant.fitted(tol=0, max_iter=7)
    assert (model.n_iter_, model.stop_reason_, len(model.loss_curve_)) == (7, "max_iter", 7)
    assert np.isfinite(model.loss_curve_).all()


@every(lambda variant: has_epochs(variant) and variant.mode != "restarts")
def test_a_callback_sees_a_working_model_and_can_stop_it(variant):
    seen, data = [], variant.data()

    def callback(model, epoch):
        seen.append((epoch, model.n_iter_, answers(model, *data)))
        return epoch == last

    last = 1 if variant.name in SETTLING else 2
    model = variant.fitted(callback=callback)
    assert [entry[:2] for entry in seen] == [(1, 1), (2, 2)][:last]
    assert (model.n_iter_, model.stop_reason_) == (last, "callback")
    assert_same(answers(model, *data), seen[-1][2])


@every(has_epochs)
def test_watching_changes_nothing_and_only_verbose_prints(variant, capsys):
    unwatched = variant.fitted()
    assert capsys.readouterr() == ("", "")
    assert_same(variant.fitted(verbose=True, callback=lambda *_: None), unwatched)
    assert variant.name in capsys.readouterr().err


@every(lambda variant: variant.name in STARTS and variant.mode != "exact")
def test_no_epochs_from_a_given_start_is_that_start(variant):
    read = STARTS[variant.name]
    start = copy.deepcopy(read(variant.fitted()))
    untrained = variant.fitted(init=start, max_iter=0)
    assert (untrained.n_iter_, untrained.loss_curve_) == (0, [])
    for path, leaf in leaves(read(untrained)).items():
        np.testing.assert_allclose(leaf, leaves(start)[path], atol=1e-12)
    trained = variant.make().set_params(init=start)
    train(trained, *variant.data())
    assert_same(trained.init, read(variant.fitted()))


@every(lambda variant: has_epochs(variant) and variant.mode != "restarts")
def test_a_warm_start_equals_unbroken_training(variant, dtype):
    data, settings = variant.data(dtype=dtype), {"tol": 0, "schedule_epochs": 5}
    unbroken = train(variant.make(max_iter=5, **settings), *data)
    model = train(variant.make(max_iter=2, warm_start=True, **settings), *data)
    if model.stop_reason_ == "max_iter":
        train(model.set_params(max_iter=3), *data)
    assert_same(model, unbroken)


@every(streams)
def test_a_stream_keeps_its_first_scaling_and_all_its_state_in_the_model(variant, tmp_path):
    first, second = variant.data(), variant.data(seed=1)
    model = train(variant.make(), *first, "partial_fit")
    before = copy.deepcopy(model)
    fastnn.save(model, tmp_path / "model.npz")
    train(model, *second, "partial_fit")
    assert_same(train(fastnn.load(tmp_path / "model.npz"), *second, "partial_fit"), model)
    for name in ("offset_", "mean_", "scale_", "input_scaling_", "target_scaling_"):
        assert_same(getattr(model, name, None), getattr(before, name, None))
    with pytest.raises(AssertionError):
        assert_same(model, train(variant.make(), *second, "partial_fit"))


@every(weighs_rows)
@pytest.mark.parametrize("unit", [2.0**-10, 2.0**10])
def test_by_default_the_unit_of_the_sample_weights_does_not_matter(variant, unit):
    X, y = variant.data()
    found, wanted = (
        leaves(answers(variant.make().fit(X, y, sample_weight=np.full(len(X), w)), X, y))
        for w in (unit, 1)
    )
    for path, leaf in wanted.items():
        np.testing.assert_allclose(found[path], leaf, atol=1e-6, err_msg=str(path))


@every(has_epochs)
def test_a_fit_that_fails_leaves_the_model_as_it_was(variant):
    def fail(model, epoch):
        raise ZeroDivisionError

    model = variant.fitted()
    for warm_start in (False, True):
        with pytest.raises(ZeroDivisionError):
            train(model.set_params(callback=fail, warm_start=warm_start), *variant.data(seed=1))
        assert_same(model, variant.fitted())


@every(lambda variant: is_classifier(variant.make()), MAIN_VARIANTS)
@pytest.mark.parametrize("kind", [str, object])
def test_labels_may_be_words(variant, kind):
    (X, y), words = variant.data(), np.array(["ant", "bee", "cicada"], kind)
    model = variant.make().fit(X, list(words[y]) if kind is str else words[y])
    assert_same(model.predict(X), words[variant.fitted().predict(X)])


@pytest.mark.parametrize(
    "model",
    [
        fastnn.Adaline(learning_rate=1e3),
        fastnn.MLPRegressor(solver="sgd", learning_rate=1e3),
        fastnn.UpPropagation(solver="online", learning_rate=1e3),
        fastnn.LMSFilter(step_size=1e3, normalized=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_divergence_names_the_remedy_and_leaves_no_weights(model, rng):
    X = rng.standard_normal((200, 4))
    with pytest.raises(fastnn.DivergenceError, match=r"learning_rate|step_size"):
        train(model, X, X[::-1])
    assert not leaves(model)

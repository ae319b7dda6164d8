import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_wine
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import Perceptron

CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "a weight scales a step, it does not repeat it"
}


@parametrize_with_checks([Perceptron(max_iter=100)], expected_failed_checks=lambda _: CANNOT_APPLY)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_rule_is_scikit_learns(kernel_set, rng):
    X, y = rng.normal(size=(50, 4)), rng.integers(3, size=50)
    coef, intercept = rng.normal(size=(3, 4)), rng.normal(size=3)
    common = {"max_iter": 4, "shuffle": False}
    model = Perceptron(0.5, average=False, standardize=False, init=(coef, intercept), **common)
    model.fit(X, y)
    peer = linear_model.Perceptron(eta0=0.5, tol=None, **common).fit(X, y, coef, intercept)
    assert_allclose(model.coef_, peer.coef_)
    assert_allclose(model.intercept_, peer.intercept_)


def test_a_net_input_of_zero_fires(kernel_set):
    model = Perceptron(standardize=False, shuffle=False, max_iter=1).fit([[1], [-2]], [1, 0])
    assert (model.coef_.item(), model.intercept_.item()) == (2, -1)
    assert model.predict([[0.5]]) == [1]


def test_it_stops_on_separable_data():
    X, y = load_wine(return_X_y=True)
    model = Perceptron(random_state=0).fit(X, y)
    assert (model.stop_reason_, model.score(X, y)) == ("separated", 1)
    assert model.loss_curve_[-1] == 0 < model.loss_curve_[-2]


def test_it_gives_up_on_exclusive_or():
    model = Perceptron(random_state=0).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert not model.separated_.any()


def test_averaging_steadies_overlapping_classes(rng):
    y = np.arange(2000) % 2
    X = rng.normal(size=(2000, 10)) + 0.6 * y[:, None]
    best = (((X - 0.3).sum(axis=1) > 0) == y).mean()
    assert Perceptron(random_state=0).fit(X, y).score(X, y) > best - 0.03
    assert Perceptron(average=False, random_state=0).fit(X, y).score(X, y) < best - 0.03


def test_a_stream_must_name_its_classes_at_the_start():
    model = Perceptron().partial_fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match=r"\['c'\].*classes=\.\.\."):
        model.partial_fit([[2]], ["c"])
    assert len(Perceptron().partial_fit([[0]], ["a"], classes=["a", "b", "c"]).coef_) == 3


def test_a_batch_that_lacks_a_class_is_balanced_among_the_others(rng):
    X, y = rng.normal(size=(4, 3)), ["a", "a", "a", "c"]
    models = [
        Perceptron(class_weight=weights, shuffle=False).partial_fit(X, y, classes=["a", "b", "c"])
        for weights in ("balanced", {"a": 2 / 3, "c": 2})
    ]
    np.testing.assert_allclose(models[0].coef_, models[1].coef_)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.datasets import load_wine, make_blobs
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import LVQClassifier
from fastnn.competitive.lvq_training import RULES

XOR = [(0, 1), (1, 0), (1, 1), (0, 0)]
XOR_START = [(0.25, 0.75), (0.75, 0.75), (1, 0.25), (0.5, 0.25)]
XOR_CLASSES = [1, 1, 2, 2]


def textbook(rule, start, labels=XOR_CLASSES, **options):
    settings = {"learning_rate": 0.5, "max_iter": 1, "shuffle": False, "standardize": False}
    return LVQClassifier(rule, init=(start, labels), **settings | options)


@parametrize_with_checks(
    [LVQClassifier(rule, max_iter=5) for rule in ("glvq", "gmlvq", "olvq1")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "online training depends on the order"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_design_without_training(kernel_set):
    lvq = textbook("lvq1", [(1, 1), (-1, -1), (1, -1), (-1, 1)], max_iter=0).fit(XOR, XOR_CLASSES)
    assert_array_equal(lvq.predict([(0.3, 2), (-2, 0.1), (0, 0)]), [1, 2, 1])
    line, labels = np.arange(6.0)[:, None], [1, 2, 1, 1, 3, 3]
    lvq = textbook("lvq1", line, labels, max_iter=0).fit(line, labels)
    assert_array_equal(lvq.predict(line + 0.2), labels)
    assert_allclose(lvq.winners(line + 0.2), (range(6), [0.2] * 6))
    assert_allclose(lvq.decision_function([[0.2]]), [[-0.2, -0.8, -3.8]])


@pytest.mark.parametrize("count", [1, 7, 60])
def test_decisions_are_the_distances_to_each_class(rng, count):
    start, labels = rng.normal(size=(3 * count, 20)), np.arange(3 * count) % 3
    X, lvq = rng.normal(size=(50, 20)), textbook("lvq1", start, labels, max_iter=0)
    expected = -cdist(X, start).reshape(50, count, 3).min(axis=1)
    assert_allclose(lvq.fit(start, labels).decision_function(X), expected)


def test_lvq1_worked_examples(kernel_set):
    lvq = textbook("lvq1", XOR_START).fit(XOR[:1], [1])
    assert_allclose(lvq.prototypes_, [(0.125, 0.875), *XOR_START[1:]])
    lvq.set_params(max_iter=30).fit(XOR, XOR_CLASSES)
    assert_allclose(sorted(lvq.prototypes_.round(4).tolist()), sorted(XOR), atol=1e-4)
    assert_array_equal(lvq.predict(XOR), XOR_CLASSES)
    start = [(-0.543, 0.840), (-0.969, -0.249), (0.997, 0.094), (0.456, 0.954)]
    assert_allclose(textbook("lvq1", start).fit([(1, -1)], [2]).prototypes_[2], (0.9985, -0.453))


@pytest.mark.parametrize(("rule", "second"), [("lvq1", (0.75, 0.75)), ("lvq2", (0.875, 0.375))])
def test_lvq2_worked_example(kernel_set, rule, second):
    lvq = textbook(rule, XOR_START).fit([(1, 0)], [1])
    assert_allclose(lvq.prototypes_, [XOR_START[0], second, (1, 0.375), XOR_START[3]])


@pytest.mark.parametrize(
    ("rule", "labels", "x", "expected"),
    [
        ("lvq2.1", "AB", 0.45, (-0.045, 0.945)),
        ("lvq3", "AB", 0.45, (-0.045, 0.945)),
        ("lvq2.1", "AB", 0.2, (0, 1)),
        ("lvq2", "AB", 0.2, (-0.02, 0.92)),
        ("lvq2.1", "BB", 0.45, (0, 1)),
        ("lvq3", "BB", 0.45, (0.0045, 0.9945)),
    ],
)
def test_kohonen_variants_worked_examples(kernel_set, rule, labels, x, expected):
    lvq = textbook(rule, [[0], [1]], list(labels), learning_rate=0.1).fit([[x]], ["B"])
    assert_allclose(lvq.prototypes_[:, 0], expected)


def test_olvq1_rates(kernel_set):
    lvq = textbook("olvq1", [[0], [1]], ["A", "B"], learning_rate="auto")
    assert_allclose(lvq.partial_fit([[0.1]], ["A"]).unit_rates_, [0.230769, 0.3], atol=1e-6)
    assert_allclose(lvq.partial_fit([[0.1]] * 2, ["B"] * 2).unit_rates_, [0.3, 0.3])


@pytest.mark.parametrize("rule", ["glvq", "gmlvq"])
def test_steps_follow_the_finite_difference_gradient(kernel_set, rng, rule):
    X, y = rng.normal(size=(60, 4)), np.arange(60) % 3
    rate, steepness, relevance_rate = 0.05, 2, 0.7
    lvq = textbook(rule, X[:12], y[:12], learning_rate=rate, steepness=steepness)
    lvq.set_params(relevance_rate=relevance_rate).fit(X[12:], y[12:])
    x, start = rng.normal(size=4), lvq.prototypes_
    omega, scale = (lvq.omega_, lvq.scale_[0]) if rule == "gmlvq" else (np.eye(4), 1)

    def squares(prototypes, omega):
        d = (((x - prototypes.reshape(12, 4)) @ omega.reshape(4, 4).T / scale) ** 2).sum(axis=1)
        return d[y[:12] == 1].min(), d[y[:12] != 1].min()

    def loss(prototypes, omega):
        right, wrong = squares(prototypes, omega)
        return expit(steepness * (right - wrong) / (right + wrong))

    lvq.partial_fit([x], [1])
    assert_allclose(lvq.loss_curve_[-1], loss(start, omega))
    # Steps are scaled so that the size of the data, and of omega along the gradient, drop out.
    gradient = approx_fprime(start.ravel(), loss, 1e-7, omega).reshape(12, 4)
    stretch = (gradient**2).sum(axis=1) / ((gradient @ omega.T / scale) ** 2 + 1e-99).sum(axis=1)
    step = -rate / steepness * sum(squares(start, omega)) * stretch[:, None] * gradient
    right, wrong = squares(start, omega)
    step[y[:12] != 1] *= min(1, wrong / right)  # the push is held to the pull
    assert_allclose(lvq.prototypes_ - start, step, atol=1e-6)
    assert np.abs(step).max() > 1e-3
    if rule == "gmlvq":
        gradient = approx_fprime(omega.ravel(), lambda flat: loss(start, flat), 1e-7)
        stepped = omega - rate / steepness * relevance_rate / 4 * gradient.reshape(4, 4)
        assert_allclose(lvq.omega_, stepped / np.linalg.norm(stepped), atol=1e-7)
        assert np.abs(lvq.omega_ - omega).max() > 1e-4


@pytest.mark.parametrize("rule", ["glvq", "gmlvq", "lvq1", "olvq1"])
def test_prototypes_stay_among_the_rows_when_most_are_missed(rule):
    X, y = make_blobs(5000, 10, centers=10, center_box=(-0.5, 0.5), random_state=0)
    lvq = LVQClassifier(rule, prototypes_per_class=2, random_state=0).fit(X, y)
    assert np.abs(lvq.prototypes_).max() < 2 * np.abs(X).max()
    assert lvq.score(X, y) > 0.2  # twice a guess


def test_automatic_pushes_weaken_once_a_third_of_the_winners_are_wrong(kernel_set):
    for miss_rate, share in (0.33, 1), (0.5, 0.5), (0.8, 0.125):
        lvq = textbook("lvq1", [[0], [9]], ["A", "B"], max_iter=0, learning_rate="auto")
        lvq.fit([[0]], ["A"]).miss_rate_ = miss_rate
        assert_allclose(lvq.partial_fit([[1]], ["B"]).prototypes_[:, 0], [-0.03 * share, 9])
        assert_allclose(lvq.miss_rate_, miss_rate + (1 - miss_rate) / 32)


def test_a_given_rate_is_the_classical_lvq1_however_many_rows_are_missed(kernel_set, rng):
    X, y, W = rng.normal(size=(200, 3)), rng.integers(4, size=200), rng.normal(size=(4, 3))
    lvq = textbook("lvq1", W.copy(), range(4), learning_rate=0.01).fit(X, y)
    for x, label in zip(X, y, strict=True):
        winner = np.linalg.norm(W - x, axis=1).argmin()
        W[winner] += (0.01 if winner == label else -0.01) * (x - W[winner])
    assert_allclose(lvq.prototypes_, W)


@pytest.mark.parametrize("standardize", [False, True])
def test_gmlvq_finds_the_relevant_direction(rng, standardize):
    X = (1e4 + rng.normal(size=(800, 6))).astype(np.float32)
    y = X[:, 0] > X[:, 1]
    lvq = LVQClassifier("gmlvq", standardize=standardize, random_state=0).fit(X[:600], y[:600])
    assert_allclose(lvq.relevance_matrix_[:2, :2], [[0.5, -0.5], [-0.5, 0.5]], atol=0.1)
    assert_allclose(np.trace(lvq.relevance_matrix_), 1, rtol=1e-5)
    assert lvq.score(X[600:], y[600:]) > 0.96
    metric = lvq.relevance_matrix_ / np.outer(lvq.scale_, lvq.scale_)
    expected = cdist(X, lvq.prototypes_, "mahalanobis", VI=metric).min(axis=1)
    assert_allclose(lvq.winners(X)[1], expected, atol=1e-4)


@pytest.mark.parametrize("rule", RULES)
def test_defaults_handle_very_different_units(rule):
    lvq = LVQClassifier(rule, random_state=0)
    assert cross_val_score(lvq, *load_wine(return_X_y=True), cv=3).mean() > 0.92


@pytest.mark.parametrize("rule", RULES)
def test_defaults_stay_sound_on_many_overlapping_rows(rule):
    X, y = make_blobs([15_000, 5000], centers=[(0, 0), (2, 0)], random_state=0)
    count = 1 if rule == "lvq2" else 3  # LVQ2 draws spare rivals onto one point, at any rate
    lvq = LVQClassifier(rule, prototypes_per_class=count, random_state=0).fit(X, y)
    assert lvq.score(X, y) > 0.84  # the best possible is 0.873
    assert np.abs(lvq.prototypes_).max() < 2 * np.abs(X).max()


def test_usps_accuracy(usps):
    X, y, X_test, y_test = usps
    lvq = LVQClassifier(prototypes_per_class=10, random_state=0).fit(X, y)
    assert lvq.scale_ is None
    assert lvq.score(X_test, y_test) >= 0.935


@pytest.mark.parametrize("init", ["k-means", "sample"])
def test_any_number_of_subclasses(rng, init):
    X, y = rng.normal(size=(60, 2)), ["b"] * 30 + ["a"] * 28 + ["c"] * 2
    lvq = LVQClassifier(prototypes_per_class=[1, 4, 5], init=init).fit(X, y)
    assert "".join(lvq.prototype_labels_) == "abbbbcc"


def test_a_class_may_first_appear_in_a_later_batch():
    X, y = make_blobs(300, centers=3, cluster_std=0.3, random_state=0)
    lvq = LVQClassifier("olvq1", random_state=0).partial_fit(X[y < 2], y[y < 2], classes=[0, 1, 2])
    assert set(lvq.predict(X)) == {0, 1}
    assert lvq.partial_fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match=r"y holds \[3\], which the classes \[0 1 2\] lack"):
        lvq.partial_fit(X, y + 1)


@pytest.mark.parametrize("rule", ["olvq1", "glvq", "gmlvq"])
def test_resumed_training_equals_unbroken_at_any_thread_count(digits, rule):
    options = {"schedule_epochs": 3, "standardize": True, "random_state": 0}
    whole = LVQClassifier(rule, max_iter=3, n_threads=1, **options).fit(*digits)
    resumed = LVQClassifier(rule, max_iter=1, warm_start=True, n_threads=3, **options)
    resumed.fit(*digits).fit(*digits).partial_fit(*digits)
    assert_array_equal(resumed.prototypes_, whole.prototypes_)
    assert resumed.loss_curve_ == whole.loss_curve_


def test_weights_move_the_border():
    X, y = make_blobs(1000, centers=[(0, 0), (1, 0)], random_state=0)
    lvq = LVQClassifier(random_state=0)
    assert lvq.fit(X, y, 1 + 4 * y).predict(X).mean() > lvq.fit(X, y).predict(X).mean() + 0.2


def test_runaway_prototypes_are_an_error():
    lvq = textbook("lvq1", [[0], [10]], [0, 1], max_iter=1000)
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate"):
        lvq.set_params(rule="lvq2.1", window=1).fit([[1], [2], [3]], [0, 0, 0])
    assert not hasattr(lvq, "prototypes_")


def test_a_given_start_needs_every_class():
    with pytest.raises(ValueError, match="no prototype for the class 3"):
        textbook("lvq1", XOR_START).fit(XOR, [1, 2, 3, 3])


def test_a_stream_of_single_rows_fills_the_classes(rng):
    lvq = LVQClassifier(prototypes_per_class=3, random_state=0)
    for row in range(20):
        lvq.partial_fit(rng.normal(size=(1, 2)), [row % 2], classes=[0, 1])
    assert_array_equal(np.bincount(lvq.prototype_labels_), 3)


@pytest.mark.parametrize("rule", ["lvq1", "glvq"])
def test_rows_still_teach_after_the_default_schedule(rng, rule):
    y = np.arange(1000) % 2
    X = 0.5 * rng.normal(size=(1000, 1)) + 2 * y[:, None]
    lvq = LVQClassifier(rule, prototypes_per_class=1, random_state=0).fit(X, y)
    for _ in range(20):  # the border drifts from 1 to 2
        lvq.partial_fit(X + 1, y)
    assert_array_equal(lvq.predict([[1.7], [2.3]]), [0, 1])

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import ART1, HammingNetwork
from fastnn._core.validation import check_samples
from fastnn.competitive import binary


@parametrize_with_checks(
    [HammingNetwork(), ART1()],
    expected_failed_checks=lambda _: {
        "check_classifiers_train": "two bits a row cannot tell three blobs apart"
    },
)
def test_scikit_learn_checks(monkeypatch, estimator, check):
    def binarized(*arguments, scan, **options):
        return (check_samples(*arguments, **options) > 0.5).astype(float)

    monkeypatch.setattr(binary, "check_samples", binarized)
    check(estimator)


def test_hamming_worked_examples(kernel_set):
    fruit = HammingNetwork(0.5).fit([(-1, 1, -1), (1, 1, -1)], ["banana", "apple"])
    assert_array_equal(fruit.predict([(-1, -1, -1), (1, 1, 1)]), ["banana", "apple"])
    assert_allclose(fruit.competition_path((-1, -1, -1)), [(4, 2), (3, 0)])
    assert_allclose(fruit.competition_path((-1, -1, -1), 2), [(4, 2), (3, 0), (3, 0)])
    three = HammingNetwork(0.25).fit([(1, 1, 1), (1, 1, -1), (1, -1, -1)])
    expected = [(6, 4, 2), (4.5, 2, 0), (4, 0.875, 0), (3.78125, 0, 0)]
    assert_allclose(three.competition_path((1, 1, 1)), expected)


def test_hamming_ties(kernel_set):
    tied = HammingNetwork(0.5).fit([(1, 1, -1), (1, -1, 1)])
    assert_allclose(tied.competition_path((1, 1, 1), 2), [(4, 4), (2, 2), (1, 1)])
    assert_allclose(tied.competition_path((1, 1, 1)), [(4, 4)])
    assert tied.predict([(1, 1, 1)]) == 0
    opposite = HammingNetwork().fit([(1, 1), (1, 1)])
    assert_allclose(opposite.competition_path((-1, -1)), [(0, 0)])
    assert opposite.predict([(-1, -1)]) == 0


@pytest.mark.parametrize("width", [7, 200])
def test_recurrence_ends_where_predict_does(rng, width):
    prototypes, X = rng.random((2, 40, width)) < 0.5
    network, distances = HammingNetwork().fit(prototypes), cdist(X, prototypes, "cityblock")
    assert_array_equal(network.winners(2 * X - 1), (distances.argmin(1), distances.min(1)))
    for x, row in zip(X, distances, strict=True):
        path = network.competition_path(x)
        assert_allclose(path[0], network.prototypes_ @ (2 * x - 1) + width)
        assert_array_equal(path[-1] > 0, row == row.min())


def test_refusals():
    with pytest.raises(ValueError, match="below 1 / 2"):
        HammingNetwork(0.5).fit(np.eye(3))
    for model in HammingNetwork(), ART1():
        for X in [(0.5, 1)], [(-1, 0)]:
            with pytest.raises(ValueError, match="must be binary"):
                model.fit(X)
        assert not hasattr(model, "n_features_in_")


def test_art1_by_hand(kernel_set):
    X = [(1, 1, 0, 0), (1, 1, 1, 1), (1, 0, 0, 0), (0, 0, 0, 0)]
    art = ART1(0.5).partial_fit(X)
    assert_array_equal(art.prototypes_, [(1, 0, 0, 0)])
    assert_array_equal(art.labels_, [0, -1, 0, -1])
    art.fit(X)
    assert_array_equal(art.prototypes_, [(1, 0, 0, 0), (1, 1, 1, 1)])
    assert_array_equal(art.labels_, [0, 1, 0, -1])
    assert (art.loss_curve_, art.stop_reason_) == ([0.5, 0.25, 0], "converged")
    assert_array_equal(ART1(0.5, max_units=1).fit_predict(X), [0, -1, 0, -1])
    assert_array_equal(ART1().fit_predict(X[3:]), [-1])


def test_art1_ends_stable_with_every_row_in_resonance(digits):
    X, counts = digits[0][:400] > 8, []
    for vigilance in 0.3, 0.6, 1:
        art = ART1(vigilance, shuffle=True, random_state=0).fit(X)
        own = art.prototypes_[art.labels_]
        assert art.labels_.min() == 0
        assert (own <= X).all()
        assert (own.sum(axis=1) / X.sum(axis=1) >= vigilance).all()
        counts.append(len(art.prototypes_))
    assert counts[0] < counts[1] < counts[2] == len(np.unique(X, axis=0))

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import CompetitiveLayer

INPUTS = [
    (-0.1961, 0.9806), (0.1961, 0.9806), (0.9806, 0.1961),
    (0.9806, -0.1961), (-0.5812, -0.8137), (-0.8137, -0.5812),
]  # fmt: skip
START = [(0.7071, -0.7071), (0.7071, 0.7071), (-1, 0)]
RANDOM_START = "weights equal repeated rows only in batch from a given start"


def textbook(start, **options):
    settings = {"mode": "online", "metric": "dot", "learning_rate": 0.5, "max_iter": 1}
    return CompetitiveLayer(len(start), init=start, shuffle=False, **settings | options)


@parametrize_with_checks(
    [CompetitiveLayer(3, random_state=0), CompetitiveLayer(3, mode="online", max_iter=5)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_START,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_START,
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_kohonen_rule_worked_example(kernel_set):
    untrained = textbook(START, max_iter=0).fit(INPUTS)
    assert_allclose(-untrained.transform(INPUTS)[1], [-0.554720, 0.832045, -0.1961], atol=1e-6)
    assert_allclose(textbook(START).fit(INPUTS[1:2]).prototypes_[1], [0.4516, 0.84385])
    expected = [(0.912225, -0.2258), (0.2258, 0.912225), (-0.80215, -0.494025)]
    assert_allclose(textbook(START).fit(INPUTS).prototypes_, expected)


def test_a_constant_rate_keeps_swinging():
    layer = textbook([[0.0]], learning_rate=0.4, max_iter=50).fit([[0], [3]])
    before = layer.prototypes_
    assert_allclose(before - layer.partial_fit([[0]]).prototypes_, 0.4 * 3 / 1.6)


def test_conscience_worked_example(kernel_set):
    start, X = [(1, 0), (-0.5, 0)], [(1, 0)] * 9
    assert_array_equal(textbook(start, conscience=0.2).fit(X[:8]).prototypes_, start)
    layer = textbook(start, conscience=0.2).fit(X)
    assert_allclose(layer.prototypes_[1], [0.25, 0])
    assert_allclose(layer.biases_, [-1.44, -0.2])
    assert_array_equal(textbook(start, max_iter=20).fit(X).prototypes_, start)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [((0.8, 0.1), [0.8, 0.4, 0.2, 0.1, 0.1, 0.1]), ((0.6, 0), [0.6, 0.4, 0.2, 0, 0, 0])],
)
def test_rate_decays_from_the_first_step_to_the_last_and_holds(schedule, rates):
    layer = textbook([[1.0]], learning_rate=schedule, schedule_epochs=2, max_iter=3)
    assert_allclose(layer.fit([[0], [0]]).prototypes_, np.prod(1 - np.array(rates)))


def test_batch_is_k_means(digits, rng):
    X = digits[0] + rng.normal(0, 0.01, digits[0].shape)
    layer = CompetitiveLayer(10, init=X[:10], max_iter=8, tol=0).fit(X)
    peer = KMeans(10, init=X[:10], max_iter=8, tol=0).fit(X)
    assert_allclose(layer.prototypes_, peer.cluster_centers_, atol=1e-9)
    assert_array_equal(layer.labels_, peer.labels_)


@pytest.mark.parametrize("mode", ["batch", "online"])
def test_defaults_find_separate_clusters(mode):
    X, y = make_blobs(600, 5, centers=8, cluster_std=0.4, random_state=0)
    assert adjusted_rand_score(y, CompetitiveLayer(mode=mode, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("mode", ["batch", "online"])
@pytest.mark.parametrize("init", ["k-means++", "sample"])
def test_no_dead_units(rng, mode, init):
    X = np.vstack([np.zeros((900, 2)), rng.normal(5, 1, (100, 2))])
    layer = CompetitiveLayer(20, mode=mode, init=init, max_iter=10, random_state=0).fit(X)
    assert len(set(layer.labels_)) == 20


def test_a_refused_fit_changes_nothing(digits):
    layer = CompetitiveLayer(random_state=0)
    with pytest.raises(ValueError, match="fewer than n_units"):
        layer.fit(digits[0][:3])
    assert not hasattr(layer, "n_features_in_")
    labels = layer.fit_predict(digits[0])
    with pytest.raises(ValueError, match="fewer than n_units"):
        layer.fit(digits[0][:3, :5])
    assert_array_equal(layer.predict(digits[0]), labels)
    with pytest.raises(ValueError, match="conscience needs mode='online'"):
        CompetitiveLayer(conscience=0.1).fit(digits[0])


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_tiny_far_clusters_get_units_of_their_own(rng, metric, kind):
    X = rng.normal(size=(30_000, 4))
    X[:12] += 1000 * np.eye(4).repeat(3, axis=0)
    for seed in range(3):
        labels = CompetitiveLayer(8, metric=metric, random_state=seed).fit(kind(X)).labels_
        assert np.bincount(labels)[labels[:12]].tolist() == [3] * 12

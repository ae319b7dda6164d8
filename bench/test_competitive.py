"""Maps and LVQ. Every contender starts from the same prototypes, on the same schedule."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from fastnn import CompetitiveLayer, HammingNetwork, LVQClassifier, SelfOrganizingMap, use_kernels


@cache
def mixture(n_rows, width):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 3, (20, width)).astype(np.float32)
    return centres[rng.integers(20, size=n_rows)] + rng.standard_normal((n_rows, width), np.float32)


def some_rows(X, count):
    return X[np.random.default_rng(0).choice(len(X), count, replace=False)]


def map_errors(X, side, prototypes):
    start = np.reshape(np.asarray(prototypes), (side, side, -1))
    som = SelfOrganizingMap(init=start, max_iter=0).fit(X)
    return som.quantization_error(X), som.topographic_error(X)


@pytest.mark.parametrize("contender", ["fastnn", "sparse_som", "minisom"])
def test_online_map(race, usps, contender):
    X, start = usps[0], some_rows(usps[0], 400)
    if contender != "fastnn":
        peer = pytest.importorskip(contender)
    scattered = sparse.csr_matrix(X)

    def fastnn():
        som = SelfOrganizingMap((20, 20), mode="online", init=start, max_iter=10, random_state=0)
        return som.fit(X).prototypes_

    def sparse_som():
        # Its Gaussian has a sigma of 0.3 times the radius, and is cut off at the radius.
        som = peer.Som(20, 20, 256)
        som.codebook = start.reshape(20, 20, 256).astype(float)
        cooling = peer.cooling.EXPONENTIAL
        som.train(scattered, 10 * len(X), 5 / 0.3, 0.5, 0.5 / 0.3, 0.05, 0.3, cooling, cooling)
        return som.codebook

    def minisom():
        # It cannot end at a sigma below 1, so it has its own schedule.
        som = peer.MiniSom(20, 20, 256, 5, sigma_decay_function="inverse_decay_to_one")
        som.get_weights()[:] = start.reshape(20, 20, 256)
        som.train(X, 10 * len(X), random_order=True)
        return som.get_weights()

    prototypes = race("S1 online map 20 x 20, USPS", contender, locals()[contender])
    quantization, topographic = map_errors(X, 20, prototypes)
    assert quantization <= (3.25 if contender == "fastnn" else 3.6)
    assert topographic <= 0.18


BATCH_MAPS = {
    "S2 batch map 20 x 20, USPS": (None, 20, 20, None),
    "S3 batch map 10 x 10, 1,000,000 x 32": ((1_000_000, 32), 10, 10, None),
    "S4 batch map 50 x 50, 50,000 x 64": ((50_000, 64), 50, 10, 1024),
}


@pytest.mark.parametrize("contender", ["fastnn", "fastersom"])
@pytest.mark.parametrize("workload", BATCH_MAPS, ids=lambda name: name[:2])
def test_batch_map(race, request, workload, contender):
    shape, side, n_epochs, batch_size = BATCH_MAPS[workload]
    X = mixture(*shape) if shape else request.getfixturevalue("usps")[0]
    start, first = some_rows(X, side * side), side / 4
    som = SelfOrganizingMap((side, side), radius=(first, 0.5), init=start, max_iter=n_epochs)
    if contender == "fastnn":
        race(workload, contender, lambda: som.fit(X))
        quantization, topographic = map_errors(X, side, som.prototypes_)
        assert quantization < np.sqrt(X.var(axis=0).sum()) * 0.6
        assert topographic < 0.35
        return
    last = first * (0.5 / first) ** (n_epochs / (n_epochs - 1))  # it stops one step short
    peer = pytest.importorskip(contender).SOM(
        side, side, n_epochs, first, last, init=start, device="cpu", batch_size=batch_size
    )
    race(workload, contender, lambda: peer.fit(X))
    ours, theirs = (map_errors(X, side, w) for w in (som.fit(X).prototypes_, peer.weights_))
    assert ours[0] <= 1.001 * theirs[0]
    assert ours[1] <= theirs[1] + 0.005


@pytest.mark.parametrize("contender", ["fastnn", "scikit-learn"])
def test_predict(race, contender):
    X = mixture(1_000_000, 32)
    model = SelfOrganizingMap((10, 10), max_iter=10, init=some_rows(X, 100)).fit(X)
    prototypes = model.prototypes_
    if contender != "fastnn":
        model = KMeans(100, init=prototypes, max_iter=1).fit(prototypes)
    labels = race("S5 predict, 1,000,000 x 32", contender, lambda: model.predict(X))
    distances = cdist(X[:20_000], prototypes)
    chosen = distances[np.arange(20_000), labels[:20_000]]
    np.testing.assert_allclose(chosen, distances.min(axis=1), rtol=1e-4)


def lvq1_loop(X, y, prototypes, labels, order, first_rate):
    for step, row in enumerate(order):
        x, winner, least = X[row], 0, np.float32(1e30)
        for unit in range(len(prototypes)):
            w, square = prototypes[unit], np.float32(0)
            for j in range(len(x)):
                square += (x[j] - w[j]) * (x[j] - w[j])
            if square < least:
                winner, least = unit, square
        rate = first_rate * (1 - step / (len(order) - 1))
        w, pull = prototypes[winner], np.float32(rate if labels[winner] == y[row] else -rate)
        for j in range(len(x)):
            w[j] += pull * (x[j] - w[j])
    return prototypes


@pytest.mark.parametrize("contender", ["fastnn", "numba", "reference"])
def test_lvq1(race, usps, contender):
    X, y, X_test, y_test = usps
    start = np.concatenate([some_rows(X[y == digit], 10) for digit in range(10)])
    labels = np.repeat(np.arange(10), 10)
    lvq = LVQClassifier(
        "lvq1", learning_rate=(0.03, 0), standardize=False, init=(start, labels), max_iter=10,
        random_state=0,
    )  # fmt: skip
    if contender == "numba":
        loop = pytest.importorskip("numba").njit(lvq1_loop, fastmath=True)

    def fastnn():
        return lvq.fit(X, y).prototypes_

    def numba():
        rng = np.random.default_rng(0)
        order = np.concatenate([rng.permutation(len(X)) for _ in range(10)])
        return loop(X, y, start.copy(), labels, order, 0.03)

    def reference():
        with use_kernels("reference"):
            return fastnn()

    prototypes = race("S6 LVQ1, 100 prototypes, USPS", contender, locals()[contender])
    assert np.mean(labels[cdist(X_test, prototypes).argmin(axis=1)] == y_test) > 0.88


@pytest.mark.parametrize("contender", ["fastnn", "scikit-learn"])
def test_batch_layer(race, usps, contender):
    X = usps[0]
    options = {"init": some_rows(X, 100), "max_iter": 20, "tol": 0}
    model = (CompetitiveLayer if contender == "fastnn" else KMeans)(100, **options)
    race("S batch layer, 100 units, USPS", contender, lambda: model.fit(X))
    means = np.array([X[model.labels_ == unit].mean(axis=0) for unit in range(100)])
    assert np.linalg.norm(X - means[model.labels_], axis=1).mean() < 3.5


@pytest.mark.parametrize("contender", ["fastnn", "numpy"])
def test_hamming(race, rng, contender):
    prototypes = rng.choice(np.float32([-1, 1]), (1000, 1024))
    sources = rng.integers(1000, size=10_000)
    X = prototypes[sources] * rng.choice(np.float32([-1, 1]), (10_000, 1024), p=[0.3, 0.7])
    network = HammingNetwork().fit(prototypes)
    search = network.predict if contender == "fastnn" else lambda X: (X @ prototypes.T).argmax(1)
    found = race("S Hamming, 1,000 x 1,024 bits", contender, lambda: search(X))
    np.testing.assert_array_equal(found, sources)

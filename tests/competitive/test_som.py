import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.datasets import load_wine, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import SelfOrganizingMap
from fastnn.competitive import rows, sparse_rows
from tests.competitive.test_layer import RANDOM_START

MODES = ["batch", "online"]
METRICS = {
    "euclidean": cdist,
    "cosine": lambda a, b: cdist(a, b, "cosine"),
    "dot": lambda a, b: -a @ b.T,
    "manhattan": lambda a, b: cdist(a, b, "cityblock"),
}


def small_map(**options):
    return SelfOrganizingMap(**{"shape": (4, 7), "max_iter": 5, "random_state": 0} | options)


def one_step(start, x, **options):
    settings = {"mode": "online", "learning_rate": 0.5, "neighborhood": "bubble", "max_iter": 1}
    return SelfOrganizingMap(init=start, **settings | options).fit([x]).prototypes_


@parametrize_with_checks(
    [SelfOrganizingMap(max_iter=3), SelfOrganizingMap((2, 3), mode="online", max_iter=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_START,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_START,
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("radius", "moved"),
    [(1, {8, 12, 13, 14, 18}), (2, {3, 7, 8, 9, 11, 12, 13, 14, 15, 17, 18, 19, 23})],
)
def test_neighbourhoods_worked_example(kernel_set, radius, moved):
    start = np.arange(1.0, 26)[:, None]
    assert set(start[one_step(start, [13.2], shape=(5, 5), radius=radius) != start]) == moved


def test_line_worked_example(kernel_set):
    line = [(0, 0), (1, 0), (2, 0), (3, 0)]
    assert_allclose(
        one_step(line, (1, 1), shape=4, radius=1), [(0.5, 0.5), (1, 0.5), (1.5, 0.5), (3, 0)]
    )
    assert_allclose(
        one_step(line, (1, 1), shape=4, radius=1, neighbor_rate=0.5),
        [(0.25, 0.25), (1, 0.5), (1.75, 0.25), (3, 0)],
    )
    assert_allclose(one_step(line, (1, 1), shape=4, radius=0, metric="dot")[3], (2, 0.5))


def test_mexican_hat_worked_example(kernel_set):
    hat = {"shape": (3, 3), "topology": "hexagonal", "neighborhood": "mexican_hat"}
    pulls = one_step(np.zeros((9, 1)), [2], radius=1, **hat)[:, 0]
    assert_allclose(pulls[[0, 1, 3, 4, 6]], [1, 0, 0, -0.446260, -0.446260], atol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_hat_repels_within_twice_the_winners_distance(kernel_set, metric):
    start = np.array([[1.9], [9], [1], [9], [2.1]])
    moved = one_step(start, [0], shape=5, neighborhood="mexican_hat", radius=1, metric=metric)
    assert moved[0] > start[0]
    assert moved[4] == start[4]


@pytest.mark.parametrize("length", [1e-8, 1, 1e8])
def test_the_online_cosine_ignores_the_prototypes_lengths(rng, length):
    X, start = rng.normal(size=(40, 9)), length * rng.normal(size=(20, 9))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    settings = {"metric": "cosine", "learning_rate": 0.5, "radius": 0, "shuffle": False}
    som = SelfOrganizingMap((4, 5), mode="online", init=start, max_iter=1, **settings)
    expected, distances = start.copy(), []
    for x in X:
        found = cdist([x], expected, "cosine")[0]
        expected[found.argmin()] += 0.5 * (x - expected[found.argmin()])
        distances.append(found.min())
    som.fit(X.astype(np.float32))
    assert_allclose(som.prototypes_, expected, atol=1e-6 * max(length, 1))
    assert_allclose(som.loss_curve_, [np.mean(distances)], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"init": "sample", "neighborhood": "bubble", "radius": 5}])
def test_the_cosine_loss_stays_in_range_as_prototypes_meet_the_origin(options):
    corners = np.array(list(itertools.product([-1, 1], repeat=3)), np.float32)
    som = small_map(shape=(3, 3), mode="online", metric="cosine", learning_rate=0.5, **options)
    assert all(0 < loss < 2 for loss in som.fit(corners).loss_curve_)


@pytest.mark.parametrize("neighborhood", ["gaussian", "bubble"])
def test_batch_epoch_is_the_weighted_mean(rng, neighborhood):
    X, start = rng.normal(size=(300, 3)), rng.normal(size=(28, 3))
    som = small_map(init=start, max_iter=1, radius=1.5, topology="hexagonal", neighbor_rate=0.5)
    som.set_params(neighborhood=neighborhood).fit(X)
    apart = cdist(som.grid_, som.grid_)[:, cdist(X, start).argmin(axis=1)]
    h = np.exp(-(apart**2) / 4.5) if neighborhood == "gaussian" else apart <= 1.5
    h = np.where(apart == 0, 1, h / 2)
    assert_allclose(som.prototypes_, h @ X / h.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("mode", "neighborhood"),
    [(m, n) for m in MODES for n in ("gaussian", "bubble")] + [("online", "mexican_hat")],
)
def test_defaults_unfold_over_a_square(rng, mode, neighborhood):
    X = rng.random((1500, 2))
    som = SelfOrganizingMap((8, 8), mode=mode, neighborhood=neighborhood, random_state=0).fit(X)
    assert som.quantization_error(X) < 0.065  # a regular lattice has 0.048
    assert som.topographic_error(X) < 0.05


@pytest.mark.parametrize("width", [5, 400])
@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_pca_start_agrees_with_pca(rng, shape, width):
    X = 50 + rng.normal(size=(500, 5)) * [1, 9, 1, 4, 1] @ rng.normal(size=(5, width))
    grid = small_map(shape=shape, max_iter=0).fit(X).prototypes_.reshape(*shape, -1)
    grid = grid if shape[0] < shape[1] else grid.swapaxes(0, 1)
    pca = PCA(2, svd_solver="full").fit(X)
    axes = pca.components_ * np.sqrt(pca.explained_variance_ * 499 / 500)[:, None]
    assert_allclose(grid[1, 2], pca.mean_)
    assert_allclose([grid[1, 4], grid[2, 2]], pca.mean_ + axes)


def test_default_shape_follows_the_data(rng):
    assert SelfOrganizingMap(max_iter=0).fit(rng.random((400, 2))).shape_ == (10, 10)
    assert SelfOrganizingMap(max_iter=0).fit(rng.random((1600, 2)) * [1, 9]).shape_ == (10, 20)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_one_metric_throughout_on_oblong_hexagonal_maps(rng, mode, metric, shape):
    X = rng.normal(size=(300, 6)) * rng.uniform(0.5, 3, (300, 1))
    som = small_map(shape=shape, mode=mode, metric=metric, topology="hexagonal").fit(X)
    table, apart = METRICS[metric](X, som.prototypes_), cdist(som.grid_, som.grid_)
    first, second = np.argsort(table)[:, :2].T
    assert_allclose(som.transform(X), table, atol=1e-12)
    assert_allclose(som.winners(X), (first, table.min(axis=1)), atol=1e-12)
    assert_array_equal(som.labels_, first)
    assert_array_equal(som.predict(X), first)
    assert_allclose(som.quantization_error(X), table.min(axis=1).mean())
    assert_allclose(som.topographic_error(X), np.mean(apart[first, second] > 1.01))
    assert_array_equal(som.hits(X), np.bincount(first, minlength=24).reshape(shape))
    between = METRICS[metric](som.prototypes_, som.prototypes_)
    assert_allclose(som.u_matrix().ravel(), between.mean(axis=1, where=np.isclose(apart, 1)))

    som.set_params(warm_start=True, max_iter=1, learning_rate=0).fit(X)
    loss = np.mean(table.min(axis=1) ** (2 if metric == "euclidean" else 1))
    assert_allclose(som.loss_curve_[-1], loss)


def test_diagonal_units_are_neighbours_and_a_torus_wraps():
    start = np.array([[0, 9, 20], [9, 1, 9], [9, 9, 21]], float)[..., None]
    som = SelfOrganizingMap(init=start, max_iter=0).fit([[0]])
    assert [som.topographic_error([[x]]) for x in (0, 20)] == [0, 1]
    assert som.set_params(toroidal=True).topographic_error([[20]]) == 0


@pytest.mark.parametrize("mode", MODES)
def test_float32_far_from_the_origin(rng, mode):
    X = (1e4 + rng.normal(size=(500, 40))).astype(np.float32)
    som, centred = small_map(mode=mode).fit(X), small_map(mode=mode).fit(X - 1e4)
    assert_array_equal(som.labels_, cdist(X, som.prototypes_).argmin(axis=1))
    assert_allclose(som.quantization_error(X), centred.quantization_error(X - 1e4), rtol=5e-3)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("factor", [2.0**100, 2.0**-100])
def test_any_magnitude(rng, mode, factor):
    X = rng.normal(size=(200, 5)).astype(np.float32)
    som, scaled = (small_map(mode=mode, init="sample").fit(X * f) for f in (1, factor))
    assert_array_equal(scaled.labels_, som.labels_)
    assert_allclose(scaled.transform(X * factor) / factor, som.transform(X), rtol=1e-5)
    assert_allclose(np.divide(scaled.loss_curve_, factor**2), som.loss_curve_, rtol=1e-5)


def test_one_huge_prototype_leaves_the_other_winners_right(rng):
    X, start = rng.normal(size=(2, 28, 5)).astype(np.float32)
    start[3] = 1e30
    som = small_map(init=start, max_iter=0).fit(X)
    assert_array_equal(som.labels_, cdist(X, start).argmin(axis=1))


@pytest.mark.parametrize("mode", MODES)
def test_standardize_equals_scaling_first(mode):
    X = load_wine().data
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    som, plain = small_map(mode=mode, standardize="auto").fit(X), small_map(mode=mode).fit(scaled)
    assert_allclose(som.prototypes_, plain.prototypes_ * X.std(axis=0) + X.mean(axis=0))
    assert_allclose(som.transform(X), plain.transform(scaled))


@pytest.mark.parametrize("mode", MODES)
def test_missing_values(rng, mode):
    whole = rng.random((600, 2)) @ rng.normal(size=(2, 8))
    missing = rng.random(whole.shape) < 0.2
    missing[0] = True
    X = np.where(missing, np.nan, whole)
    som, complete = small_map(mode=mode).fit(X), small_map(mode=mode).fit(whole)
    assert som.quantization_error(whole) < 1.1 * complete.quantization_error(whole)
    table = np.sqrt(np.nansum((X[:, None] - som.prototypes_) ** 2, axis=2))
    assert_allclose(som.transform(X), table)
    filled = som.impute(X)
    assert_array_equal(filled[1:], np.where(missing, som.prototypes_[table.argmin(axis=1)], X)[1:])
    assert (filled - whole).std() < 0.4 * (missing * (whole - whole.mean(axis=0))).std()
    X[:, 3] = np.nan
    assert np.isfinite(small_map(mode=mode, standardize=True).fit(X).prototypes_).all()
    with pytest.raises(ValueError, match="NaN"):
        small_map(metric="cosine").fit(X)


def test_weights_are_repeated_rows(rng):
    X, weights = rng.normal(size=(200, 4)), rng.integers(4, size=200)
    repeated = np.repeat(X, weights, axis=0)
    som = small_map(standardize=True).fit(X, sample_weight=weights)
    assert_allclose(som.prototypes_, small_map(standardize=True).fit(repeated).prototypes_)
    for method in som.quantization_error, som.topographic_error, som.hits:
        assert_allclose(method(X, weights), method(repeated))


def test_online_weights():
    som = SelfOrganizingMap(1, init=[[0]], mode="online", learning_rate=0.75, shuffle=False)
    som.partial_fit([[8], [100], [12]], sample_weight=[1, 0, 3])
    assert_allclose(som.prototypes_, 12 - (12 - 4) / 8)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("standardize", [False, True])
def test_sparse_blocks_equal_dense(monkeypatch, rng, mode, metric, standardize):
    X = sparse.random_array((300, 200), density=0.02, format="csr", random_state=1)
    weights = rng.random(300)
    options = {"mode": mode, "metric": metric, "standardize": standardize, "max_iter": 2}
    dense = small_map(**options).fit(X.toarray(), sample_weight=weights)
    for module in rows, sparse_rows:
        monkeypatch.setattr(module, "BLOCK_VALUES", 2000)
    som = small_map(**options).fit(X, sample_weight=weights)
    assert_allclose(som.prototypes_, dense.prototypes_, atol=1e-12)
    assert_allclose(som.transform(X), dense.transform(X.toarray()), atol=1e-10)
    assert_allclose(som.loss_curve_, dense.loss_curve_)
    assert som.topographic_error(X) == som.topographic_error(X.toarray())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1e12)])
def test_sparse_rows_with_a_column_far_from_the_origin(rng, mode, dtype, offset):
    X = (rng.random((300, 400)) < 0.02) * rng.normal(size=(300, 400)).astype(dtype)
    X[:, 5] += offset
    som = small_map(mode=mode).fit(sparse.csr_array(X))
    table = cdist(X, som.prototypes_)
    assert_allclose(table[range(300), som.labels_], table.min(axis=1), rtol=1e-5, atol=1e-3)
    assert_allclose(som.loss_curve_, small_map(mode=mode).fit(X).loss_curve_, rtol=0.01)


@pytest.mark.parametrize("scattered", [False, True])
def test_no_large_table_is_held(rng, scattered):
    X = rng.random((100_000, 2), np.float32)
    if scattered:
        X = sparse.csr_array((X[:20_000, 0], rng.integers(2000, size=20_000), range(20_001)))
    tracemalloc.start()
    som = small_map(shape=(4, 4) if scattered else (20, 20), max_iter=1, init="sample").fit(X)
    som.quantization_error(X), som.topographic_error(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40e6  # a dense X, or a table of distances, would take 160 MB


@pytest.mark.parametrize("mode", MODES)
def test_further_training_carries_the_schedule_on(digits, mode):
    X = digits[0]
    whole = small_map(mode=mode, max_iter=9, schedule_epochs=4, standardize=True).fit(X)
    resumed = small_map(mode=mode, max_iter=4, warm_start=True, standardize=True).fit(X)
    resumed.set_params(max_iter=5).fit(X)
    assert_array_equal(resumed.prototypes_, whole.prototypes_)
    assert resumed.loss_curve_ == whole.loss_curve_


def test_partial_fit_is_one_online_epoch(digits):
    streamed = small_map()
    for _ in range(5):
        streamed.partial_fit(digits[0])
    assert_array_equal(streamed.prototypes_, small_map(mode="online").fit(digits[0]).prototypes_)


def test_labels_and_clusters_of_units():
    X, y = make_blobs(300, 4, centers=3, random_state=1)
    names = np.array(["a", "b", "c"])[y]
    som = small_map(shape=(6, 9), max_iter=20).fit(X)
    assert not som.hits(X).all()
    labels = som.unit_labels(X, names)
    assert_array_equal(labels.ravel()[som.labels_], names)
    assert_array_equal(som.unit_labels(X[[0, 0, 0]], [5, 7, 7]), np.full((6, 9), 7))
    clusters = som.cluster_units(AgglomerativeClustering(3))
    assert adjusted_rand_score(y, clusters.ravel()[som.labels_]) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighborhood": "mexican_hat"}, "needs mode='online'"),
        ({"shape": (3, 4), "topology": "hexagonal", "toroidal": True}, "even number of rows"),
        ({"init": np.zeros((7, 4, 64))}, r"init must have the shape \(4, 7, 64\)"),
        ({"shape": "auto", "init": np.zeros((28, 64))}, "Give shape"),
        ({"radius": (3, -1)}, "radius must be"),
    ],
)
def test_refusals(digits, options, message):
    with pytest.raises(ValueError, match=message):
        small_map(**options).fit(digits[0])


def test_rows_without_any_value_count_for_nothing():
    X, y = load_wine(return_X_y=True)
    padded = np.vstack([X, np.full_like(X, np.nan)])
    som = SelfOrganizingMap((4, 5)).fit(X)
    assert_array_equal(som.hits(padded), som.hits(X))
    assert_array_equal(som.unit_labels(padded, [*y, *y + 9]), som.unit_labels(X, y))
    assert_allclose(som.quantization_error(padded), som.quantization_error(X))
    assert_allclose(som.topographic_error(padded), som.topographic_error(X))
    assert_allclose(som.impute(padded)[-1], som.prototypes_.mean(axis=0))


def test_a_vast_radius_moves_every_unit_to_the_mean(rng):
    X = rng.random((30, 2))
    assert_allclose(SelfOrganizingMap(3, radius=1e200).fit(X).prototypes_, [X.mean(axis=0)] * 3)

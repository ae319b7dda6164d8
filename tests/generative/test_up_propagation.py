import tracemalloc

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastnn import UpPropagation

DEEP = {"hidden_layer_sizes": (20,)}
TEXTBOOK = {"standardize": False, "alpha": 0, "output_activation": "logistic", "shuffle": False}


def error(model, X, scale=1):
    return np.mean(((model.inverse_transform(model.transform(X)) - X) / scale) ** 2)


@pytest.fixture(scope="module")
def pixels(digits):
    return train_test_split(digits[0][:800] / 16, random_state=0)


def only_from_a_given_start(model):
    reason = "weights equal repeated rows only for full batches from a given start"
    is_pca = model.solver == "auto" and not model.hidden_layer_sizes
    return {} if is_pca else {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [
        UpPropagation(),
        UpPropagation(max_iter=20, **DEEP),
        UpPropagation(solver="armijo", output_activation="logistic", max_iter=20),
        UpPropagation(solver="online", positive=True, max_iter=2),
    ],
    expected_failed_checks=only_from_a_given_start,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_step_of_batch_descent_follows_the_equations(kernel_set, rng):
    X, Z = rng.random((5, 4)), rng.normal(size=(5, 2))
    (W2, b1), (W1, b0) = [(rng.normal(size=s), rng.normal(size=s[1])) for s in [(2, 3), (3, 4)]]
    middle = expit(Z @ W2 + b1)
    output = expit(middle @ W1 + b0)
    delta0 = output * (1 - output) * (X - output)
    delta1 = middle * (1 - middle) * (delta0 @ W1.T)
    model = UpPropagation(2, hidden_layer_sizes=3, activation="logistic", **TEXTBOOK)
    model.set_params(solver="armijo", learning_rate=0.01, max_iter=1, init=([W2, W1], [b1, b0], Z))
    model.fit(X)
    np.testing.assert_allclose(model.coefs_[0], W2 + 0.01 * Z.T @ delta1)
    np.testing.assert_allclose(model.coefs_[1], W1 + 0.01 * middle.T @ delta0)
    np.testing.assert_allclose(model.intercepts_[1], b0 + 0.01 * delta0.sum(axis=0))
    np.testing.assert_allclose(model.embedding_, Z + 0.01 * delta1 @ W2.T)


def test_the_online_rule_inverts_and_then_takes_one_step(kernel_set, rng):
    x, W, b = rng.uniform(0.2, 0.8, 6), rng.normal(size=(2, 6)), rng.normal(size=6)
    z = least_squares(lambda z: expit(z @ W + b) - x, np.zeros(2), xtol=1e-14, ftol=1e-14).x
    output = expit(z @ W + b)
    delta = output * (1 - output) * (x - output)
    model = UpPropagation(2, init=([W], [b]), learning_rate=0.5, inversion_tol=0, **TEXTBOOK)
    model.partial_fit(x[None])
    np.testing.assert_allclose(model.coefs_[0], W + 0.5 * np.outer(z, delta), atol=1e-6)
    np.testing.assert_allclose(model.intercepts_[0], b + 0.5 * delta, atol=1e-6)


@pytest.mark.parametrize("positive", [False, True])
def test_armijo_never_raises_the_cost(pixels, positive):
    model = UpPropagation(5, solver="armijo", alpha=0, positive=positive, max_iter=100, **DEEP)
    model.set_params(random_state=0).fit(pixels[0])
    assert np.all(np.diff(model.loss_curve_) < 0)


def test_weights_equal_repeated_rows(pixels, rng):
    X, counts = pixels[0][:40], rng.integers(1, 4, 40)
    start = UpPropagation(3, max_iter=0, random_state=0).fit(X)

    def fit(X, codes, weights):
        init = start.coefs_, start.intercepts_, codes
        model = UpPropagation(3, solver="armijo", init=init, max_iter=15, **TEXTBOOK)
        return model.fit(X, sample_weight=weights).coefs_[0]

    repeated = fit(X.repeat(counts, axis=0), start.embedding_.repeat(counts, axis=0), None)
    np.testing.assert_allclose(fit(X, start.embedding_, counts), repeated, atol=1e-8)


@pytest.mark.parametrize("shape", [(300, 12), (40, 700), (520, 530), (1300, 600)])
def test_a_linear_network_is_pca(rng, shape):
    X = 5 + rng.normal(size=(shape[0], 9)) @ rng.normal(size=(9, shape[1])) + rng.normal(size=shape)
    model, pca = (
        UpPropagation(4, standardize=False, random_state=0).fit(X),
        PCA(4, svd_solver="full").fit(X),
    )
    np.testing.assert_allclose(model.coefs_[0], pca.components_, atol=1e-5)
    np.testing.assert_allclose(model.transform(X), pca.transform(X), atol=1e-3)
    assert model.loss_curve_ == [pytest.approx(error(pca, X) * shape[1] / 2)]


@pytest.mark.parametrize(("shape", "k"), [((30, 200), 4), ((150, 110), 100), ((1100, 520), 4)])
def test_weighted_components_are_those_of_repeated_rows(rng, shape, k):
    X, counts = rng.normal(size=shape), rng.integers(1, 4, shape[0])
    model = UpPropagation(k, standardize=False, random_state=0).fit(X, sample_weight=counts)
    exact = np.linalg.eigvalsh(np.cov(X.T, fweights=counts))[: -k - 1 : -1]
    found = np.cov(model.embedding_.T, fweights=counts).diagonal()
    np.testing.assert_allclose(found, exact, rtol=1e-5)


def test_one_large_component_does_not_end_the_search_for_the_others(rng, dtype):
    X = rng.normal(size=(1300, 520))
    X = (X + 300 * np.outer(rng.normal(size=1300), rng.normal(size=520))).astype(dtype)
    codes = UpPropagation(4, standardize=False, random_state=0).fit(X).embedding_
    exact = np.linalg.eigvalsh(np.cov(X.T))[:-5:-1]
    np.testing.assert_allclose(codes.var(axis=0, ddof=1, dtype=float), exact, rtol=2e-3)


@pytest.mark.parametrize("shape", [(15, 200), (60, 900), (780, 800)])
@pytest.mark.parametrize("rank", [0, 3, 25])
def test_components_are_orthonormal_whatever_the_rank(rng, dtype, shape, rank):
    """Categories of equal size give equal eigenvalues."""
    X = np.eye(rank + 1, shape[1], dtype=dtype)[np.arange(shape[0]) % (rank + 1)]
    model = UpPropagation(20, output_activation="identity", standardize=False).fit(X)
    np.testing.assert_allclose(model.coefs_[0] @ model.coefs_[0].T, np.eye(20), atol=1e-5)
    left = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[20:]
    assert error(model, X) == pytest.approx(left @ left / X.size, rel=1e-4, abs=1e-10)


@pytest.mark.parametrize("solver", ["adam", "armijo"])
@pytest.mark.parametrize("init", ["pca", "random"])
@pytest.mark.parametrize("hidden", [(), (6,)])
def test_descent_on_a_linear_network_reaches_pca(solver, init, hidden):
    X = datasets.load_iris().data
    model = UpPropagation(2, hidden_layer_sizes=hidden, activation="identity", standardize=False)
    model.set_params(solver=solver, init=init, max_iter=20_000, tol=1e-9, random_state=0)
    assert error(model.fit(X), X) == pytest.approx(error(PCA(2).fit(X), X), rel=1e-3)


@pytest.mark.parametrize("top", [1, 16, 255])
def test_pixels_get_the_logistic_in_any_range(pixels, top):
    train, test = (top * part for part in pixels)
    model = UpPropagation(8, random_state=0).fit(train)
    assert model.output_activation_ == "logistic"
    assert error(model, test) < 0.8 * error(PCA(8).fit(train), test)


def tables():
    rng = np.random.default_rng(5)
    latent = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 16))
    yield from (load().data for load in (datasets.load_wine, datasets.load_breast_cancer))
    yield rng.poisson(np.exp(latent / 2))
    yield np.clip(np.round(3 + latent), 1, 5)
    yield latent + rng.normal(size=latent.shape) > 0
    yield np.column_stack([latent > 1, 1e4 + 1e3 * latent[:, 0]])


@pytest.mark.parametrize("table", list(tables()))
@pytest.mark.parametrize("k", [1, 3, 8])
def test_any_table_is_rebuilt_as_well_as_by_pca(table, k):
    train, test = train_test_split(table.astype(float), random_state=0)
    model = UpPropagation(k, random_state=0).fit(train)
    pca = PCA(k).fit(train / model.scale_)
    assert error(model, test, model.scale_) <= 1.05 * error(pca, test / model.scale_)


def test_a_logistic_that_loses_to_pca_is_refitted_as_linear(rng):
    X = np.tile(rng.choice([0, 0, 0.25, 0.5, 0.75, 1, 1], (200, 2)), 4)
    assert UpPropagation(2, max_iter=1).fit(X).output_activation_ == "logistic"
    assert UpPropagation(2, random_state=0).fit(X).output_activation_ == "identity"


def test_columns_in_different_units_are_standardised():
    X = datasets.load_wine().data
    np.testing.assert_allclose(UpPropagation(2).fit(X).scale_, X.std(axis=0))


@pytest.mark.parametrize("options", [{}, DEEP, {"output_activation": "identity"}])
def test_a_code_does_not_depend_on_the_other_rows(build, dtype, pixels, options):
    model = UpPropagation(5, max_iter=20, random_state=0, **options).fit(pixels[0].astype(dtype))
    X = pixels[1][:70].astype(dtype)
    X[::7, ::3] = np.nan
    np.testing.assert_array_equal(
        model.transform(X)[:9], [model.transform(x[None])[0] for x in X[:9]]
    )


@pytest.mark.parametrize("solver", ["adam", "armijo", "online"])
@pytest.mark.parametrize("output", ["auto", "identity"])
def test_positive_codes(pixels, solver, output):
    model = UpPropagation(6, positive=True, solver=solver, output_activation=output, max_iter=30)
    codes = model.set_params(random_state=0).fit(pixels[0][:200]).transform(3 * pixels[1] - 1)
    assert model.embedding_.min() >= 0
    assert codes.min() == 0
    assert error(model, pixels[1]) < 1.1 * error(PCA(6).fit(pixels[0][:200]), pixels[1])


def test_the_path_of_inversion_descends_to_the_code(pixels):
    model, X = UpPropagation(4, random_state=0).fit(pixels[0]), pixels[1][:3]
    path = model.inversion_path(X, 2000)
    errors = [np.mean((model.inverse_transform(codes) - X) ** 2) for codes in path[::50]]
    assert path.shape == (2001, 3, 4)
    assert np.all(np.diff(errors) < 1e-6)
    assert errors[-1] == pytest.approx(model.reconstruction_error(X).mean(), rel=0.01)


def test_a_stream_learns_nearly_as_much_as_a_fit(pixels):
    streamed = UpPropagation(6, random_state=0)
    for rows in np.array_split(np.tile(pixels[0], (3, 1)), 60):
        streamed.partial_fit(rows)
    assert error(streamed, pixels[1]) < error(PCA(6).fit(pixels[0]), pixels[1])


@pytest.mark.parametrize("output", ["logistic", "tanh"])
@pytest.mark.parametrize("solver", ["armijo", "online"])
def test_a_network_that_saturates_everywhere_still_encodes(rng, output, solver):
    for X in rng.normal(size=(8, 30, 70)).astype(np.float32):
        options = {"output_activation": output, "solver": solver, "standardize": True}
        model = UpPropagation(17, max_iter=4, n_starts=2, random_state=0, **options).fit(X[:2])
        assert np.isfinite(model.transform(X)).all()


def test_categories_get_more_starts_than_pixels(pixels, rng):
    X = np.hstack([np.eye(10)[rng.integers(10, size=800)] for _ in range(3)])
    model, linear = UpPropagation(4, random_state=0).fit(X[:600]), PCA(4).fit(X[:600])
    found, bound = (
        ((m.inverse_transform(m.transform(X)) - X)[600:] ** 2).mean() for m in (model, linear)
    )
    assert found < 0.6 * bound
    assert UpPropagation(4, random_state=0).fit(pixels[0]).n_starts_ == 1


@pytest.mark.parametrize("unit", [1e-3, 1e3])
@pytest.mark.parametrize("first", ["fit", "warm start", "one row"])
def test_further_training_does_not_depend_on_the_unit(unit, first, rng):
    old, new = rng.normal(size=(2, 1000, 3)) @ rng.normal(size=(2, 3, 20)) + 5
    new += 0.3 * rng.normal(size=new.shape)
    model = UpPropagation(3, standardize=False, warm_start=True, random_state=0)
    model.partial_fit(unit * new[:1]) if first == "one row" else model.fit(unit * old)
    (model.fit if first == "warm start" else model.partial_fit)(unit * new)
    assert model.reconstruction_error(unit * new).mean() < 1.5 * (0.3 * unit) ** 2


@pytest.mark.parametrize("n_first", [1, 2])
def test_a_stream_may_begin_with_very_few_rows(n_first):
    X = datasets.load_breast_cancer().data
    model = UpPropagation(5, random_state=0).partial_fit(X[100 : 100 + n_first])
    for rows in np.array_split(np.tile(X, (2, 1)), 10):
        model.partial_fit(rows)
    assert error(model, X, X.std(axis=0)) < 0.5


def test_large_weights_do_not_upset_a_stream(pixels):
    plain, heavy = (
        UpPropagation(6, random_state=0)
        .partial_fit(pixels[0], sample_weight=weight)
        .reconstruction_error(pixels[1])
        for weight in (1, 1000)
    )
    assert heavy.mean() < 1.1 * plain.mean()


def test_warm_start_on_other_rows_gives_them_codes(pixels):
    model = UpPropagation(6, warm_start=True, random_state=0).fit(pixels[0][:200])
    before = error(model, pixels[1])
    rebuilt = model.inverse_transform(model.fit(pixels[1]).embedding_)
    assert np.mean((rebuilt - pixels[1]) ** 2) < before


@pytest.mark.parametrize(
    "options", [{}, DEEP, {"solver": "armijo"}, {"output_activation": "identity"}]
)
def test_memory_grows_with_the_codes_and_not_with_the_pixels(rng, options):
    X = (rng.random((20_000, 400), np.float32) < 0.3).astype(np.float32)
    tracemalloc.start()
    UpPropagation(2, max_iter=1, inversion_max_iter=1, **options).fit(X).score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


def test_twelve_variables_on_usps(usps):
    X, y, X_test, y_test = usps
    models = [UpPropagation(12, random_state=0).fit(X[y == digit]) for digit in range(10)]
    errors = [error(model, X_test[y_test == digit]) for digit, model in enumerate(models)]
    assert np.average(errors, weights=np.bincount(y_test)) <= 0.0192


def test_a_middle_layer_helps_on_the_usps_twos(usps):
    X, y, X_test, y_test = usps
    shallow, deep = (
        error(
            UpPropagation(9, hidden_layer_sizes=h, random_state=0).fit(X[y == 2]),
            X_test[y_test == 2],
        )
        for h in [(), (25,)]
    )
    assert deep < shallow


@pytest.mark.parametrize("gain", [1, 3])
def test_one_layer_finds_the_noise_floor_long_before_its_schedule_ends(rng, gain):
    net = gain * rng.normal(size=(800, 6)) @ rng.normal(size=(6, 80))
    X = (expit(net) + 0.02 * rng.normal(size=net.shape)).clip(0, 1)
    model = UpPropagation(6, output_activation="logistic", random_state=0).fit(X)
    assert model.loss_curve_[70] < 1.02 * model.loss_curve_[-1] < 80 * 0.02**2 / 2
    assert model.n_iter_ < 160


def test_a_low_rate_still_lowers_the_loss_of_its_start(pixels):
    model = UpPropagation(8, output_activation="logistic", learning_rate=1e-4, random_state=0)
    curve = model.fit(pixels[0]).loss_curve_
    assert max(curve[5:]) < curve[0]

"""Up-propagation beside compiled JAX, and beside its own NumPy reference."""

from functools import partial

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer

import fastnn
from fastnn import UpPropagation

FITS = {"U1 fit 256-12 on the twos": (12, 2, 0.0270), "U2 fit 256-32 on all": (32, None, 0.0040)}
# The peer gets whichever of these brings it to the target soonest.
PEER_SETTINGS = [(rate, clip) for rate in (0.05, 0.1, 0.2, 0.3, 0.4) for clip in (0.05, 0.005)]
# fastnn's time always includes its start.
PEERS = pytest.mark.parametrize("peer", ["jax", "jax, start not timed"])


def mse(X, generated):
    return float(np.mean((np.asarray(generated) - X) ** 2, dtype=float))


def first_below(errors, target):
    reached = np.flatnonzero(np.asarray(errors) <= target)
    return int(reached[0]) + 1 if len(reached) else np.inf


@pytest.fixture(scope="module")
def jax_adam():
    """Compiled Adam on `free` of (codes, W, b); returns them and each step's error."""
    jax = pytest.importorskip("jax")
    tree = jax.tree.map

    def cost(free, fixed, X):
        codes, W, b = *free, *fixed
        return ((jax.nn.sigmoid(codes @ W + b) - X) ** 2).sum() / 2

    @partial(jax.jit, static_argnums=(4, 5))
    def adam(free, fixed, X, rate, n_steps, record):
        def step(state, t):
            free, m, v = state
            value, g = jax.value_and_grad(cost)(free, fixed, X)
            m = tree(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = tree(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            size = rate * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
            free = tree(lambda x, m, v: x - size * m / (v**0.5 + 1e-8), free, m, v)
            return (free, m, v), 2 * value / X.size if record else None

        zeros = tree(jax.numpy.zeros_like, free)
        (free, _, _), errors = jax.lax.scan(
            step, (free, zeros, zeros), jax.numpy.arange(n_steps) + 1
        )
        return free, errors

    return lambda *arguments, record=False: jax.block_until_ready(adam(*arguments, record))


def generate(codes, W, b):
    return 1 / (1 + np.exp(-np.clip(np.asarray(codes) @ W + b, -50, 50)))


def logits(X, clip):
    clipped = X.clip(clip, 1 - clip)
    return np.log(clipped / (1 - clipped))  # several times faster than SciPy's logit


def starter(peer, start, clip):
    ready = start(clip)
    return partial(start, clip) if peer == "jax" else lambda: ready


def rows_of(usps, digit):
    return usps[0] if digit is None else usps[0][usps[1] == digit]


@pytest.mark.parametrize("workload", FITS)
def test_fit(race, usps, workload):
    k, digit, target = FITS[workload]
    X = rows_of(usps, digit)

    def reached(model, _):
        return mse(X, model.inverse_transform(model.embedding_)) <= target

    n_epochs = UpPropagation(k, random_state=0, callback=reached).fit(X).n_iter_
    model = UpPropagation(k, random_state=0, max_iter=n_epochs)
    race(workload, "fastnn", lambda: model.fit(X))
    assert reached(model, n_epochs)


@PEERS
@pytest.mark.parametrize("workload", FITS)
def test_fit_jax(race, usps, jax_adam, workload, peer):
    k, digit, target = FITS[workload]
    X = rows_of(usps, digit)

    def start(clip):
        pca = PCA(k, whiten=True, svd_solver="covariance_eigh")
        codes = pca.fit_transform(logits(X, clip))
        return codes, pca.components_ * np.sqrt(pca.explained_variance_)[:, None], pca.mean_

    n_steps, rate, clip = min(
        (first_below(jax_adam(start(clip), (), X, rate, 200, record=True)[1], target), rate, clip)
        for rate, clip in PEER_SETTINGS
    )
    begin = starter(peer, start, clip)
    found, _ = race(workload, peer, lambda: jax_adam(begin(), (), X, rate, n_steps - 1))
    assert mse(X, generate(*found)) <= target * 1.0001


@pytest.fixture(scope="module")
def encoder(usps):
    """U2's model."""
    model = UpPropagation(
        32, random_state=0, callback=lambda m, _: m.loss_curve_[-1] / 128 <= 0.004
    )
    return model.fit(usps[0])


def test_transform(race, usps, encoder):
    codes = race("U3 transform", "fastnn", lambda: encoder.transform(usps[2]))
    thorough = UpPropagation()
    vars(thorough).update(vars(encoder), inversion_tol=0, inversion_max_iter=1000)
    best = thorough.reconstruction_error(usps[2]).mean()
    assert mse(usps[2], encoder.inverse_transform(codes)) <= 1.01 * best


@PEERS
def test_transform_jax(race, usps, encoder, jax_adam, peer):
    X, (W,), (b,) = usps[2], encoder.coefs_, encoder.intercepts_
    target = 1.02 * encoder.reconstruction_error(X).mean()

    def start(clip):
        return ((logits(X, clip) - b) @ np.linalg.pinv(W),)

    n_steps, rate, clip = min(
        (first_below(jax_adam(start(c), (W, b), X, rate, 300, record=True)[1], target), rate, c)
        for rate, c in PEER_SETTINGS
    )
    begin = starter(peer, start, clip)
    found, _ = race("U3 transform", peer, lambda: jax_adam(begin(), (W, b), X, rate, n_steps - 1))
    assert mse(X, generate(*found, W, b)) <= target * 1.0001


@pytest.mark.parametrize("contender", ["fastnn", "reference"])
def test_armijo(race, usps, contender):
    X = rows_of(usps, 2)
    model = UpPropagation(12, solver="armijo", max_iter=1000, tol=0, random_state=0)
    fit = fastnn.use_kernels("reference")(model.fit) if contender == "reference" else model.fit
    race("U4 Armijo, 1,000 epochs", contender, lambda: fit(X))
    assert model.n_iter_ == 1000
    assert model.loss_curve_[-1] / 128 < 0.028


@pytest.mark.parametrize("contender", ["fastnn", "KNNImputer"])
def test_impute(race, usps, contender):
    X, truth = usps[0], usps[2]
    missing = np.random.default_rng(0).random(truth.shape) < 0.5
    holed = np.where(missing, np.nan, truth)
    if contender == "fastnn":
        run, limit = lambda: UpPropagation(40, random_state=0).fit(X).impute(holed), 0.022
    else:
        run, limit = lambda: KNNImputer().fit(X).transform(holed), 0.04
    filled = race("U5 fit, and impute half of the pixels", contender, run)
    assert mse(truth[missing], filled[missing]) <= limit


@pytest.mark.parametrize("contender", ["fastnn", "PCA"])
def test_linear(race, usps, contender):
    model = UpPropagation(12, output_activation="identity") if contender == "fastnn" else PCA(12)
    codes = race("U6 linear fit and transform", contender, lambda: model.fit_transform(usps[0]))
    assert mse(usps[0], model.inverse_transform(codes)) == pytest.approx(0.0442, rel=0.05)

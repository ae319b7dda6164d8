"""Multilayer networks beside compiled JAX, scikit-learn, torch and bare NumPy, in float32."""

import itertools
import warnings
from functools import partial

import numpy as np
import pytest
from sklearn import datasets, neural_network
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastnn
from fastnn import MLPClassifier, MLPRegressor
from fastnn._core.kernels import active_kernels


def start(*sizes):
    rng = np.random.default_rng(0)
    blocks = [
        (rng.uniform(-1, 1, (n_in + 1, n_out)) / np.sqrt(n_in)).astype(np.float32)
        for n_in, n_out in itertools.pairwise(sizes)
    ]
    return [block[:-1] for block in blocks], [block[-1] for block in blocks]


def outputs_of(weights, X, tanh=np.tanh):
    *hidden, (W, b) = zip(*weights, strict=True)
    for V, c in hidden:
        X = tanh(X @ V + c)
    return X @ W + b


def smooth_function(n_rows, n_features):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32)
    return X, np.sin(X[:, 0] + X[:, 1]) + X[:, 2] * X[:, 3] / 2


def with_fastnn(X, y, init, epochs, kernels=None, **settings):
    model = (MLPRegressor if y.dtype.kind == "f" else MLPClassifier)(
        [len(b) for b in init[1][:-1]],
        activation="tanh",
        init=init,
        max_iter=epochs,
        tol=0,
        alpha=0,
        standardize=False,
        random_state=0,
        **settings,
    )

    def train():
        with fastnn.use_kernels(kernels or active_kernels()):
            model.fit(X, y)
        assert model.n_iter_ == epochs
        return model.coefs_, model.intercepts_

    return train


def with_jax(X, y, init, epochs, solver, batch_size, learning_rate):
    """All epochs in one compiled scan. The rows left over after whole batches are dropped."""
    jax = pytest.importorskip("jax")
    jnp, tree = jax.numpy, jax.tree.map
    size = batch_size or len(X)
    X, y, init = tree(jnp.asarray, (X, y, init))

    def loss(weights, X, y):
        net = outputs_of(weights, X, jnp.tanh)
        if y.dtype.kind == "f":
            return jnp.mean((net[:, 0] - y) ** 2)
        targets = jax.nn.one_hot(y, net.shape[1])
        return -jnp.mean(jnp.sum(jax.nn.log_softmax(net) * targets, axis=1))

    @jax.jit
    def run(weights, X, y, orders):
        def step(state, rows):
            weights, mean, square, t = state
            g = jax.grad(loss)(weights, *((X[rows], y[rows]) if batch_size else (X, y)))
            if solver == "sgd":
                return (tree(lambda w, g: w - learning_rate * g, weights, g), *state[1:]), None
            mean = tree(lambda m, g: 0.9 * m + 0.1 * g, mean, g)
            square = tree(lambda v, g: 0.999 * v + 0.001 * g * g, square, g)
            rate = learning_rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            weights = tree(
                lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, mean, square
            )
            return (weights, mean, square, t + 1), None

        zeros = tree(jnp.zeros_like, weights) if solver == "adam" else None
        return jax.lax.scan(step, (weights, zeros, zeros, 1.0), orders)[0][0]

    def train():
        rng, orders = np.random.default_rng(0), np.zeros(epochs, np.int32)
        if batch_size:
            orders = [rng.permutation(len(X))[: len(X) // size * size] for _ in range(epochs)]
            orders = np.reshape(orders, (-1, size)).astype(np.int32)
        return tree(np.asarray, run(init, X, y, orders))

    return train


def with_sklearn(X, y, init, epochs, solver, batch_size, learning_rate):
    kind = neural_network.MLPRegressor if y.dtype.kind == "f" else neural_network.MLPClassifier

    class FromStart(kind):
        def _init_coef(self, fan_in, fan_out, dtype):
            layer = [coef.shape for coef in init[0]].index((fan_in, fan_out))
            return init[0][layer].copy(), init[1][layer].copy()

    model = FromStart(
        hidden_layer_sizes=[len(b) for b in init[1][:-1]],
        activation="tanh",
        solver=solver,
        alpha=0,
        batch_size=batch_size or len(X),
        shuffle=batch_size is not None,
        learning_rate_init=learning_rate,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )

    def train():
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, y)
        return model.coefs_, model.intercepts_

    return train


def with_torch(X, y, init, epochs, solver):
    torch = pytest.importorskip("torch")
    lm = pytest.importorskip("torch_levenberg_marquardt")
    inputs, targets = torch.from_numpy(X), torch.from_numpy(y[:, None])

    def train():
        layers = [torch.nn.Linear(*coef.shape) for coef in init[0]]
        for layer, coef, intercept in zip(layers, *init, strict=True):
            layer.weight.data, layer.bias.data = (
                torch.tensor(coef.T.copy()),
                torch.tensor(intercept),
            )
        network = torch.nn.Sequential(*[m for one in layers for m in (one, torch.nn.Tanh())][:-1])
        trainer = lm.training.LevenbergMarquardtModule(
            network,
            loss_fn=lm.loss.MSELoss(),
            # It divides J'J by the number of rows, so this is a damping of 0.01.
            damping_strategy=lm.damping.StandardDampingStrategy(0.01 / len(X)),
            solve_method="cholesky",
        )
        for _ in range(epochs):
            trainer.training_step(inputs, targets)
        return [m.weight.data.numpy().T for m in layers], [m.bias.data.numpy() for m in layers]

    return train


TRAINERS = {
    "fastnn": with_fastnn,
    "reference": partial(with_fastnn, kernels="reference"),
    "JAX": with_jax,
    "scikit-learn": with_sklearn,
    "torch-lm": with_torch,
}


@pytest.mark.parametrize(
    ("row", "solver", "batch_size", "rate", "accuracy", "contender"),
    [
        *[("M1", "sgd", 1, 0.01, 0.92, name) for name in ("fastnn", "JAX")],
        *[
            ("M2", "adam", size, 0.001, accuracy, name)
            for size, accuracy in [(32, 0.915), (200, 0.895)]
            for name in ("fastnn", "reference", "JAX", "scikit-learn")
        ],
    ],
)
def test_digits(race, usps, row, solver, batch_size, rate, accuracy, contender):
    X, y, X_test, y_test = usps
    train = TRAINERS[contender](
        X, y, start(256, 64, 10), 10, solver=solver, batch_size=batch_size, learning_rate=rate
    )
    weights = race(f"{row} 256-64-10, {solver}, batch {batch_size}", contender, train)
    assert np.mean(outputs_of(weights, X_test).argmax(axis=1) == y_test) > accuracy


@pytest.mark.parametrize("contender", ["fastnn", "reference", "JAX", "scikit-learn"])
def test_full_batch(race, contender):
    X, y = smooth_function(1000, 8)
    train = TRAINERS[contender](
        X, y, start(8, 20, 1), 1000, solver="adam", batch_size=None, learning_rate=0.01
    )
    weights = race("M3 8-20-1, 1,000 full-batch epochs", contender, train)
    assert np.mean((outputs_of(weights, X)[:, 0] - y) ** 2) < 0.01


@pytest.mark.parametrize("contender", ["fastnn", "reference", "torch-lm"])
@pytest.mark.parametrize(("sizes", "n_rows"), [((8, 20, 1), 5000), ((20, 30, 10, 1), 10_000)])
def test_levenberg_marquardt(race, sizes, n_rows, contender):
    X, y = smooth_function(n_rows, sizes[0])
    train = TRAINERS[contender](X, y, start(*sizes), 10, solver="lm")
    weights = race(f"M4 {'-'.join(map(str, sizes))}, 10 LM steps", contender, train)
    assert np.mean((outputs_of(weights, X)[:, 0] - y) ** 2) < 0.05


@pytest.mark.parametrize("contender", ["fastnn", "NumPy"])
def test_one_row(race, usps, contender):
    X, y, X_test, y_test = usps
    model = MLPClassifier(64, activation="tanh", solver="adam", max_iter=10, random_state=0)
    (V, W), (c, b), classes = model.fit(X, y).coefs_, model.intercepts_, model.classes_
    row = X_test[:1]
    predict = {
        "fastnn": lambda: model.predict(row),
        "NumPy": lambda: classes.take((np.tanh(row.dot(V) + c).dot(W) + b).argmax(1)),
    }
    assert race("M5 predict one row", contender, predict[contender], repeat=2000) == y_test[0]


@pytest.mark.parametrize("contender", ["fastnn", "scikit-learn"])
@pytest.mark.parametrize(
    ("table", "floor"),
    [("diabetes", 0.45), ("iris", 0.93), ("wine", 0.96), ("breast_cancer", 0.96), ("digits", 0.97)],
)
def test_defaults(race, table, floor, contender):
    """Five-fold cross-validation in float64. Only scikit-learn's network is given a scaler."""
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    name = "MLPRegressor" if table == "diabetes" else "MLPClassifier"
    model = getattr(fastnn if contender == "fastnn" else neural_network, name)(random_state=0)
    if contender != "fastnn":
        model = make_pipeline(StandardScaler(), model)

    def validate():
        with warnings.catch_warnings(action="ignore"):
            return cross_val_score(model, X, y, cv=KFold(5, shuffle=True, random_state=0)).mean()

    score = race(f"M defaults on {table}", contender, validate)
    assert score > floor or contender != "fastnn"

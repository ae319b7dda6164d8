"""Multilayer networks. Their peers are scikit-learn, JAX, and torch's Levenberg-Marquardt."""

from functools import partial

import numpy as np
from scipy import ndimage
from sklearn import neural_network
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastnn
from bench.sweep.cases import Race, case, log_uniform
from bench.test_multilayer import start, with_fastnn, with_jax, with_torch
from fastnn.augment import RandomAffine


def draw_task(X, y, rng, widest):
    """The estimator's name, its targets, its hidden layers, and a label for all three."""
    hidden = [log_uniform(rng, 2, widest) for _ in range(rng.integers(1, 3))]
    label = "-".join(map(str, hidden))
    if rng.random() < 0.5:
        return "MLPClassifier", y, hidden, f"{label}-{y.max() + 1}"
    return "MLPRegressor", np.sin(X[:, 0] / 3) + y.astype(X.dtype), hidden, f"{label}-1"


def rivals(kind, hidden, max_iter, **settings):
    """Ours and scikit-learn's, set to do the same work."""
    settings |= {"hidden_layer_sizes": hidden, "max_iter": max_iter, "tol": 0, "random_state": 0}
    peer = getattr(neural_network, kind)(**settings, momentum=0, n_iter_no_change=max_iter)
    return getattr(fastnn, kind)(**settings, standardize=False), peer


def both(name, ours, peer, method, *arguments):
    calls = (partial(getattr(model, method), *arguments) for model in (ours, peer))
    return Race(name, next(calls), "scikit-learn", next(calls))


@case(most_values=1_000_000)
def batches(X, y, rng):
    kind, y, hidden, label = draw_task(X, y, rng, 700)
    X, activation = X / X.std(), rng.choice(["relu", "tanh", "logistic"])
    size, most_rows = log_uniform(rng, 8, 1000), 2_000_000 // sum(hidden)
    for solver, batch_size in ("sgd", 1), ("sgd", size), ("adam", len(X)), ("adam", size):
        ours, peer = rivals(
            kind, hidden, 2, solver=solver, batch_size=batch_size, activation=activation
        )
        rows = slice(min(most_rows, 200 * batch_size))
        yield both(f"{label} {solver} batch {batch_size}", ours, peer, "fit", X[rows], y[rows])
    for n_rows in log_uniform(rng, 1, 500), most_rows:
        X_part, y_part = X[:n_rows], y[:n_rows]
        for method in "predict", "predict_proba":
            if hasattr(ours, method):
                yield both(f"{label} {method} {len(X_part)}", ours, peer, method, X_part)
        yield both(f"{label} partial_fit {len(X_part)}", ours, peer, "partial_fit", X_part, y_part)


@case(most_values=1_000_000)
def compiled(X, y, rng):
    _, y, hidden, _ = draw_task(X, y, rng, 300)
    X, size = np.float32(X / X.std()), min(log_uniform(rng, 8, 1000), len(X))
    classifies = y.dtype.kind != "f"  # two classes would have one output in fastnn, and two in JAX
    y = y + (np.arange(len(y)) % 2) if classifies else np.float32(y)
    sizes = X.shape[1], *hidden, y.max() + 1 if classifies else 1
    for solver, batch_size in ("sgd", 1), ("adam", size), ("adam", None):
        rows = slice(1000 * (batch_size or 20))
        job = X[rows], y[rows], start(*sizes), 5
        settings = {"solver": solver, "batch_size": batch_size, "learning_rate": 0.001}
        name = f"{'-'.join(map(str, sizes[1:]))} {solver} batch {batch_size or 'all'} in float32"
        yield Race(name, with_fastnn(*job, **settings), "JAX", with_jax(*job, **settings))


@case(most_values=300_000)
def gradient(X, y, rng):
    kind, y, hidden, label = draw_task(X, y, rng, 300)
    X, y = X[:5000] / X.std(), y[:5000]
    ours, peer = rivals(kind, hidden, 10, solver="lbfgs", activation="tanh")
    yield both(f"{label} lbfgs", ours, peer, "fit", X, y)
    for solver in "vlbp", "rprop", "scg", "cg":
        yield Race(f"{label} {solver}", partial(ours.set_params(solver=solver).fit, X, y))
    yield Race(f"{label} golden", partial(ours.set_params(line_search="golden").fit, X, y))


@case(most_values=200_000)
def second_order(X, y, rng):
    kind, targets, hidden, label = draw_task(X, y, rng, 20)
    X = X[:5000, :40] / X.std()
    model = getattr(fastnn, kind)(hidden, max_iter=3, tol=0, random_state=0)
    for solver, rows in ("lm", slice(len(X))), ("bayes", slice(len(X))), ("newton", slice(500)):
        model.set_params(solver=solver)
        yield Race(f"{label} {solver}", partial(model.fit, X[rows], targets[rows]))
    X, y, init = np.float32(X), np.float32(y[: len(X)]), start(X.shape[1], *hidden, 1)
    model = fastnn.MLPRegressor(hidden, solver="lm", init=init, standardize=False, max_iter=3)
    peer = with_torch(X, y, init, 3, "lm")
    yield Race(f"{hidden} lm in float32", partial(model.fit, X, y), "torch-lm", peer)


@case(most_values=200_000)
def practice(X, y, rng):
    kind, y, hidden, label = draw_task(X, y, rng, 200)
    X, y = X[:20_000] / X.std(), y[:20_000]
    ours, peer = rivals(
        kind, hidden, 5, solver="adam", activation="relu", batch_size=64, early_stopping=True
    )
    yield both(f"{label} early stopping", ours, peer, "fit", X, y)
    yield both(f"{label} sample_weight", ours, peer, "fit", X, y, 1.0 + np.arange(len(X)) % 3)
    yield Race(f"{label} input_noise", partial(ours.set_params(input_noise=0.1).fit, X, y))
    yield Race(f"{label} n_init", partial(ours.set_params(input_noise=0, n_init=4).fit, X, y))


@case(most_values=50_000)
def defaults(X, y, rng):
    kind, y, *_ = draw_task(X, y, rng, 2)
    peer = make_pipeline(StandardScaler(), getattr(neural_network, kind)(random_state=0))
    ours = getattr(fastnn, kind)(random_state=0)
    yield both(f"{kind} defaults", ours, peer, "fit", X[:2000], y[:2000])


@case(most_values=2_000_000)
def augment(X, y, rng):
    """SciPy is given one map for all the images, which spares it the drawing of them."""
    height = max(round(X.shape[1] ** 0.5), 2)
    images = X[:, : X.shape[1] // height * height].reshape(len(X), height, -1)
    ours, tilt = RandomAffine(images.shape[1:], 1), np.array([[1, 0.1], [-0.1, 1]])
    yield Race(
        f"RandomAffine {height} x {images.shape[2]}",
        partial(ours, images.reshape(len(X), -1), 0),
        "SciPy",
        lambda: [ndimage.affine_transform(image, tilt, order=1) for image in images],
    )

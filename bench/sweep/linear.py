"""ADALINE, the perceptron and the LMS filter."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.signal import lfilter
from sklearn import linear_model

from bench.sweep.cases import Race, case, log_uniform
from fastnn import Adaline, AdalineClassifier, LMSFilter, Perceptron

EPOCHS = {"max_iter": 5, "random_state": 0}
PLAIN_LMS = {"penalty": None, "learning_rate": "constant", "eta0": 1e-6, "tol": None, **EPOCHS}


def races(name, ours, peer, methods, X, y):
    for method in methods:
        arguments = (X, y) if "fit" in method else (X,)
        calls = [partial(getattr(model, method), *arguments) for model in (ours, peer)]
        yield Race(f"{name} {method}", calls[0], type(peer).__name__, calls[1])


@case(most_values=10_000_000)
def regression(X, y, rng):
    y = X @ rng.normal(size=X.shape[1]).astype(X.dtype) + y.astype(X.dtype)
    peer = linear_model.SGDRegressor(**PLAIN_LMS)
    yield from races("lms", Adaline(tol=0, **EPOCHS), peer, ["fit", "partial_fit", "predict"], X, y)
    peer = linear_model.Ridge(1e-6, solver="cholesky")
    yield from races("exact", Adaline("exact"), peer, ["fit"], X, y)


@case(most_values=5_000_000)
def classification(X, y, rng):
    ours = AdalineClassifier(tol=0, **EPOCHS)
    peer = linear_model.SGDClassifier("squared_error", **PLAIN_LMS)
    yield from races("lms", ours, peer, ["fit", "decision_function", "predict"], X, y)
    peer = linear_model.RidgeClassifier(1e-6, solver="cholesky")
    yield from races("exact", AdalineClassifier("exact"), peer, ["fit"], X, y)
    ours, peer = Perceptron(tol=0, **EPOCHS), linear_model.Perceptron(tol=None, **EPOCHS)
    yield from races("perceptron", ours, peer, ["fit", "partial_fit"], X, y)


@case(most_values=10_000_000)
def filters(X, y, rng):
    """The table's width is the number of taps, and its values are the signal."""
    n_taps, n_channels = X.shape[1], log_uniform(rng, 2, 100)
    x = np.random.default_rng(0).standard_normal(min(X.size, 100 * len(X)), X.dtype)
    d = np.roll(x, 1)

    def process(x, d, adapt=True, **options):
        return lambda: LMSFilter(n_taps, **options).process(x, d, adapt)

    def numba_peer(step, normalized):
        if not find_spec("numba"):
            return ()
        from bench.test_linear import numba_filter

        return "numba", partial(numba_filter(), x, d, n_taps, X.dtype.type(step), normalized)

    step = 0.1 / n_taps
    yield Race("normalised", process(x, d), *numba_peer(0.1, True))
    yield Race("plain", process(x, d, step_size=step, normalized=False), *numba_peer(step, False))
    yield Race("leaky", process(x, d, leakage=0.01))
    taps = x[:n_taps]
    yield Race("held", process(x, d, False, init=taps), "lfilter", partial(lfilter, taps, 1, x))
    yield Race("complex", process(x + 1j * x[::-1], d + 1j * d[::-1]))
    yield Race("16-bit", process(*np.int16([1000 * x, 1000 * d])))
    table = x[: len(x) - len(x) % n_channels].reshape(-1, n_channels)
    yield Race(f"{n_channels} channels", process(table, np.roll(table, 1, axis=0)))

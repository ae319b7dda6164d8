"""The LMS filter beside compiled loops, and the linear learners beside scikit-learn's."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn import linear_model

import fastnn


@cache
def echo(n_taps):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1_000_000))
    d = lfilter(rng.normal(size=n_taps) / np.sqrt(n_taps), 1, x) + 0.1 * noise
    return x.astype(np.float32), d.astype(np.float32)


@cache
def numba_filter():
    numba = pytest.importorskip("numba")

    @numba.njit(fastmath=True)
    def adapt(x, d, n_taps, step, normalized):
        padded = np.concatenate((np.zeros(n_taps - 1, x.dtype), x))
        w, y, e = np.zeros(n_taps, x.dtype), np.empty_like(d), np.empty_like(d)
        energy = 1e-6
        for t in range(len(d)):
            window, output = padded[t : t + n_taps], np.float32(0)
            for k in range(n_taps):
                output += w[k] * window[k]
            y[t], e[t], gain = output, d[t] - output, step
            if normalized:
                energy += x[t] * x[t]
                gain = step / np.float32(energy)
                energy -= window[0] * window[0]
            move = gain * e[t]
            for k in range(n_taps):
                w[k] += move * window[k]
        return y, e

    return adapt


@pytest.mark.parametrize("contender", ["fastnn", "numba"])
@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("n_taps", [32, 512])
def test_filter(race, n_taps, normalized, contender):
    x, d = echo(n_taps)
    step = 0.1 if normalized else 0.1 / n_taps
    name = f"L1 {'normalised ' if normalized else ''}LMS, {n_taps} taps"
    if contender == "numba":
        adapt = numba_filter()
        _, e = race(name, contender, lambda: adapt(x, d, n_taps, np.float32(step), normalized))
    else:
        lms = fastnn.LMSFilter(n_taps, step, normalized=normalized)
        _, e = race(name, contender, lambda: lms.reset().process(x, d))
    assert np.mean(e[100_000:] ** 2) < 0.0107  # the noise, and a misadjustment of 5%


@cache
def regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 50)).astype(np.float32)
    return X, (X @ rng.normal(size=50) + rng.normal(size=len(X))).astype(np.float32)


TEN_EPOCHS = {"max_iter": 10, "random_state": 0}
REGRESSORS = {
    ("LMS, 10 epochs", "fastnn"): fastnn.Adaline(learning_rate=1e-4, tol=0, **TEN_EPOCHS),
    ("LMS, 10 epochs", "SGDRegressor"): linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=2e-4, tol=None, **TEN_EPOCHS
    ),
    ("exact", "fastnn"): fastnn.Adaline("exact"),
    ("exact", "LinearRegression"): linear_model.LinearRegression(),
    ("exact", "Ridge, Cholesky"): linear_model.Ridge(0, solver="cholesky"),
}


@pytest.mark.parametrize(("task", "contender"), REGRESSORS)
def test_adaline(race, task, contender):
    X, y = regression()
    model = REGRESSORS[task, contender]
    race(f"L2 ADALINE 100,000 x 50, {task}", contender, lambda: model.fit(X, y))
    assert np.mean((model.predict(X) - y) ** 2) < 1.02


@pytest.mark.parametrize("contender", ["fastnn", "scikit-learn"])
def test_perceptron(race, usps, contender):
    X, y, X_test, y_test = usps
    if contender == "fastnn":
        model = fastnn.Perceptron(tol=0, **TEN_EPOCHS)
    else:
        model = linear_model.Perceptron(tol=None, n_jobs=-1, **TEN_EPOCHS)
    race("L3 perceptron, USPS, 10 epochs", contender, lambda: model.fit(X, y))
    assert model.score(X_test, y_test) > (0.9 if contender == "fastnn" else 0.85)

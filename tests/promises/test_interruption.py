"""Ctrl-C ends any job, and leaves a model that works or none."""

import threading
import time

import numpy as np
import pytest

import fastnn
from fastnn._core.threads import interruptible
from tests.promises.variants import answers, every, has_epochs, leaves
from tests.zoo import train

RNG = np.random.default_rng(0)
ENDLESS = 10**9


def repeated(n_rows, n_columns):
    return np.resize(RNG.random(100_003, np.float32), (n_rows, n_columns))


def started(name, X, y=None, **settings):
    return getattr(fastnn, name)(max_iter=0, n_threads=2, **settings).fit(X, y)


def long_map(mode, **settings):
    X = repeated(1_000_000, 4)
    start = X[:250_000].reshape(500, 500, 4)
    return lambda: fastnn.SelfOrganizingMap(mode=mode, init=start, **settings).fit(X)


def long_network(solver):
    X = repeated(1_000_000, 2)
    sizes = (50, 50) if solver == "lm" else (1000, 1000)
    return lambda: fastnn.MLPRegressor(sizes, solver=solver).fit(X, X[:, 0])


def long_inversion():
    X = repeated(200_000, 8)
    model = started("UpPropagation", X[:50], hidden_layer_sizes=(1000, 200), inversion_tol=0)
    return lambda: model.transform(X)


def long_lvq():
    X, y = repeated(1_000_000, 4), np.arange(1_000_000) % 2
    return lambda: fastnn.LVQClassifier(init=(X[:200_000], y[:200_000])).fit(X, y)


def long_recall():
    patterns = repeated(5, 100).round()
    return lambda: fastnn.Hopfield().fit(patterns).recall(patterns, 1.0, max_iter=ENDLESS)


def long_filter():
    x = repeated(4_000_000, 1)
    return lambda: fastnn.LMSFilter(500_000).process(x, x)


def long_art():
    X = repeated(100_000, 128) > 0.5
    return lambda: fastnn.ART1(0.99).fit(X)


# Each spends from many seconds to hours in one call of a kernel.
LONG_JOBS = {
    "online map": lambda: long_map("online"),
    "batch map": lambda: long_map("batch", metric="manhattan"),
    "adam": lambda: long_network("adam"),
    "lbfgs": lambda: long_network("lbfgs"),
    "lm": lambda: long_network("lm"),
    "inversion": long_inversion,
    "lvq": long_lvq,
    "recall": long_recall,
    "filter": long_filter,
    "art": long_art,
}


@pytest.mark.parametrize("name", LONG_JOBS)
def test_a_long_kernel_is_interrupted(name, alarm):
    job, start = LONG_JOBS[name](), time.thread_time()
    with pytest.raises(KeyboardInterrupt), alarm(0.15, KeyboardInterrupt):
        job()
    assert time.thread_time() - start < 5


def test_a_long_decomposition_is_interrupted(alarm):
    def work(matrix):
        threads.append(threading.current_thread())
        release.wait(60)

    release, threads = threading.Event(), []
    with pytest.raises(KeyboardInterrupt), alarm(0.2, KeyboardInterrupt):
        interruptible(work, np.empty((1000, 1000)))
    release.set()
    assert threading.current_thread() not in threads


@every(has_epochs)
def test_an_interrupted_fit_keeps_its_progress(variant):
    def interrupt(model, epoch):
        raise KeyboardInterrupt

    model, data = variant.make(callback=interrupt), variant.data()
    with pytest.raises(KeyboardInterrupt):
        train(model, *data)
    assert (model.n_iter_, model.stop_reason_) == (1, "interrupted")
    assert all(np.all(leaf == leaf) for leaf in leaves(answers(model, *data)).values())

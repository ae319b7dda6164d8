"""python -m bench.peak: the share of one core's peak that each main kernel reaches, in float32.

A job counts the multiply-adds of its textbook algorithm, or the bytes of its input. Where a fit has
a start, its time is taken off.
"""

import argparse
import os
from functools import partial
from timeit import repeat

import numpy as np

import fastnn
from bench.sweep.cases import make_table
from fastnn._core.matrices import product
from fastnn._core.threads import Team
from fastnn.reproduce.report import print_table


def seconds(call, *arguments):
    return min(repeat(partial(call, *arguments), number=1, repeat=5))


def an_epoch(make, *data, n_epochs=20):
    short, long = (seconds(make(max_iter=n).fit, *data) for n in (1, 1 + n_epochs))
    return (long - short) / n_epochs


def arithmetic():
    X, y = make_table(7000, 256, np.float32, seed=0)
    pixels, narrow = np.clip(X / X.std() + 0.3, 0, 1), np.tile(X[:, :32], (20, 1))
    A, signal = np.resize(X, (1000, 1000)), X.ravel()
    yield "product of 1,000 x 1,000 matrices", 1e9, seconds(product, A, A, Team())
    for k in 32, 12:
        make = partial(fastnn.UpPropagation, k, output_activation="logistic", tol=0)
        yield f"up-propagation's epoch, 256-{k}", 3 * X.size * k, an_epoch(make, pixels)
    make = partial(fastnn.SelfOrganizingMap, (20, 20))
    som, other = make(max_iter=2).fit(X), make(max_iter=2).fit(narrow)
    yield "table of distances, 400 units", 400 * X.size, seconds(som.transform, X)
    yield "winner search, 256 columns", 400 * X.size, seconds(som.predict, X)
    yield "winner search, 32 columns", 400 * narrow.size, seconds(other.predict, narrow)
    yield "online map", 2 * 400 * X.size, an_epoch(partial(make, mode="online"), X, n_epochs=3)
    make, y = partial(fastnn.MLPClassifier, 64, activation="tanh", tol=0), np.arange(len(y)) % 10
    for solver, size in ("sgd", 1), ("adam", 200):
        time = an_epoch(partial(make, solver=solver, batch_size=size), X, y, n_epochs=5)
        yield f"256-64-10, batches of {size}", len(X) * (2 * 256 * 64 + 3 * 64 * 10), time
    network = make(solver="adam", max_iter=1).fit(X, y)
    yield "256-64-10, prediction", len(X) * 266 * 64, seconds(network.predict, X)
    make = partial(
        fastnn.MLPRegressor, 20, activation="tanh", solver="adam", batch_size=None, tol=0
    )
    time = an_epoch(make, X[:1000, :8], X[:1000, 8], n_epochs=1000)
    yield "8-20-1, full batches", 1000 * (2 * 8 * 20 + 3 * 20), time
    time = seconds(fastnn.LMSFilter(512).process, signal, signal)
    yield "LMS filter, 512 taps", 2 * 512 * len(signal), time


def reading():
    for n_columns in 4, 400:
        X, y = make_table(50_000_000 // n_columns, n_columns, np.float32, seed=0)
        model = fastnn.Adaline("exact").fit(X[:1000], y[:1000])
        yield f"linear prediction, {n_columns} columns", X.nbytes, seconds(model.predict, X)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peak", type=float, help="G multiply-adds a second")
    parser.add_argument("bandwidth", type=float, help="GB a second")
    options, os.environ["OMP_NUM_THREADS"] = parser.parse_args(), "1"
    print_table(
        [
            {"kernel": name, "share": f"{work / time / 1e9 / most:.0%}", "of": kind}
            for jobs, most, kind in [
                (arithmetic, options.peak, "the peak"),
                (reading, options.bandwidth, "the bandwidth"),
            ]
            for name, work, time in jobs()
        ]
    )

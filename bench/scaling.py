"""python -m bench.scaling: how much large jobs gain from 2, 4, 8, ... threads."""

import timeit

import numpy as np

import fastnn
from bench.sweep.cases import make_table
from fastnn._core.threads import available_cores
from fastnn.reproduce.report import print_table


def jobs():
    X, y = make_table(200_000, 128, np.float32, seed=0)
    pixels = np.clip(X / X.std() + 0.3, 0, 1)
    patterns = np.random.default_rng(0).choice(np.int8([-1, 1]), (100, 4096))
    short = {"max_iter": 5, "tol": 0, "random_state": 0}
    generator = fastnn.UpPropagation(24, **short | {"max_iter": 30})
    som = fastnn.SelfOrganizingMap((20, 20), max_iter=5, random_state=0)
    mlp = fastnn.MLPClassifier((128,), solver="lbfgs", **short)
    memory = fastnn.Hopfield(rule="hebb", random_state=0).fit(patterns)
    deep = fastnn.UpPropagation(12, hidden_layer_sizes=256, **short)
    yield "UpPropagation.fit", generator, lambda model: model.fit(pixels)
    yield "UpPropagation.transform", generator, lambda model: model.transform(pixels[:50_000])
    yield "UpPropagation.fit, hidden layer", deep, lambda model: model.fit(pixels[:50_000])
    yield "SelfOrganizingMap.fit", som, lambda model: model.fit(X)
    yield "SelfOrganizingMap.predict", som, lambda model: model.predict(X)
    yield "MLPClassifier.fit, L-BFGS", mlp, lambda model: model.fit(X, y)
    yield "MLPClassifier.predict", mlp, lambda model: model.predict(X)
    yield "Hopfield.predict", memory, lambda model: model.predict(np.tile(patterns, (20, 1)))


def seconds(model, call, n_threads):
    model.set_params(n_threads=n_threads)
    return min(timeit.repeat(lambda: call(model), number=1, repeat=4))


if __name__ == "__main__":
    counts = [2**power for power in range(1, available_cores().bit_length())]
    rows = []
    for name, model, call in jobs():
        alone = seconds(model, call, 1)
        gains = {f"{n} threads": f"{alone / seconds(model, call, n):.1f}x" for n in counts}
        rows.append({"job": name, "1 thread": f"{1e3 * alone:.0f} ms", **gains})
    print_table(rows)

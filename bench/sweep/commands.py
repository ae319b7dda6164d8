"""The commands and model files, beside pandas, scikit-learn and joblib."""

from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer

import fastnn
from bench.sweep.cases import Race, case, log_uniform, with_gaps
from fastnn.cli import main

READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "npy": lambda path: pd.DataFrame(np.load(path)),
}
WRITERS = {
    "csv": partial(pd.DataFrame.to_csv, index=False),
    "parquet": pd.DataFrame.to_parquet,
    "npy": lambda frame, path: np.save(path, frame.to_numpy()),
}


def write(values, path):
    WRITERS[path.rpartition(".")[2]](pd.DataFrame(values).add_prefix("x"), path)


def read(path):
    return READERS[path.rpartition(".")[2]](path)


def command(line):
    with redirect_stdout(StringIO()):
        assert main(line.split()) == 0


def fit_and_apply(suffix, X, model, peer, method, peer_method):
    """Each side reads the table, and writes or reads its own model file."""
    data, out = f"data.{suffix}", f"out.{suffix}"
    name, peer_name = model.split()[0], type(peer).__name__

    def peer_fit():
        joblib.dump(peer.fit(read(data)), "peer.joblib")

    def peer_apply():
        write(getattr(joblib.load("peer.joblib"), peer_method)(read(data)), out)

    with TemporaryDirectory() as folder, chdir(folder):
        write(X, data)
        ours = partial(command, f"fit {name} {data} -o m.npz --set {model.removeprefix(name)}")
        yield Race(f"fit {name} {suffix}", ours, peer_name, peer_fit, has_reference=False)
        ours = partial(command, f"{method} m.npz {data} -o {out}")
        yield Race(f"{method} {suffix}", ours, peer_name, peer_apply, has_reference=False)


@case(most_values=1_000_000)
def predict(X, y, rng):
    k = log_uniform(rng, 2, 50)
    model = f"CompetitiveLayer n_units={k} max_iter=10 tol=0 random_state=0"
    peer = KMeans(k, max_iter=10, tol=0, random_state=0)
    for suffix in READERS:
        yield from fit_and_apply(suffix, X, model, peer, "predict", "predict")


@case(most_values=1_000_000)
def transform(X, y, rng):
    k = log_uniform(rng, 1, min(48, X.shape[1] - 1))
    model = f"UpPropagation n_components={k} standardize=false"
    for suffix in READERS:
        yield from fit_and_apply(suffix, X, model, PCA(k), "transform", "transform")


@case(most_values=100_000)
def impute(X, y, rng):
    """KNNImputer does all its work on the rows to fill, so its `fit` is no peer of ours."""
    model, X = "SelfOrganizingMap random_state=0", with_gaps(X[:2000])
    X = X[~np.isnan(X).all(axis=1)]  # in a CSV file these would be blank rows
    for suffix in READERS:
        for race in fit_and_apply(suffix, X, model, KNNImputer(), "impute", "transform"):
            if race.name.startswith("fit"):
                race.ours()
                race.peer()
            else:
                yield race


@case(most_values=5_000_000)
def model_files(X, y, rng):
    hidden = [log_uniform(rng, 4, 500) for _ in range(1 + rng.integers(2))]
    models = {
        "map": fastnn.SelfOrganizingMap(max_iter=1).fit(X),
        "network": fastnn.MLPClassifier(hidden, solver="adam", max_iter=1).fit(X[:999], y[:999]),
    }
    with TemporaryDirectory() as folder, chdir(folder):
        for name, model in models.items():
            calls = partial(fastnn.save, model, "m.npz"), partial(joblib.dump, model, "m.joblib")
            yield Race(f"save {name}", calls[0], "joblib", calls[1], has_reference=False)
            calls = partial(fastnn.load, "m.npz"), partial(joblib.load, "m.joblib")
            yield Race(f"load {name}", calls[0], "joblib", calls[1], has_reference=False)

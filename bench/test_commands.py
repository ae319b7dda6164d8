"""The real command, in a process of its own: beside plain scripts, and on a large CSV file."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import fastnn
from bench.sweep.cases import make_table

# A child's peak starts from its parent's size, so a small process stands between the two.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
FASTNN = Path(sys.executable).with_name("fastnn")
FIT = """import joblib, pandas, sklearn.cluster
model = sklearn.cluster.KMeans(8, max_iter=10, tol=0).fit(pandas.read_csv("data.csv"))
joblib.dump(model, "m.joblib")"""
PREDICT = """import joblib, pandas
units = joblib.load("m.joblib").predict(pandas.read_csv("data.csv"))
pandas.DataFrame({"unit": units}).to_csv("out.csv", index=False)"""
SEARCH = """import fastnn, pandas, sklearn.datasets, sklearn.model_selection
grid = {"rule": ["lvq1", "glvq"], "random_state": range(40)}
search = sklearn.model_selection.GridSearchCV(fastnn.LVQClassifier(), grid, n_jobs=-1, refit=False)
search.fit(*sklearn.datasets.load_iris(return_X_y=True))
pandas.DataFrame(search.cv_results_).to_csv("results.csv")"""
EXPERIMENT = """seeds = 40
data = { builtin = "iris" }
split = { folds = 5 }
models = [{ model = "LVQClassifier", grid = { rule = ["lvq1", "glvq"] } }]"""


def write_table(path, n_rows):
    """Every number has all its digits, which makes a million rows 620 MB."""
    X, _ = make_table(n_rows, 32, "float64", seed=0)
    csv.write_csv(pa.table({f"x{j}": column for j, column in enumerate(X.T)}), path)
    return X


def run(contender, line, script, folder):
    call = [FASTNN, *line.split()] if contender == "fastnn" else [sys.executable, "-c", script]
    subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def peak_bytes(*arguments):
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, FASTNN, *arguments]))
    return peak if sys.platform == "darwin" else 1024 * peak


def test_help(race):
    shown = race("fastnn --help", "fastnn", lambda: subprocess.check_output([FASTNN, "--help"]))
    assert b"predict" in shown


@pytest.mark.parametrize("contender", ["fastnn", "pandas and KMeans"])
@pytest.mark.parametrize("n_rows", [1000, 200_000])
@pytest.mark.parametrize("command", ["fit", "predict"])
def test_command(race, tmp_path, command, n_rows, contender):
    write_table(tmp_path / "data.csv", n_rows)
    line = "fit CompetitiveLayer data.csv --set n_units=8 max_iter=10 tol=0 -o m.npz"
    fit = partial(run, contender, line, FIT, tmp_path)
    predict = partial(run, contender, "predict m.npz data.csv -o out.csv", PREDICT, tmp_path)
    fit()
    race(f"fastnn {command}, {n_rows:,} x 32 CSV", contender, fit if command == "fit" else predict)
    predict()
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + n_rows


@pytest.mark.parametrize("contender", ["fastnn", "GridSearchCV"])
def test_many_small_runs(race, tmp_path, contender):
    def search():
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        run(contender, "run e.toml -o .", SEARCH, tmp_path)

    (tmp_path / "e.toml").write_text(EXPERIMENT)
    race("fastnn run, 400 small runs", contender, search)
    assert "glvq" in (tmp_path / "results.csv").read_text()


def test_a_million_rows_to_a_map(benchmark, tmp_path, capsys):
    data, model = tmp_path / "data.csv", tmp_path / "map.npz"
    X = write_table(data, 1_000_000)
    benchmark.group, benchmark.name = "1,000,000 x 32 CSV to a default map", "fastnn"
    peak = benchmark.pedantic(peak_bytes, ("fit", "SelfOrganizingMap", data, "-o", model))
    data.unlink()
    with capsys.disabled():
        print(f"\nPeak memory: {peak / 1e6:.0f} MB, {peak / X.nbytes:.2f} times the array")
    assert peak < 3 * X.nbytes
    som = fastnn.load(model)
    assert len(som.labels_) == len(X)
    errors = np.linalg.norm(X[::100] - som.prototypes_[som.labels_[::100]], axis=1)
    assert errors.mean() < np.linalg.norm(X[::100] - X.mean(axis=0), axis=1).mean() / 2

"""The real command, in a process of its own: its start, and a map of a large CSV file."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import fastnn
from bench.sweep.cases import make_table

# A child's peak starts from its parent's size, so a small process stands between the two.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
FASTNN = Path(sys.executable).with_name("fastnn")


def peak_bytes(*arguments):
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, FASTNN, *arguments]))
    return peak if sys.platform == "darwin" else 1024 * peak


def test_help(race):
    shown = race("fastnn --help", "fastnn", lambda: subprocess.check_output([FASTNN, "--help"]))
    assert b"predict" in shown


def test_a_million_rows_to_a_map(benchmark, tmp_path, capsys):
    """Every number has all its digits, which makes the file 620 MB."""
    X, _ = make_table(1_000_000, 32, "float64", seed=0)
    data, model = tmp_path / "data.csv", tmp_path / "map.npz"
    csv.write_csv(pa.table({f"x{j}": column for j, column in enumerate(X.T)}), data)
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

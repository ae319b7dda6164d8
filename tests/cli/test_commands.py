import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnn
from fastnn._core.catalog import parse_value
from fastnn.cli.pictures import _panels
from fastnn.tables import Format, Table
from tests import zoo


def real(*arguments):
    script = Path(sys.executable).with_name("fastnn")
    return subprocess.run([script, *arguments], capture_output=True, text=True, check=False)


@pytest.fixture
def table(command, rng):
    """data.csv, and a map of it."""
    frame = pd.DataFrame(rng.normal(size=(40, 3)).round(3), columns=["a", "b", "c"])
    frame.insert(1, "kind", np.resize(["x", "y"], 40))
    frame.to_csv("data.csv", index=False)
    command("fit SelfOrganizingMap data.csv --target kind --set shape=2,3 -o map.npz")
    return frame


@zoo.every_model
def test_every_model_goes_from_a_table_to_what_python_gives(name, command):
    X, y = zoo.examples(name)
    frame, settings = (
        pd.DataFrame(zoo.named(X)).rename(columns=str),
        zoo.make(name).get_params(False),
    )
    targets = pd.DataFrame(y).add_prefix("y")
    pd.concat([frame, targets], axis=1).to_parquet("data.parquet")
    options = " ".join(f'--set "{key}={value!r}"' for key, value in settings.items())
    options += "".join(f" --target {column}" for column in targets)
    command(f"fit {name} data.parquet {options} -o m.npz")

    model = zoo.fitted(name)
    method = "transform" if name == "UpPropagation" else "predict"
    command(f"{method} m.npz data.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet").to_numpy()
    if name == "LMSFilter":
        assert_allclose(found[:, 0], np.convolve(X, model.taps_)[: len(X)])
    else:
        assert_array_equal(found, getattr(model, method)(frame).reshape(len(X), -1))
    assert command("info m.npz").out.startswith(f"{name}, saved by")


@pytest.mark.parametrize("name", ["SelfOrganizingMap", "UpPropagationClassifier", "Hopfield"])
def test_plot(name, command):
    X, y = zoo.examples(name)
    frame = pd.DataFrame(X[:, :2], columns=["$a^$", "b"])
    fastnn.save(zoo.train(zoo.make(name), frame, y), "m.npz")
    command("plot m.npz -o picture.svg")
    assert "$a^$" in Path("picture.svg").read_text()


@zoo.every_model
def test_every_model_has_something_to_draw(name):
    assert _panels(zoo.fitted(name))


def test_columns_are_matched_by_name(table, command):
    expected = fastnn.load("map.npz").predict(table[["a", "b", "c"]])
    table.iloc[:, ::-1].rename(columns=str.upper).assign(note="hm").to_csv("new.csv")
    _, out, err = command("predict map.npz new.csv")
    assert out.split() == ['"unit"', *map(str, expected)]
    assert err == "fastnn: note: new.csv: the model does not use column 1, 'note'.\n"
    table.drop(columns="b").to_csv("new.csv", index=False)
    assert "needs the column 'b'" in command("predict map.npz new.csv", 1).err


def test_without_names_columns_go_by_position(table, command):
    expected = command("transform map.npz data.csv").out
    table.to_csv("all.csv", index=False, header=False)
    np.save("features.npy", table[["a", "b", "c"]])
    assert command("transform map.npz all.csv").out == expected
    assert command("transform map.npz features.npy").out == expected
    assert "takes 3 columns, but there are 2" in command("impute map.npz all.csv --drop 1 2", 1).err


@pytest.mark.parametrize("name", ["a.csv", "new/a.TSV", "a.tsv.gz", "a.parquet", "a.npy"])
def test_impute_changes_only_the_gaps(table, command, name):
    table.loc[3, "b"] = np.nan
    table.to_csv("gaps.csv", index=False)
    command(f"impute map.npz gaps.csv -o {name}")
    expected = fastnn.load("map.npz").impute(table[["a", "b", "c"]])
    assert_array_equal(Table(Path(name), Format()).read(range(3)).X, expected)


def test_a_link_is_written_through_and_a_dash_is_the_standard_output(table, command):
    Path("link.csv").symlink_to("out.csv")
    command("predict map.npz data.csv -o link.csv")
    assert Path("out.csv").read_text() == command("predict map.npz data.csv -o -").out
    Path("latest.npz").symlink_to("map.npz")
    command("fit --target kind Perceptron data.csv -o latest.npz")
    assert isinstance(fastnn.load("map.npz"), fastnn.Perceptron)


def test_probabilities(table, command):
    command("fit MLPClassifier data.csv --target kind --set max_iter=5 -o m.npz")
    found = pd.read_csv(io.StringIO(command("predict m.npz data.csv --proba").out))
    assert list(found) == ["kind", "p(x)", "p(y)"]
    assert_allclose(found.iloc[:, 1:], fastnn.load("m.npz").predict_proba(table[["a", "b", "c"]]))


def test_progress_shows_on_a_terminal_only(table, command, monkeypatch):
    line = "fit SelfOrganizingMap data.csv --drop kind -o m.npz"
    assert command(line).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "20/20" in command(line).err
    assert not fastnn.load("m.npz").verbose


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit mlpclassifier data.csv -o m.npz", "Did you mean MLPClassifier?"),
        ("fit MLPClassifier data.csv -o m.npz", "needs --target"),
        ("fit MLPClassifier data.csv --target sort -o m.npz", "no column 'sort'"),
        ("fit CompetitiveLayer data.csv --set n_unit=2 -o m.npz", "Did you mean n_units?"),
        ("fit CompetitiveLayer data.csv --drop 2 --set n_units=two -o m.npz", "n_units must be"),
        ("fit CompetitiveLayer absent.csv -o m.npz", "absent.csv: No such file"),
        ("fit CompetitiveLayer data.csv --encoding klingon -o m.npz", "unknown encoding"),
        ("predict map.npz data.csv -o data.csv", "would be overwritten"),
        ("predict map.npz data.csv -o .", "not a plain file"),
        ("predict map.npz data.csv --proba", "has no predict_proba"),
        ("predict data.csv map.npz", "not a fastnn model file"),
        ("predict map.npz data.csv -o out.xlsx", "workbooks are not written"),
        ("info mlpclassifier", "Did you mean MLPClassifier?"),
        ("plot map.npz -o map.doc", "not supported"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(table, command, line, message):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    [error] = command(line, 1).err.splitlines()
    assert message in error
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("10,10", (10, 10)),
        ("1e-3", 0.001),
        ("-1", -1),
        ("none", None),
        ("tanh,relu", ("tanh", "relu")),
        ("lvq2.1", "lvq2.1"),
        ("k-means++", "k-means++"),
        ("{'a': 2}", {"a": 2}),
        ("os.remove('x')", "os.remove('x')"),
    ],
)
def test_values_of_settings(text, value):
    assert parse_value(text) == value


def test_info(command):
    assert "SelfOrganizingMap" in command("info").out
    assert "vigilance" in command("info ART1").out


def test_exit_codes_of_the_real_command(tmp_path):
    usage, absent = real("fit"), real("info", tmp_path / "absent.npz")
    assert (usage.returncode, usage.stderr.count("\n")) == (2, 1)
    assert (absent.returncode, absent.stderr.count("\n")) == (1, 1)


def test_the_real_command_does_without_pandas_and_scipys_statistics(command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    frame = pd.DataFrame({"x": [0, 1, 5, 6], "kind": list("aabb")})
    frame.to_parquet("data.parquet")
    fitted = real("fit", "MLPClassifier", "data.parquet", "--target", "kind", "-o", "m.npz")
    frame.to_csv("data.csv", index=False)
    applied = real("predict", "m.npz", "data.csv")
    assert applied.stdout.replace('"', "").split() == ["kind", *"aabb"]
    for imports in (fitted.stderr, applied.stderr):
        assert "sklearn.base" in imports
        assert "pandas.core" not in imports
        assert "scipy.stats." not in imports
    coder = fastnn.UpPropagation(n_components=1, max_iter=1).set_output(transform="pandas")
    fastnn.save(coder.fit(frame.assign(kind=[1, 0, 2, 4])), "m.npz")
    frame.assign(kind=1).to_csv("data.csv", index=False)
    assert len(real("transform", "m.npz", "data.csv").stdout.split()) == 5


def test_help_loads_nothing_slow(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    shown = real("fit", "--help")
    assert shown.returncode == 0
    assert "SelfOrganizingMap" in shown.stdout
    assert "argparse" in shown.stderr
    assert "numpy" not in shown.stderr

import _thread
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_score

import fastnn
from fastnn.experiments import Results, workers
from fastnn.experiments.description import describe
from fastnn.experiments.runs import execute, plan

X, y = load_iris(return_X_y=True)
EXPERIMENT = """
seeds = [3, 4]
scores = ["accuracy"]

[data]
path = "iris.csv"
target = "kind"

[split]
folds = 2

[[models]]
model = "LVQClassifier"
set = { max_iter = 3 }
grid = { rule = ["lvq1", "glvq"] }
"""
MAPS = """
seeds = 12
data = { builtin = "iris" }
models = [{ model = "SelfOrganizingMap", set = { mode = "online" }, grid = { max_iter = [200] } }]
"""
ENDLESS = MAPS.replace("12", "6").replace("200", "200, 1_000_000")
EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.toml"))
RUN = "run study/e.toml -j 1 -o out"


@pytest.fixture
def study(command, monkeypatch):
    """Writes the experiment, with replacements. Drawing takes time, so it is left to one test."""
    monkeypatch.setattr(Results, "plot", lambda _: Figure((1, 1)))
    Path("study").mkdir()
    pd.DataFrame(X, columns=list("abcd")).assign(kind=y).to_csv("study/iris.csv", index=False)

    def write(*changes, text=EXPERIMENT):
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        Path("study/e.toml").write_text(text)

    write()
    return write


def stored():
    return {file: file.stat().st_mtime_ns for file in Path("out/runs").glob("*.json")}


def test_results_are_those_of_scikit_learn(study, command):
    assert "8 runs, 8 of them new" in command(RUN).out
    runs, summary = pd.read_csv("out/results.csv"), pd.read_csv("out/summary.csv")
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    for row in summary.itertuples():
        models = [fastnn.LVQClassifier(row.rule, max_iter=3, random_state=seed) for seed in (3, 4)]
        expected = np.ravel([cross_val_score(model, X, y, cv=folds) for model in models])
        assert runs.accuracy[runs.rule == row.rule].tolist() == pytest.approx(expected)
        assert row.accuracy_mean == pytest.approx(expected.mean())
        assert row.accuracy_std == pytest.approx(expected.std(ddof=1))
    assert runs.seed.tolist() == [3, 3, 4, 4] * 2
    assert runs.versions.str.contains(fastnn.__version__).all()


@pytest.mark.parametrize(
    ("change", "n_new"),
    [
        (('"lvq1", "glvq"', '"glvq", "lvq1"'), 0),
        (("[3, 4]", "[3, 4, 5]"), 4),
        (('"lvq1"', '"lvq3"'), 4),
        (("max_iter = 3", "max_iter = 4"), 8),
        (("folds = 2", "folds = 2\nseed = 1"), 8),
        (('target = "kind"', 'target = "kind"\ndrop = "a"'), 8),
        (('"accuracy"', '"f1_macro"'), 8),
    ],
)
def test_only_what_has_changed_is_run_again(study, command, change, n_new):
    command(RUN)
    study(change)
    assert f" {n_new} of them new" in command(RUN).out


def test_changed_data_is_never_served_an_old_result(study, command):
    command(RUN)
    data = Path("study/iris.csv")
    data.write_text(data.read_text().replace("5.1", "5.2", 1))
    assert "8 of them new" in command(RUN).out


def test_a_failed_run_is_recorded_and_the_others_go_on(study, command):
    study(('"lvq1"', '"lvq9"'))
    assert "4 of 8 runs failed" in command(RUN, 1).err
    runs = pd.read_csv("out/results.csv")
    assert runs.error[:4].str.contains("lvq9").all()
    assert runs.accuracy[4:].min() > 0.8
    assert " 0 of them new" in command(RUN, 1).out
    assert " 4 of them new" in command(f"{RUN} --retry-failed", 1).out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("seeds", "seed"), "Did you mean seeds?"),
        (("target", "label"), "[data] has no key 'label'"),
        (("folds = 2", "fold = 2"), "Did you mean folds?"),
        (("folds = 2", "folds = 2\ntest_fraction = 0.5"), "only one of"),
        (("grid", "grids"), "Did you mean grid?"),
        (("rule =", "rules ="), "LVQClassifier has no parameter 'rules'"),
        (("max_iter", "random_state"), "seeds decides it"),
        (('["lvq1", "glvq"]', '"lvq1"'), "must be a list"),
        (('"lvq1"', '"glvq"'), "twice"),
        (("accuracy", "acuracy"), "Did you mean accuracy?"),
        (("accuracy", "topographic_error"), "cannot be scored"),
        (('target = "kind"', ""), "need a target"),
        (("[3, 4]", "900_000"), "more than 1,000,000 runs"),
        (("[[models]]", "[models]"), "[[models]]"),
        (("[split]", "[split"), "line 9"),
        (("folds = 2", "folds =\xa02"), r"'folds =\xa02'"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(study, command, change, message):
    study(change)
    assert message in command(RUN, 1).err
    assert not Path("out").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_as_the_cause(study, command, encoding):
    Path("study/e.toml").write_text(f"# café{EXPERIMENT}", encoding)
    assert "e.toml is not in UTF-8" in command(RUN, 1).err


def test_a_test_file_is_matched_by_name(study, command):
    pd.read_csv("study/iris.csv").iloc[::3, ::-1].assign(e=1).to_csv("study/test.csv", index=False)
    study(("[split]\nfolds = 2", 'test_path = "test.csv"'))
    assert "does not use column 'e'" in command(RUN).err
    model = fastnn.LVQClassifier("lvq1", max_iter=3, random_state=3).fit(X, y)
    assert pd.read_csv("out/results.csv").accuracy[0] == pytest.approx(model.score(X[::3], y[::3]))


def test_from_python_with_arrays(tmp_path):
    grid = {"hidden_layer_sizes": [(2,), (2, 2)], "batch_size": ["None"]}
    experiment = {
        "data": {"X": X[:, 1:], "y": X[:, 0]},
        "split": {"test_fraction": 0.2, "shuffle": False},
        "scores": ["mean_squared_error"],
        "models": [{"model": "MLPRegressor", "set": {"max_iter": 5}, "grid": grid}],
    }
    results = fastnn.experiments.run(experiment, tmp_path, jobs=1)
    model = fastnn.MLPRegressor((2,), max_iter=5, batch_size=None, random_state=0)
    errors = model.fit(X[:120, 1:], X[:120, 0]).predict(X[120:, 1:]) - X[120:, 0]
    assert results.runs.mean_squared_error[0] == pytest.approx(np.mean(errors**2))
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")
    drawn = results.plot().axes[0]
    assert drawn.lines[0].get_xdata().tolist() == results.runs.mean_squared_error.tolist()
    grid["callback"] = [print]
    with pytest.raises(ValueError, match="callback is a function"):
        fastnn.experiments.run(experiment, tmp_path)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda p: p.stem)
def test_the_examples_run(path):
    data, runs = plan(describe(path))
    for run in {run.candidate.name: run for run in runs}.values():
        run.candidate.model.set_params(max_iter=2)
        assert execute(run, data, 1)[1]["error"] is None


def test_a_run_that_kills_its_process_fails_alone(study, command, monkeypatch):
    def execute_or_die(run, *others):
        if run.fold == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return execute(run, *others)

    study(("[3, 4]", "1"), ('"lvq1", ', ""))
    monkeypatch.setattr(workers, "execute", execute_or_die)
    monkeypatch.setattr(workers, "available_cores", lambda: 5)
    assert "process died" in command("run study/e.toml -j 2 -o out", 1).err
    runs = pd.read_csv("out/results.csv")
    assert runs.error.dropna().index.tolist() == [1]
    assert set(runs.n_threads.dropna()) == {2}


@pytest.mark.parametrize("forks", sorted({workers.FORKS, False}))
def test_workers_give_the_same_scores(study, command, monkeypatch, forks):
    monkeypatch.setattr(workers, "FORKS", forks)
    monkeypatch.setattr(workers, "available_cores", lambda: 2)
    command(RUN)
    command("run study/e.toml -o other")
    here, there = (pd.read_csv(f"{folder}/results.csv") for folder in ("out", "other"))
    assert here.accuracy.tolist() == there.accuracy.tolist()
    assert set(there.n_threads) == {1}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def has_forked(process):
    if not Path("out/runs").exists():  # an editable install forks at import, to rebuild
        return False
    with suppress(psutil.NoSuchProcess):
        return any(child.cmdline() == process.cmdline() for child in process.children())


def stop_the_real_command(when, send, sign):
    """Its exit code and errors, once it has left no process behind."""
    with subprocess.Popen(
        [Path(sys.executable).with_name("fastnn"), "run", "study/e.toml", "-j2", "-o", "out"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        family = psutil.Process(process.pid)
        wait_for(lambda: when(family))
        children = family.children(recursive=True)
        send(process.pid, sign)
        code = process.wait()
        wait_for(lambda: all(map(has_ended, children)))
        return code, process.stderr.read()


@pytest.mark.skipif(workers.available_cores() < 2 or not workers.FORKS, reason="nothing forks")
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
def test_stopping_while_the_workers_start(study, sign):
    study(text=ENDLESS)
    send = os.killpg if sign == signal.SIGINT else os.kill
    found = stop_the_real_command(has_forked, send, sign)
    assert sign != signal.SIGINT or found == (130, "fastnn: interrupted.\n")


def test_ctrl_c_is_held_back_whichever_thread_takes_it():
    steps, handler = [], signal.signal(signal.SIGINT, lambda *_: steps.append("interrupted"))
    try:
        with workers._ctrl_c_held_back():
            _thread.interrupt_main()
            time.sleep(0.01)
            steps.append("forked")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert steps == ["forked", "interrupted"]


@pytest.mark.parametrize(
    ("send", "sign", "code"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)]
)
def test_the_real_command_resumes_with_nothing_lost_or_repeated(study, command, send, sign, code):
    study(text=ENDLESS)
    found, errors = stop_the_real_command(lambda _: stored(), send, sign)
    assert found == code
    assert sign != signal.SIGINT or errors == "fastnn: interrupted.\n"
    before = stored()
    study(text=MAPS)
    assert f"12 runs, {12 - len(before)} of them new" in command(RUN).out
    assert before.items() < stored().items()
    assert pd.read_csv("out/results.csv").seed.tolist() == list(range(12))

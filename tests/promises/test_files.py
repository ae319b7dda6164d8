"""A file with random changes is read or refused. FASTNN_TRIALS sets the number of changes."""

import json
import tomllib
from contextlib import suppress

import numpy as np
import pytest

import fastnn
from fastnn.experiments.description import describe
from fastnn.experiments.runs import plan
from tests.promises.test_hostile import N_TRIALS, is_clear
from tests.promises.test_tampering import paths, replaced, use
from tests.promises.variants import MAIN_VARIANTS, every

STRANGERS = (
    *(None, True, 0, 1, 3, -1, 10**12, 10**30, 0.5, 1e300, float("inf"), float("nan")),
    *("", "auto", "none", "f(", "Hopfield", "RandomAffine()", "RandomAffine(1, 2, 3)", "{[]: 1}"),
    *([], [[]], [1, "a"], [0, 0], {}, {"a": 1}, {"float": "nan"}, {"tuple": [2, 2]}),
)
EXPERIMENT = """
seeds = [3, 4]
scores = ["accuracy"]
data = { path = "table.csv", target = "kind", drop = ["c"] }
split = { folds = 2, shuffle = true, seed = 1 }

[[models]]
model = "UpPropagationClassifier"
name = "generative"
set = { estimator = "UpPropagation(2)", estimator__alpha = 0.1 }
grid = { strategy = ["joint", "per_class"] }
"""


def mutated(tree, rng):
    places = list(paths(tree))
    path, stranger = places[rng.integers(len(places))], STRANGERS[rng.integers(len(STRANGERS))]
    return replaced(tree, path, lambda _: stranger)


@every(among=MAIN_VARIANTS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_model_file_with_fitting_checksums(variant, rng, tmp_path):
    path, data = tmp_path / "model.npz", variant.data()
    fastnn.save(variant.fitted(), path)
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    for _ in range(N_TRIALS // 2):
        changed = mutated(header, rng)
        np.savez(path, header=json.dumps(changed).encode(), **arrays)
        with suppress(fastnn.model_files.ModelFileError):
            model = fastnn.load(path)
            vars(model).update({k: 1 for k in ("max_iter", "n_init") if k in vars(model)})
            use(model, data)


def test_an_experiment(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{i},{i % 3},{i % 5},{'xy'[i % 2]}" for i in range(12)]
    (tmp_path / "table.csv").write_text("\n".join(["a,b,c,kind", *rows]))
    experiment = tomllib.loads(EXPERIMENT)
    assert len(plan(describe(experiment))[1]) == 8
    for _ in range(5 * N_TRIALS):
        changed = mutated(experiment, rng)
        try:
            plan(describe(changed))
        except Exception as error:
            if not (is_clear(error) or isinstance(error, OSError)):
                error.add_note(str(changed))
                raise

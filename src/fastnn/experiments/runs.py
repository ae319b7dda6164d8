"""One run: a model, fitted with one seed to one split, and scored."""

import hashlib
import json
import platform
import time
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
import sklearn
from sklearn.base import clone

import fastnn
from fastnn._core.kernels import active_kernels
from fastnn.experiments import scores
from fastnn.experiments.data import Data, load
from fastnn.experiments.description import Candidate, Description
from fastnn.model_files.coding import Encoder
from fastnn.tables import roles

# A run's key, and its record.
Outcome: TypeAlias = tuple[str, dict[str, Any]]


class Run(NamedTuple):
    key: str  # a digest of everything that decides the result
    candidate: Candidate
    seed: int
    fold: int


def plan(description: Description) -> tuple[Data, list[Run]]:
    settings = [_digest(each.model, each.scores) for each in description.candidates]
    data = load(description)
    values = _digest(data.X, data.y, fastnn.__version__)
    splits = [_digest(values, *split) for split in data.splits]
    return data, [
        Run(_digest(setting, seed, split), candidate, seed, fold)
        for candidate, setting in zip(description.candidates, settings, strict=True)
        for seed in description.seeds
        for fold, split in enumerate(splits)
    ]


def _digest(*values: Any) -> str:
    encoder = Encoder()
    tree = encoder.value(values, "")
    if encoder.functions:
        raise ValueError(
            f"{encoder.functions[0].rpartition('/')[2]} is a function. An experiment cannot tell "
            f"when one has changed, so it takes none."
        )
    sha = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for _, array in sorted(encoder.arrays.items()):
        sha.update(json.dumps([array.dtype.str, array.shape]).encode())
        sha.update(array.ravel().view(np.uint8).data)
    return sha.hexdigest()[:32]


def execute(run: Run, data: Data, n_threads: int) -> Outcome:
    """An error is a result like any other."""
    try:
        model = _prepared(run.candidate.model, {"random_state": run.seed, "n_threads": n_threads})
        train, test = map(data.take, data.splits[run.fold])
        started = time.perf_counter()
        roles.train(model, train)
        fitted = time.perf_counter()
        measured = {name: scores.measure(model, name, test) for name in run.candidate.scores}
        scored = time.perf_counter()
    except Exception as error:
        return failure(run, error)
    return run.key, {
        **measured,
        "fit_seconds": fitted - started,
        "score_seconds": scored - fitted,
        "n_iter": int(model.n_iter_) if np.isscalar(getattr(model, "n_iter_", None)) else None,
        "stop_reason": getattr(model, "stop_reason_", None),
        "error": None,
        "n_threads": n_threads,
        **_versions(),
    }


def failure(run: Run, error: BaseException) -> Outcome:
    return run.key, {
        "error": " ".join([f"{type(error).__name__}:", *str(error).split()])
    } | _versions()


def _prepared(model: Any, values: dict[str, int]) -> Any:
    model = clone(model)
    names = {name: name.rpartition("__")[2] for name in model.get_params()}
    return model.set_params(
        **{name: values[last] for name, last in names.items() if last in values}
    )


def _versions() -> dict[str, str]:
    return {
        "kernels": active_kernels(),
        "versions": (
            f"fastnn {fastnn.__version__}, numpy {np.__version__}, scipy {scipy.__version__}, "
            f"scikit-learn {sklearn.__version__}, python {platform.python_version()}"
        ),
    }

"""Whatever is given, the result is finite or a clear error: never a crash, a hang or NaN.

FASTNN_TRIALS sets the number of trials for each variant.
"""

import os
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.utils.validation import has_fit_parameter

import fastnn
from tests.promises.test_inputs import LAYOUTS
from tests.promises.variants import every, leaves, questions
from tests.zoo import BINARY, train

N_TRIALS = int(os.environ.get("FASTNN_TRIALS", 12))
CHECKERS = tuple(str(Path(package.__file__).parent) for package in (fastnn, sklearn))
SPOILERS = {
    "as it is": lambda X, rng: X,
    "zeros": lambda X, rng: 0 * X,
    "constant": lambda X, rng: 0 * X + 1,
    "constant columns": lambda X, rng: np.where(rng.random(X.shape[1]) < 0.5, 1, X),
    "equal columns": lambda X, rng: X[:, np.arange(X.shape[1]) // 2],
    "equal rows": lambda X, rng: X[np.arange(len(X)) % 2],
    "binary": lambda X, rng: X.round(),
    "huge": lambda X, rng: X * 1e30,
    "tiny": lambda X, rng: X * 1e-30,
    "largest": lambda X, rng: (2 * X - 1) * np.finfo(X.dtype).max,
    "denormal": lambda X, rng: X * np.finfo(X.dtype).tiny,
    "far off": lambda X, rng: X + 1e6,
    "mixed scales": lambda X, rng: X * rng.choice([1e-30, 1, 1e30], X.shape[1]),
    "outliers": lambda X, rng: np.where(rng.random(X.shape) < 0.05, -1e30, X),
    "infinite": lambda X, rng: np.where(rng.random(X.shape) < 0.05, np.inf, X),
    "gaps": lambda X, rng: np.where(rng.random(X.shape) < 0.6, np.nan, X),
}
VALUES = (
    *(None, True, False, 0, 1, 2, -1, 100, 0.5, 1.0, np.float32(0.25), np.int8(3), np.uint64(2)),
    *(1e-300, 1e-30, 1e30, 1e300, np.inf, 10**12, 2**63, 10**400),
    *("auto", "", (), (1,), (2, 3), (0.5, 0), [[1], [2, 3]], (10**7, 10**7), np.ones((2, 2)), {}),
)
# Asking for much of these is asking for a long wait.
EFFORTS = ("max_iter", "n_init", "fine_tuning_epochs")
# These are infinite by design: no bound yet, no best score yet, or the logarithm of zero.
UNBOUNDED = {"safe_rate_", "max_stable_rate_", "runaway_loss_", "best_score", "mark"}
UNBOUNDED |= {"predict_log_proba"}


def spoil(X, rng, story):
    spoiler, layout = rng.choice(list(SPOILERS)), rng.choice([*LAYOUTS, *["plain"] * 5])
    story.append(f"{X.dtype}{list(X.shape)} {spoiler} {layout}")
    with np.errstate(all="ignore"):
        return LAYOUTS.get(layout, np.asarray)(SPOILERS[spoiler](X, rng).astype(X.dtype))


def hostile_data(variant, n_columns, rng, story):
    n_rows = rng.choice([0, 1, 2, 3, 6, 17, 17, 40, 40, 40])
    X, y = variant.data(n_rows, n_columns, rng.choice(["float32", "float64"]), rng)
    if rng.random() < (0.4 if variant.name in BINARY else 0.8):
        X = spoil(X, rng, story)
    if y is not None and y.ndim == 2 and rng.random() < 0.3:
        story.append("y:")
        y = spoil(y, rng, story)
    return X, y


def hostile_model(variant, rng, story):
    model = variant.make()
    names = [name for name in model.get_params() if not name.endswith("verbose")]
    for name in rng.choice(names, rng.choice([0, 0, 1, 1, 2])):
        value = VALUES[rng.integers(len(VALUES))]
        is_long = name.endswith(EFFORTS) and isinstance(value, int) and 2 < value < 2**63
        with suppress(AttributeError, ValueError):  # the nested model has just been replaced
            model.set_params(**{name: 3 if is_long else value})
            story.append(f"{name}={value!r:.30}")
    return model


def is_clear(error):
    """Whether a check raised the error, rather than some calculation that happened to fail."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        isinstance(error, ValueError | TypeError | MemoryError)
        and place.line.startswith("raise")
        and place.filename.endswith(".py")
        and place.filename.startswith(CHECKERS)
    )


def succeeds(call, *arguments):
    try:
        result = call(*arguments)
    except Exception as error:
        if not is_clear(error):
            raise
        return False
    for path, leaf in leaves(result).items():
        if np.asarray(leaf).dtype.kind in "fc":
            assert not np.isnan(leaf).any(), f"NaN in {path}"
            assert UNBOUNDED & set(path) or np.isfinite(leaf).all(), f"infinity in {path}"
    return True


def trial(variant, rng, story):
    model, n_columns = hostile_model(variant, rng, story), rng.choice([0, 1, 1, 2, 5, 5, 17, 70])
    data = hostile_data(variant, n_columns, rng, story)
    fit = train
    if hasattr(model, "fit") and has_fit_parameter(model, "sample_weight") and rng.random() < 0.25:
        story.append("weights:")
        weights = spoil(rng.random((len(data[0]), 1)), rng, story)[:, 0]
        fit = partial(type(model).fit, sample_weight=weights)
    if not succeeds(fit, model, *data):
        assert not leaves(model), "a refused fit left a half-fitted model"
        return False
    for stage in ("same rows", "other rows"):
        story.append(stage)
        if stage == "other rows":
            data = hostile_data(variant, n_columns, rng, story)
        for name, question in questions(model).items():
            succeeds(lambda name=name, question=question, data=data: {name: question(*data)})
    story.append("training on")
    if variant.takes("warm_start"):
        model.set_params(warm_start=True)
    streams = hasattr(model, "partial_fit") and rng.random() < 0.5
    succeeds(train, model, *data, "partial_fit" if streams else "fit")
    return True


@every()
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_hostile_input(variant, alarm):
    for seed in range(N_TRIALS):
        story = [f"{variant}, seed {seed}"]
        try:
            with alarm(120, TimeoutError):
                trial(variant, np.random.default_rng([seed, *repr(variant).encode()]), story)
        except Exception as error:
            error.add_note("; ".join(story))
            raise

"""No change to a fitted model makes a kernel read out of bounds.

A stray read may go unnoticed here, but not in the build with sanitizers.
"""

import copy
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest

from tests.promises.variants import (
    MAIN_VARIANTS,
    VARIANTS,
    answers,
    every,
    leaves,
    parts,
    questions,
)
from tests.zoo import train

WITH_MORE_STATE = (
    "deep",
    "adam",
    "lbfgs",
    "bayes",
    "torus",
    "conscience",
    "gmlvq",
    "olvq1",
    "storkey",
)
TAMPERED = MAIN_VARIANTS + [variant for variant in VARIANTS if variant.mode in WITH_MORE_STATE]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def paths(value, path=()):
    """Of all that a model holds, containers too. Of a list, the ends stand for the rest."""
    items = {} if isinstance(value, np.random.Generator) else parts(value) or {}
    for key, item in items.items():
        if not isinstance(key, int) or key in (0, len(items) - 1):
            yield (*path, key)
            yield from paths(item, (*path, key))


def replaced(value, path, change):
    """A copy of a model or container, with `change` applied to what lies at `path`."""
    if not path:
        return change(value)
    items = dict(parts(value))
    items[path[0]] = replaced(items[path[0]], path[1:], change)
    if isinstance(value, list | tuple):
        return type(value)(items.values())
    if isinstance(value, dict):
        return items
    value = copy.copy(value)
    vars(value).update(items)
    return value


def wrong_values(value):
    if isinstance(value, np.ndarray) and value.ndim:
        yield from (value[:-1], value[..., :-1], value[:0], value.repeat(2, axis=-1), value[None])
        yield from (value.astype(np.int8), value.astype(object))
        if value.dtype.kind == "i":
            yield from (np.full_like(value, np.iinfo(value.dtype).max), -abs(value) - 99)
    elif isinstance(value, list | tuple):
        yield from (value[:-1], value * 2)
    elif isinstance(value, int):
        yield from (value + 1, -1, 2**40)
    elif isinstance(value, float):
        yield from (np.nan, -1.0)
    elif isinstance(value, str):
        yield "nonsense"
    yield None


def use(model, data):
    """Any error will do, but the process has to live, and the model has to say no NaN."""
    for name, question in questions(model).items():
        answer = None
        with suppress(Exception):
            answer = question(*data)
        assert all(np.all(leaf == leaf) for leaf in leaves(answer).values()), name
    with suppress(Exception):
        train(model, *data, "fit" if hasattr(model, "warm_start") else "partial_fit")


@every(among=TAMPERED)
def test_any_fitted_attribute_may_be_overwritten(variant):
    model, data = variant.fitted(warm_start=True, max_iter=1), variant.data()
    for path in paths(model):
        for value in wrong_values(reduce(lambda part, key: parts(part)[key], path, model)):
            try:
                use(replaced(model, path, lambda _, value=value: value), data)
            except AssertionError as error:
                error.add_note(f"{path} = {value!r}")
                raise


@every(among=TAMPERED)
def test_weights_that_lack_a_column_are_refused(variant):
    model, data = variant.fitted(), variant.data()
    names = {"coefs_", "coef_", "weights_", "prototypes_", "couplings_", "taps_"}
    found = [path for path in leaves(model) if names & set(path)]
    assert found
    for path in found:
        with pytest.raises(ValueError, match=r"shape|channels"):
            answers(replaced(model, path, lambda array: array[..., :-1]), *data)


@every(among=TAMPERED)
def test_any_parameter_may_be_changed_after_fitting(variant):
    model, data = variant.fitted(warm_start=True, max_iter=1), variant.data()
    siblings = [other.settings for other in VARIANTS if other.name == variant.name]
    for name in model.get_params(deep=False).keys() - {"max_iter", "n_init", "verbose"}:
        others = [settings[name] for settings in siblings if name in settings]
        for value in (*others, 1, 50, -1, (7, 9), "nonsense"):
            use(copy.copy(model).set_params(**{name: value}), data)

import numpy as np
import pytest

from fastnn.competitive.lvq_training import RULES
from fastnn.competitive.space import EUCLIDEAN, Space
from tests.twins import SIZES, assert_twins


def compare(rng, dtype, rule, X, prototypes, space, most_rate, n_steps=None):
    width, n_steps = X.shape[1], n_steps or rng.choice([1, 33, 150])
    classes, labels = (rng.integers(3, size=len(a), dtype=np.int32) for a in (X, prototypes))
    omega = (np.eye(width) + rng.normal(size=(width, width)) / width).astype(dtype)
    assert_twins(
        "lvq.online_steps", dtype, X.astype(dtype), space, classes,
        rng.integers(len(X), size=n_steps), rng.uniform(0, most_rate, n_steps).astype(dtype),
        (list(RULES).index(rule), 0.6, 0.3, 3, 0.3, 0.2 / width, 1 / 32),
        prototypes.astype(dtype), labels, np.full(len(prototypes), 0.2, dtype), 0.3, omega,
    )  # fmt: skip


@pytest.mark.parametrize("rule", RULES)
def test_online_steps(build, dtype, rng, rule):
    for width, n_units in zip(SIZES, rng.permutation(SIZES), strict=True):
        space = Space(EUCLIDEAN, *rng.uniform(0.5, 2, (2 * (width % 2), width)).astype(dtype))
        X, prototypes = rng.normal(size=(200, width)), rng.normal(size=(n_units, width))
        compare(rng, dtype, rule, X, prototypes, space, 0.2)


@pytest.mark.parametrize("rule", ["lvq1", "lvq3", "glvq"])
def test_rows_that_lie_on_tied_prototypes(build, dtype, rng, rule):
    for n_units in 40, 40, 3000, 3000:
        X, prototypes = rng.integers(2, size=(2, n_units, 2))
        compare(rng, dtype, rule, X, prototypes, Space(EUCLIDEAN), 0)


@pytest.mark.parametrize("rule", ["lvq1", "glvq"])
def test_bounds_hold_from_run_to_run(build, rng, rule):
    X, prototypes = rng.normal(size=(2, 1100, 3))
    compare(rng, np.float64, rule, X, prototypes, Space(EUCLIDEAN), 0.1, 1000)


@pytest.mark.parametrize("rule", RULES)
def test_steps_shared_between_threads(build, dtype, rng, rule):
    X, prototypes = rng.normal(size=(2, 70, 270))
    compare(rng, dtype, rule, X, prototypes, Space(EUCLIDEAN), 0.2, 20 if rule == "gmlvq" else 300)

from itertools import product

import numpy as np

from tests.twins import SIZES, assert_twins


def test_associate(build, dtype, rng):
    def noise(*shape):
        return rng.normal(size=shape).astype(dtype)

    for rule, activation, wiring in product(range(3), range(4), ["none", "identity", "matrix"]):
        n, n_units, n_stimuli = rng.choice(SIZES, 3)
        stimuli = {"none": None, "identity": noise(9, n_units), "matrix": noise(9, n_stimuli)}
        fixed = noise(n_units, n_stimuli) if wiring == "matrix" else None
        layer = stimuli[wiring], fixed, noise(n_units), noise(n_units, n)
        history = np.zeros((9, n_units, n), dtype)
        learning = rule, activation, 0.2 / n, 0.1, history
        assert_twins("associators.associate", dtype, noise(9, n), *layer, *learning)


def test_activate(build, dtype, rng):
    for n, activation in product([*SIZES, 20_000], range(4)):
        net, extra = rng.integers(-4, 5, (2, 2, n)).astype(dtype) / 2
        assert_twins("associators.activate", dtype, net, extra if n % 3 else None, activation)

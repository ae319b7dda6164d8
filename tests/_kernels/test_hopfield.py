import numpy as np
import pytest

from fastnn._core.kernels import kernels
from tests.twins import SIZES, assert_twins


def signs(rng, *shape):
    return rng.choice(np.int8([-1, 1]), shape)


def random_network(rng, n, dtype):
    """Whole numbers of any type, so that ties are common and fall the same way in both twins."""
    patterns = signs(rng, rng.choice([1, 2, 5, 70]), n)
    couplings = patterns.T.astype(int) @ patterns
    np.fill_diagonal(couplings, 0)
    kind = rng.choice(["int8", "int16", "int32", dtype.name])
    diagonal = np.full(n, rng.choice([0, len(patterns)]), dtype)
    return couplings.astype(kind), diagonal, None if kind == dtype else patterns


def test_assess(build, dtype, rng):
    for n in SIZES * 2:
        states = signs(rng, rng.choice(SIZES), n)
        assert_twins("hopfield.assess", dtype, random_network(rng, n, dtype), states)


@pytest.mark.parametrize(("n_patterns", "n"), [(129, 130), (300, 401)])
def test_fields_from_several_panels_of_patterns(build, dtype, rng, n_patterns, n):
    patterns = signs(rng, n_patterns, n)
    couplings = (patterns.T.astype(float) @ patterns).astype(np.int16)
    np.fill_diagonal(couplings, 0)
    assert_twins("hopfield.assess", dtype, (couplings, np.zeros(n, dtype), patterns), patterns[:13])


@pytest.mark.parametrize("temperature", [0, 7.0])
@pytest.mark.parametrize("updates", ["fixed", "reshuffled", "sync"])
def test_recall(build, dtype, rng, updates, temperature):
    for n in SIZES:
        states, sweeps = signs(rng, 3, n), int(rng.choice([0, 1, 3 if temperature else 12]))
        order = None if updates == "sync" else rng.permutation(n).astype(np.int32)
        seeds = rng.integers(2**64, size=3, dtype=np.uint64)
        path = np.zeros((3, sweeps + 1, n), np.int8)
        dynamics = order, updates == "reshuffled", temperature, seeds, sweeps, path
        assert_twins("hopfield.recall", dtype, random_network(rng, n, dtype), states, *dynamics)


@pytest.mark.parametrize("n_flipped", [0, 100, 450])
def test_fields_that_outgrow_sixteen_bits(build, rng, n_flipped):
    """They end at 127,000, and begin there, past the limit of 65,535, or well within it."""
    pattern = signs(rng, 1, 1001)
    couplings = np.int8(127) * pattern.T * pattern
    np.fill_diagonal(couplings, 0)
    network = couplings, np.zeros(1001, np.float32), np.repeat(pattern, 127, axis=0)
    probe = np.where(np.arange(1001) < n_flipped, -pattern, pattern)
    dynamics = rng.permutation(1001).astype(np.int32), True, 0, np.ones(1, np.uint64), 5, None
    assert_twins("hopfield.recall", np.float32, network, probe, *dynamics)


def test_no_single_update_raises_the_energy(build, dtype, rng, team):
    hopfield, seeds = kernels("hopfield", dtype), np.zeros(20, np.uint64)
    for n in (2, 9, 33):
        network, states = random_network(rng, n, dtype), signs(rng, 20, n)
        energies = [hopfield.assess(network, states, team)[0]]
        for neuron in rng.integers(n, size=3 * n):
            alone = np.full(n, neuron, np.int32)
            hopfield.recall(network, states, alone, False, 0, seeds, 1, None, team)
            energies.append(hopfield.assess(network, states, team)[0])
        assert (np.diff(energies, axis=0) <= 0).all()
    assert (energies[-1] < energies[0]).any()


def test_dot_products(build, dtype, rng):
    for n in [*SIZES, 128, 1000]:
        assert_twins("hopfield.dot_products", dtype, signs(rng, 90, n), signs(rng, 70, n))

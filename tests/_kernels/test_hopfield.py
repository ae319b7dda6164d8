import numpy as np
import pytest

from fastnn._core.kernels import kernels
from tests.twins import SIZES, assert_twins


def signs(rng, *shape):
    return rng.choice(np.int8([-1, 1]), shape)


def hebbian(patterns, kind, dtype, diagonal=0, factor="int8"):
    couplings = patterns.T.astype(float) @ patterns
    np.fill_diagonal(couplings, 0)
    zeros = np.zeros(len(couplings), dtype)
    if factor is None or len(patterns) >= len(couplings):
        return couplings.astype(kind), zeros + diagonal, zeros, None, zeros + diagonal
    shift = zeros + diagonal - len(patterns)
    return couplings.astype(kind), zeros + diagonal, zeros, patterns.astype(factor), shift


def random_network(rng, n, dtype):
    """Whole numbers of any type, so that ties are common and fall the same way in both twins."""
    patterns = signs(rng, rng.choice([1, 2, 5, 70]), n)
    kind = str(rng.choice(["int8", "int16", "int32", dtype.name, dtype.name]))
    factor = rng.choice([None, kind]) if kind == dtype else "int8"
    network = hebbian(patterns, kind, dtype, int(rng.choice([0, len(patterns)])), factor)
    if kind == dtype:
        network[2][:] = rng.integers(3, size=n)
    return network


def test_energies_and_margins(build, dtype, rng):
    for n in [*SIZES, 260] * 3:
        states = signs(rng, rng.choice(SIZES), n)
        assert_twins("hopfield.energies", dtype, random_network(rng, n, dtype), states, n)
        assert_twins("hopfield.margins", dtype, random_network(rng, n, dtype), states, 64)


@pytest.mark.parametrize(("n_patterns", "n"), [(129, 130), (300, 401)])
def test_fields_from_several_panels_of_patterns(build, dtype, rng, n_patterns, n):
    patterns = signs(rng, n_patterns, n)
    assert_twins("hopfield.margins", dtype, hebbian(patterns, "int16", dtype), patterns[:13], n)


@pytest.mark.parametrize("n", [2**15 - 1, 2**15])
def test_overlaps_that_outgrow_sixteen_bits(build, rng, team, n):
    """With a factor the couplings are not read, so they need take no memory."""
    patterns, zeros = signs(rng, 3, n), np.zeros(n, np.float32)
    network = np.zeros((n, n), np.int8), zeros, zeros, patterns, zeros - 3
    least, _ = kernels("hopfield", np.float32).margins(network, patterns, n, team)
    fields = patterns @ patterns.T.astype(float) @ patterns - 3 * patterns
    np.testing.assert_array_equal(least, (fields * patterns).min(axis=1))


@pytest.mark.parametrize("synchronous", [False, True])
def test_recall_of_many_states_that_take_the_same_turns(build, dtype, rng, synchronous):
    for n in [*SIZES[:-4], 24, 25, 400]:
        network = random_network(rng, n, dtype)
        if n == 400:
            network = hebbian(signs(rng, 3, n), "int8", dtype)
        states = signs(rng, 70 if n < 400 else 20, n)
        order = None if synchronous else rng.permutation(n).astype(np.int32)
        dynamics = order, False, 0, np.zeros(len(states), np.uint64), rng.choice([0, 1, 2, 9]), None
        assert_twins("hopfield.recall", dtype, network, states, *dynamics)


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
    network = hebbian(np.repeat(pattern, 127, axis=0), "int8", np.float32)
    probe = np.where(np.arange(1001) < n_flipped, -pattern, pattern)
    dynamics = rng.permutation(1001).astype(np.int32), True, 0, np.ones(1, np.uint64), 5, None
    assert_twins("hopfield.recall", np.float32, network, probe, *dynamics)


def test_no_single_update_raises_the_energy(build, dtype, rng, team):
    hopfield, seeds = kernels("hopfield", dtype), np.zeros(20, np.uint64)
    for n in (2, 9, 33):
        network, states = random_network(rng, n, dtype), signs(rng, 20, n)
        network[2][:], path = 0, np.empty((20, 2, n), np.int8)
        energies = [hopfield.energies(network, states, 1, team)]
        for neuron in rng.integers(n, size=3 * n):
            alone = np.full(n, neuron, np.int32)
            hopfield.recall(network, states, alone, False, 0, seeds, 1, path, team)
            energies.append(hopfield.energies(network, states, 1, team))
        assert (np.diff(energies, axis=0) <= 0).all()
    assert (energies[-1] < energies[0]).any()

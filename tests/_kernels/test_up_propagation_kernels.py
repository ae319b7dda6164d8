import numpy as np
import pytest
from scipy.stats import kstest

from fastnn._core.kernels import kernels
from fastnn._core.network import Network, make_layout
from fastnn._core.patterns import Patterns
from fastnn.generative.inverter import Inverter
from fastnn.generative.solvers import AdamSettings
from fastnn.reference import weighing
from tests.twins import SIZES, assert_close, assert_twins, random_network

SMOOTH = ("identity", "logistic", "tanh")


def random_patterns(rng, n_rows, n_columns, dtype, weighted=True):
    X = rng.uniform(2, 6, (n_rows, n_columns)).astype(dtype)
    X[rng.random(X.shape) < rng.choice([0, 0.2])] = np.nan
    weights = rng.integers(3, size=n_rows).astype(dtype) if weighted else None
    return Patterns.scaled(X, rng.uniform(1, 2, n_columns), rng.uniform(4, 5, n_columns), weights)


def problem(rng, dtype, n_rows, network=None):
    network = network or random_network(rng, dtype)
    k, n = network.layout[0, 0], network.layout[-1, 1]
    codes = rng.normal(size=(n_rows, k)).astype(dtype)
    return network, codes, random_patterns(rng, n_rows, n, dtype, rng.random() < 0.5)


def cost_and_gradient(layout, x, patterns, team):
    gradient = np.empty_like(x)
    return kernels("learning", x.dtype).cost(
        layout, x, patterns, 0.3, 0.2, gradient, team
    ), gradient


def search_for(network, rng, team, max_steps, positive=False, guess=False):
    anchors = rng.normal(size=(300, network.layout[0, 0])).astype(network.weights.dtype)
    inverter = Inverter(network, anchors, 0.1, 0.1, 1, max_steps, 1e-4, positive, team)
    return inverter.search(has_gaps=rng.random() < 0.5, guess=guess)


@pytest.mark.parametrize("magnitude", [1, 300], ids=["ordinary", "saturated"])
def test_cost(build, dtype, rng, magnitude):
    for n_rows in [*SIZES, 900]:
        (layout, weights), codes, patterns = problem(rng, dtype, n_rows)
        x = np.concatenate([weights, magnitude * codes.ravel()])
        arguments = layout, x, patterns, 0.3, 0.2, np.zeros_like(x)
        assert_twins("learning.cost", dtype, *arguments, slack=magnitude)


def test_gradient_matches_finite_differences(kernel_set, rng, team):
    for _ in range(12):
        network, codes, patterns = problem(
            rng, float, 7, random_network(rng, float, sizes=[1, 3, 9])
        )
        x = np.concatenate([network.weights, codes.ravel()])
        _, gradient = cost_and_gradient(network.layout, x, patterns, team)
        if patterns.weights is not None:
            gradient[len(network.weights) :] *= patterns.weights.repeat(codes.shape[1])
        for direction in rng.normal(size=(4, len(x))):
            ahead, behind = (
                sum(cost_and_gradient(network.layout, x + h * direction, patterns, team)[0])
                for h in (1e-6, -1e-6)
            )
            assert (ahead - behind) / 2e-6 == pytest.approx(gradient @ direction, rel=1e-5)


def test_adam_epoch(build, dtype, rng):
    for n_rows in [*SIZES, 900]:
        network, codes, patterns = problem(rng, dtype, n_rows, random_network(rng, dtype, SMOOTH))
        moments = [
            rng.uniform(0.5, 1, (2, *x.shape)).astype(dtype) for x in (network.weights, codes)
        ]
        positive, n_clamped = rng.random() < 0.5, int(rng.integers(codes.shape[1]))
        settings = AdamSettings(
            0.01, 0.1, rng.choice([0, 0.5]).item(), 0.9, 0.99, 0.1, 0.3, 0.2, positive, n_clamped
        )
        batches = rng.permutation(n_rows), min(n_rows, int(rng.integers(1, 4))), 5
        batches = batches if rng.random() < 0.5 else (None, 1, 5)
        arguments = *network, codes, *moments, patterns, *batches, settings, np.zeros(n_rows, dtype)
        assert_twins("learning.adam_epoch", dtype, *arguments)


@pytest.mark.parametrize("positive", [False, True])
def test_first_steps_of_inversion(build, dtype, rng, team, positive):
    for n_rows in [1, 2, 30] * 5:
        network, codes, patterns = problem(rng, dtype, n_rows, random_network(rng, dtype, SMOOTH))
        search = search_for(network, rng, team, 3, positive)
        arguments = *network, patterns, rng.permutation(n_rows), codes, search
        assert_twins("inversion.invert", dtype, *arguments, slack=50)


@pytest.mark.parametrize("output", ["logistic", "tanh"])
def test_guess(build, dtype, rng, team, output):
    for k, n in zip(SIZES, rng.permutation([*SIZES[1:], 300]), strict=True):
        network = Network.zeros(make_layout(k, (), n, output, output), dtype)
        network.weights[:] = rng.normal(size=len(network.weights)) / np.sqrt(k)
        _, codes, patterns = problem(rng, dtype, 3, network)
        search = search_for(network, rng, team, 1, guess=True)
        arguments = *network, patterns, np.arange(3), codes, search
        assert_twins("inversion.invert", dtype, *arguments, slack=50)


def test_inversion_ends_where_the_gradient_vanishes(kernel_set, rng, team):
    network, codes, patterns = problem(rng, float, 9, random_network(rng, float, SMOOTH, [5, 17]))
    k = codes.shape[1]
    search = search_for(network, rng, team, 500)
    search = search._replace(mean=np.zeros(k), precision=0.2 * np.eye(k), tolerance=0)
    kernels("inversion", float).invert(*network, patterns, np.arange(9), codes, search, team)
    x = np.concatenate([network.weights, codes.ravel()])
    _, gradient = cost_and_gradient(network.layout, x, patterns, team)
    assert np.abs(gradient[len(network.weights) :]).max() < 1e-5


@pytest.mark.parametrize("normalized", [False, True])
def test_online_epoch(build, dtype, rng, team, normalized):
    for n_rows in [1, 2, 9] * 3:
        network, codes, patterns = problem(rng, dtype, n_rows, random_network(rng, dtype, SMOOTH))
        rule = search_for(network, rng, team, 2), np.full(n_rows, 0.01, dtype), 0.1, normalized
        arguments = *network, patterns, rng.permutation(n_rows), codes, *rule
        assert_twins("inversion.online_epoch", dtype, *arguments, slack=50)


def test_linear_costs(build, dtype, rng):
    for n in SIZES:
        patterns, k = random_patterns(rng, rng.choice([1, 50, 700]), n, dtype), rng.choice(SIZES)
        shapes = (n + 1, k), (k + 1, n), (k + 1, k)
        maps = (rng.normal(size=(3, *shape)).astype(dtype) for shape in shapes)
        assert_twins("projection.linear_costs", dtype, patterns, *maps, rng.random((3, 2, 4)))


def test_generation(build, dtype, rng):
    for n_rows in [1, 2, 30, 200] * 3:
        network, codes, patterns = problem(rng, dtype, n_rows, random_network(rng, dtype, SMOOTH))
        assert_twins("generation.generate", dtype, *network, codes, patterns.offset, patterns.gain)
        rule = codes[0], np.zeros((4, *codes.shape), dtype), 0.01, 0.2, rng.random() < 0.5
        assert_twins("generation.descend", dtype, *network, patterns, *rule)


def test_noise_is_gaussian(build, dtype, rng, team):
    for shape in (1, 1), (3, 7), (900, 5):
        rows, deviations = rng.random(shape).astype(dtype), rng.random(shape[1]).astype(dtype)
        assert_twins("generation.add_noise", dtype, rows, deviations, 2**62 - 1)
    rows = np.zeros((50, 2048), dtype)
    kernels("generation", dtype).add_noise(rows, np.ones(2048, dtype), 0, team)
    assert kstest(rows.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(rows) - np.eye(50)).max() < 0.1


def test_gaps(build, dtype, rng):
    for n in SIZES:
        patterns, m = random_patterns(rng, rng.choice([1, 50, 700]), n, dtype), rng.choice(SIZES)
        X, factor = patterns.X, (rng.normal(size=(n, m)) / np.sqrt(n + m)).astype(dtype)
        assert_twins("gaps.sum_over_known", dtype, X, patterns.gain)
        assert_twins("gaps.take_rows", dtype, X, rng.integers(len(X), size=rng.choice(SIZES)))
        for factors in (factor, factor.T.copy()), (factor @ factor.T, None):
            guesses = rng.random(X.shape).astype(dtype)
            assert_twins("gaps.correct_guesses", dtype, patterns, guesses, *factors, 0.5, 3)


def test_probabilities(build, dtype, rng):
    for n_classes in SIZES:
        scores = 1e6 + rng.choice([1, 900]) * rng.normal(size=(rng.choice([1, 300]), n_classes))
        assert_twins("weighing.probabilities", dtype, scores)


def hard_matrices(rng, n):
    """With eigenvalues that are equal, nearly equal, zero, or of very different sizes."""
    turn = np.linalg.qr(rng.normal(size=(n, n)))[0]
    spectra = rng.random(n), rng.integers(3, size=n), 1 + 1e-13 * rng.random(n), 0.1 ** np.arange(n)
    yield from ((turn * values) @ turn.T for values in spectra)
    yield from (np.zeros((n, n)), np.eye(n), np.ones((n, n)), np.eye(n) - 1 / n)
    yield np.diag(abs(np.arange(n) - n // 2) + 2.0) + np.eye(n, k=1) + np.eye(n, k=-1)


def test_largest_eigenpairs(build, rng):
    for n in SIZES[:-1]:
        for matrix in hard_matrices(rng, n):
            k, size = rng.choice([n, rng.integers(n) + 1]), matrix.max() or 1
            values, vectors = kernels("eigen", float).largest_eigenpairs(matrix, k)
            assert_close(values / size, np.linalg.eigvalsh(matrix)[::-1][:k] / size, float, 20)
            assert_close(matrix @ vectors / size, vectors * values / size, float, 20)
            assert_close(vectors.T @ vectors, np.eye(k), float)


def test_cross_entropy(build, rng):
    for n_rows in SIZES:
        n_classes = rng.integers(2, 9)
        costs, biases = rng.normal(size=(n_classes, 4, n_rows)), rng.normal(size=n_classes)
        arguments = costs, biases, rng.random(n_rows), rng.choice([1, 500]) * rng.random(4)
        found = kernels("weighing", float).cross_entropy(*arguments)
        assert_close(found, weighing.cross_entropy(*arguments), float, 100)


@pytest.mark.parametrize("n_positive", [0, 20])
def test_armijo_takes_the_first_step_that_falls_enough(kernel_set, dtype, rng, n_positive):
    def objective(x, gradient):
        gradient[:] = 10 * (x + 1)
        return float(5 * (x + 1) @ (x + 1))

    x = rng.random(37).astype(dtype)
    gradient, trial, trial_gradient = np.empty((3, 37), dtype)
    value = objective(x, gradient)
    step, reached = kernels("searches", dtype).armijo(
        objective, x, value, gradient, -gradient, 1.0, trial, trial_gradient, n_positive
    )
    expected = x - 0.125 * gradient
    expected[37 - n_positive :] = 0
    assert step == 0.125
    assert_close(trial, expected, dtype)
    assert reached == pytest.approx(objective(expected, gradient))

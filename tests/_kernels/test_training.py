import numpy as np
import pytest

from fastnn._core.examples import Examples
from fastnn._core.kernels import kernels
from fastnn._core.network import ACTIVATIONS, Network, make_layout
from fastnn._core.threads import thread_team
from fastnn.reference.examples import fetch
from tests._kernels.examples import central_differences, random_examples, random_problem
from tests.twins import SIZES, assert_twins

SMOOTH = ("identity", "logistic", "tanh")


def test_loss_and_gradient(build, dtype, rng):
    for n_rows in [*SIZES, *SIZES, 700, 3000]:
        network, examples = random_problem(rng, dtype, n_rows)
        for gradient in None, np.zeros_like(network.weights):
            assert_twins("training.loss_and_gradient", dtype, *network, examples, 0.01, gradient)


@pytest.mark.parametrize("n_out", [1, 2, 3, 4])
def test_few_outputs(build, dtype, rng, n_out):
    for width in SIZES:
        layout = make_layout(3, (2, width), n_out, rng.choice(ACTIVATIONS, 2), "identity")
        network = Network.zeros(layout, dtype)
        network.weights[:] = 0.3 * rng.normal(size=len(network.weights))
        examples = random_examples(rng, network, rng.choice([40, 98, 203]))
        assert_twins("training.loss_and_gradient", dtype, *network, examples, 0.0, network[1] * 0)


def test_saturated_outputs_have_a_finite_and_exact_loss(build, dtype, rng):
    for _ in range(20):
        network, examples = random_problem(rng, dtype, 9, ["identity"], sizes=[1, 3, 17])
        network.coefs[-1][:] *= 1e4
        assert_twins("training.loss_and_gradient", dtype, *network, examples, 0.0, None)


def test_the_gradient_matches_finite_differences(kernel_set, rng, team):
    evaluate = kernels("training", float).loss_and_gradient
    for _ in range(12):
        (layout, x), examples = random_problem(rng, float, 11, sizes=[1, 2, 3, 5])
        gradient = np.empty_like(x)
        evaluate(layout, x, examples, 0.1, gradient, team)

        def value(x, layout=layout, examples=examples):
            return sum(evaluate(layout, x, examples, 0.1, None, team))

        np.testing.assert_allclose(gradient, central_differences(value, x), atol=1e-7)


@pytest.mark.parametrize("momentum", [0.0, 0.8])
def test_momentum_epoch(build, dtype, rng, momentum):
    for n_rows in SIZES:
        for batch_size in 1, int(rng.choice([2, 7, 32, 1000])):
            network, examples = random_problem(rng, dtype, n_rows, SMOOTH)
            move = 1e-3 * rng.normal(size=len(network.weights)).astype(dtype)
            settings = float(rng.choice([0, 0.5])), batch_size, 1e-3, momentum, move, None
            assert_twins("training.momentum_epoch", dtype, *network, examples, *settings)


def test_adam_epoch(build, dtype, rng):
    for n_rows in [*SIZES, 2000]:
        network, examples = random_problem(rng, dtype, n_rows, SMOOTH)
        moments = rng.uniform(0.01, 0.1, (2, len(network.weights))).astype(dtype)
        settings = 0.01, int(rng.choice([1, 7, 32] if n_rows < 200 else [900])), 1e-3, 0.9, 0.99, 3
        assert_twins("training.adam_epoch", dtype, *network, examples, *settings, moments, None)


@pytest.mark.parametrize("batch_size", [1, 3, 37])
def test_wide_first_layers(build, dtype, rng, batch_size):
    for hidden, n_out in ((), 301), ((301,), 1), ((301, 3), 17):
        network = Network.zeros(make_layout(701, hidden, n_out, "tanh", "identity"), dtype)
        network.weights[:] = 0.03 * rng.normal(size=len(network.weights))
        examples = random_examples(rng, network, 80)
        move = np.zeros_like(network.weights)
        settings = 0.5, batch_size, 1e-4, 0, move, None
        assert_twins("training.momentum_epoch", dtype, *network, examples, *settings)


@pytest.mark.parametrize("batch_size", [1, 32, 200, 3000])
def test_threads_do_not_change_the_bits(dtype, rng, batch_size):
    layout = make_layout(530, (67, 33), 4, "tanh", "softmax")
    start = 0.1 * rng.normal(size=len(Network.zeros(layout, dtype).weights)).astype(dtype)
    inputs, labels = rng.normal(size=(3000, 530)), rng.integers(4, size=(3000, 1))
    examples = Examples(inputs.astype(dtype), labels.astype(dtype), cross_entropy=True)

    def train(n_threads):
        x, move, pace = start.copy(), np.zeros_like(start), np.zeros(4)
        with thread_team(n_threads) as team:
            losses = kernels("training", dtype).momentum_epoch(
                layout, x, examples, 0.01, batch_size, 0.001, 0, move, pace, team
            )
        return losses, x.tobytes()

    assert train(1) == train(3)


def test_the_noise_is_centred_uncorrelated_and_of_the_given_size():
    examples = Examples(np.zeros((20_000, 4)), np.zeros((20_000, 1)), noise=0.5)
    layout = make_layout(4, (), 1, "tanh", "identity")
    noise = np.hstack([fetch(layout, examples._replace(seed=seed))[0] for seed in (1, 2)])
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.015)
    np.testing.assert_allclose(np.cov(noise.T), 0.25 * np.eye(8), atol=0.01)

import numpy as np
import pytest
from scipy.special import expit

from fastnn._core.kernels import kernels
from fastnn._core.network import Network, make_layout
from tests.twins import SIZES, assert_twins, random_network


def test_propagate(build, dtype, rng):
    for n_rows in SIZES * 3:
        network = random_network(rng, dtype)
        inputs = rng.normal(size=(n_rows, network.layout[0, 0])).astype(dtype)
        outputs = np.zeros((n_rows, network.layout[-1, 1]), dtype)
        assert_twins("layers.propagate", dtype, *network, inputs, outputs)


@pytest.mark.parametrize(("name", "exact"), [("logistic", expit), ("tanh", np.tanh)])
def test_activations_are_exact_near_zero_and_in_saturation(build, dtype, team, name, exact):
    magnitudes = np.geomspace(1e-30, 1e30, 20_001)
    x = np.concatenate([-magnitudes, [0], magnitudes]).astype(dtype)[:, None]
    unit = Network(make_layout(1, (), 1, name, name), np.array([1, 0], dtype))
    np.testing.assert_allclose(
        unit.propagate(x, team), exact(x.astype(float)), rtol=6 * np.finfo(dtype).eps, atol=1e-34
    )


def test_tanh_stays_within_its_range_and_reaches_both_ends(build, dtype, team):
    x = np.append(np.linspace(-30, 30, 200_001), [-np.inf, np.inf]).astype(dtype)[:, None]
    unit = Network(make_layout(1, (), 1, "tanh", "tanh"), np.array([1, 0], dtype))
    outputs = unit.propagate(x, team)
    assert abs(outputs).max() == 1
    np.testing.assert_array_equal(outputs[abs(x) > 20], np.sign(x[abs(x) > 20]))


def test_the_winner_is_the_first_of_the_largest_outputs(build, dtype, rng, team):
    propagate_layers = kernels("layers", dtype).propagate_layers
    for n in SIZES:
        X, layer = rng.integers(-4, 0, (300, n)).astype(dtype), np.eye(n + 1, n, dtype=dtype)
        winners = propagate_layers([layer[:-1]], [layer[-1]], ["softmax"], X, n, True, team)
        np.testing.assert_array_equal(winners, X.argmax(axis=1))


def test_a_row_does_not_depend_on_its_neighbours(build, dtype, rng, team):
    network = random_network(rng, dtype)
    inputs = rng.normal(size=(131, network.layout[0, 0])).astype(dtype)
    alone = [network.propagate(row[None], team)[0] for row in inputs]
    np.testing.assert_array_equal(network.propagate(inputs, team), alone)

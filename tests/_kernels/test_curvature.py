import numpy as np
import pytest

from fastnn._core.kernels import kernels
from fastnn._core.network import Network, make_layout
from fastnn.reference.examples import fetch
from tests._kernels.examples import central_differences, random_examples, random_problem
from tests.twins import assert_twins


@pytest.mark.parametrize(
    ("name", "sizes", "row_counts"),
    [
        ("gauss_newton", [1, 2, 3, 7, 9, 17], [1, 2, 5, 17, 49, 130, 500] * 2),
        ("gauss_newton", [1, 2, 3], [1700, 4000]),
        ("gauss_newton", [1, 20, 27], [3, 290, 700]),
        ("hessian", [1, 2, 3, 5, 9], [1, 2, 17, 49, 130] * 2),
        ("hessian", [1, 2, 17], [3, 50]),
    ],
)
def test_twins(build, dtype, rng, name, sizes, row_counts):
    for n_rows in row_counts:
        network, examples = random_problem(rng, dtype, n_rows, sizes=sizes)
        out = np.ones((len(network.weights),) * 2, dtype)
        assert_twins(f"curvature.{name}", dtype, *network, examples, out)


@pytest.mark.parametrize(("n_in", "n_out"), [(1, 1), (2, 1), (1, 2), (2, 3)])
def test_a_wide_layer_between_narrow_ones(build, dtype, rng, n_in, n_out):
    for n_units, n_rows in (2, 1), (9, 700), (18, 5), (19, 290), (120, 290):
        network = Network.zeros(make_layout(n_in, n_units, n_out, "tanh", "identity"), dtype)
        network.weights[:] = rng.normal(0, 0.3, len(network.weights))
        examples = random_examples(rng, network, n_rows)
        out = np.ones((len(network.weights),) * 2, dtype)
        assert_twins("curvature.gauss_newton", dtype, *network, examples, out)


def test_jacobian(build, dtype, rng):
    for n_rows in 1, 2, 17, 25, 70:
        network, examples = random_problem(rng, dtype, n_rows, sizes=[1, 2, 3, 9, 17])
        out = np.ones((examples.n_rows * network.layout[-1, 1], len(network.weights)), dtype)
        assert_twins("curvature.jacobian", dtype, *network, examples, out)


def test_the_hessian_matches_finite_differences(kernel_set, rng, team):
    for _ in range(15):
        (layout, x), examples = random_problem(rng, float, 11, sizes=[1, 2, 3])

        def gradient(x, layout=layout, examples=examples):
            found = np.empty_like(x)
            kernels("training", float).loss_and_gradient(layout, x, examples, 0.0, found, team)
            return found

        hessian = np.empty((len(x), len(x)))
        kernels("curvature", float).hessian(layout, x, examples, hessian, team)
        np.testing.assert_allclose(hessian, central_differences(gradient, x), atol=1e-7)


def test_gauss_newton_matches_a_jacobian_of_finite_differences(kernel_set, rng, team):
    for _ in range(15):
        (layout, x), examples = random_problem(rng, float, 11, sizes=[1, 2, 3])
        X, _, weights = fetch(layout, examples)

        def outputs(x, layout=layout, X=X):
            return Network(layout, x).propagate(X, team)

        p = outputs(x)
        # For cross-entropy this is Fisher's information, of a softmax or of independent logistics.
        softmax = examples.targets.shape != (11, p.shape[1])
        curvature = 2 if not examples.cross_entropy else 1 / (p if softmax else p * (1 - p))
        J = (central_differences(outputs, x) * np.sqrt(weights * curvature)).reshape(len(x), -1)
        found = np.empty((len(x), len(x)))
        kernels("curvature", float).gauss_newton(layout, x, examples, found, team)
        np.testing.assert_allclose(found, J @ J.T / len(X), atol=1e-7)

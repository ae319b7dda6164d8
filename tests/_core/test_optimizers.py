from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess
from scipy.sparse.linalg import cg

from fastnn._core.optimizers import (
    BayesianRegularization,
    ConjugateGradient,
    Damped,
    Lbfgs,
    Rprop,
    ScaledConjugateGradient,
    Search,
    VariableRate,
)
from fastnn._core.optimizers.conjugate import BETAS
from tests.twins import SIZES, assert_twins

BOWL = np.array([[2.0, 1], [1, 2]])


def quadratic(A):
    def objective(x, gradient):
        gradient[:] = A @ x
        return float(x @ gradient) / 2

    return objective


def rosenbrock(x, gradient):
    gradient[:] = rosen_der(x)
    return float(rosen(x))


def descend(solver, objective, start, n_steps):
    """The point and the memory after each step."""
    search = Search(objective, np.array(start, float))
    memory, points, memories = solver.start(search.x), [], []
    while len(points) < n_steps and solver.step(search, memory):
        points.append(search.x.copy())
        memories.append(dict(memory))
    return np.array(points), memories


@pytest.mark.parametrize(
    ("rate", "points", "rates"),
    [(1, [0.6, 0.028], [1.05, 1.1025]), (5.04, [-1.016], [5.04]), (6, [1, 1], [4.2, 2.94])],
)
def test_variable_rate_examples(rate, points, rates):
    found, memories = descend(VariableRate(rate), quadratic(2 * np.eye(1)), [1], len(points))
    assert_allclose(found[:, 0], points)
    assert_allclose([memory["rate"] for memory in memories], rates)


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("line_search", ["golden", "armijo"])
def test_conjugate_gradient_example(kernel_set, beta, line_search):
    solver = ConjugateGradient(beta, line_search, precision=1e-8)
    points, memories = descend(solver, quadratic(BOWL), [0.8, -0.25], 2)
    assert_allclose(points, [[0.242961, -0.373786], [0, 0]], atol=1e-6)
    assert_allclose(memories[0]["direction"], [-0.300753, 0.462697], atol=1e-6)


def test_newton_example():
    points, _ = descend(Damped(lambda x: BOWL, damping=1e-12), quadratic(BOWL), [0.8, -0.25], 1)
    assert_allclose(points, [[0, 0]], atol=1e-9)


def test_newton_goes_downhill_where_the_hessian_is_indefinite():
    start = np.array([0, 1.0])
    assert np.linalg.eigvalsh(rosen_hess(start))[0] < 0
    points, _ = descend(Damped(rosen_hess), rosenbrock, start, 100)
    assert (np.diff([rosen(x) for x in [start, *points]]) < 0).all()
    assert_allclose(points[-1], 1)


@pytest.mark.parametrize(
    "make", [Damped, partial(BayesianRegularization, decay=0.1, n_rows=9, n_errors=1)]
)
def test_a_wide_jacobian_gives_the_steps_of_its_square(rng, make):
    J, start = rng.normal(size=(3, 7)), rng.normal(size=7)
    wide, square = (
        descend(make(curvature), quadratic(J.T @ J), start, 2)[0]
        for curvature in (lambda x: J, lambda x: J.T @ J)
    )
    assert_allclose(wide, square, atol=1e-9)


@pytest.mark.parametrize("entry", [0, np.nan, np.inf, -1e300])
def test_damping_gives_up_on_a_useless_matrix(entry):
    solver = Damped(lambda x: np.full((2, 2), entry, float))
    assert not descend(solver, quadratic(BOWL), [0, 0], 1)[1]


def test_rprop_follows_the_path_of_torch():
    points, _ = descend(Rprop(0.07), rosenbrock, [-1.2, 1, 0.5], 200)
    # From torch.optim.Rprop(lr=0.07) 2.13, after 5, 30 and 200 steps.
    expected = [
        [-0.82424, 0.888, 0.8052],
        [-0.93167449472, 0.8765824502592, 0.768418827242496],
        [-0.7725959165216273, 0.6052703077523567, 0.36796400592766776],
    ]
    assert_allclose(points[[4, 29, 199]], expected)


def test_scaled_conjugate_gradient_is_linear_conjugate_gradient_on_a_quadratic(rng):
    root, start, expected = rng.normal(size=(30, 8)), rng.normal(size=8), []
    A = root.T @ root
    cg(A, np.full(8, 1e-30), start, rtol=0, maxiter=8, callback=lambda x: expected.append(x.copy()))
    points, _ = descend(ScaledConjugateGradient(), quadratic(A), start, 8)
    assert_allclose(points, expected, atol=1e-6)


@pytest.mark.parametrize("n", [2, 10])
@pytest.mark.parametrize(
    "solver",
    [
        ConjugateGradient(),
        ConjugateGradient(line_search="golden"),
        ScaledConjugateGradient(),
        Lbfgs(),
    ],
)
def test_rosenbrocks_valley_is_descended_without_a_rise(solver, n):
    points, _ = descend(solver, rosenbrock, [-1.2, 1] * (n // 2), 160)
    values = [rosen(x) for x in points]
    assert (np.diff(values) <= 0).all()
    assert values[-1] < 1e-10


def test_quasi_newton_direction(build, dtype, rng):
    for i, n in enumerate([*SIZES, 70_001]):
        moves, gradient = rng.normal(size=(4, n)), rng.normal(size=n).astype(dtype)
        pairs = np.stack([moves, moves * rng.uniform(1, 2, n)], axis=1).astype(dtype)
        dots = (pairs * pairs[:, 1:]).sum(axis=2)
        arguments = gradient, pairs, dots, i % 10, np.full(n, np.nan, dtype)
        assert_twins("searches.quasi_newton_direction", dtype, *arguments)

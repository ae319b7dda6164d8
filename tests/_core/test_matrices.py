import numpy as np
import pytest

from fastnn._core.matrices import cholesky, gram
from fastnn._core.threads import thread_team
from tests.twins import assert_close


@pytest.mark.parametrize("n", [1, 7, 64, 65, 200])
def test_cholesky_solves_as_lapack_does(build, dtype, rng, n):
    with thread_team(2) as team:
        matrix = gram(rng.normal(size=(n, 3 * n)).astype(dtype), team) / n
        factor = cholesky(matrix, team, ridge=0.5)
        shifted = matrix + 0.5 * np.eye(n)
        assert_close(factor.upper, np.linalg.cholesky(shifted).T, dtype)
        for sides in rng.normal(size=n), rng.normal(size=(n, 70)):
            assert_close(factor.solve(sides), np.linalg.solve(shifted, sides), dtype)


@pytest.mark.parametrize("entry", [-1, 0, np.nan])
@pytest.mark.parametrize("place", [0, 99])
def test_a_matrix_that_is_not_definite_has_no_factor(build, entry, place):
    matrix = np.eye(100)
    matrix[place, place] = entry
    assert cholesky(matrix, thread_team(1)) is None


def test_the_bits_do_not_depend_on_the_threads(rng):
    A = rng.normal(size=(300, 1500))

    def solution(n_threads):
        with thread_team(n_threads) as team:
            return cholesky(gram(A, team), team).solve(A[:, :200])

    np.testing.assert_array_equal(solution(1), solution(3))

"""The steps of Cholesky's method and of substitution that are no large products."""

import numpy as np
from scipy.linalg import solve_triangular

from fastnn._core.types import Array


def factorize(block: Array, team: object) -> bool:
    try:
        block[:] = np.linalg.cholesky(block, upper=True)
    except np.linalg.LinAlgError:
        return False
    return not np.isnan(block).any()


def substitute(lower: Array, sides: Array, team: object) -> None:
    sides[:] = solve_triangular(lower, sides, lower=True, check_finite=False)

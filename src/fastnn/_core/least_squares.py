"""Least squares, with the solution of least norm where there are many."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.linalg import lapack

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team, interruptible, serial_blas
from fastnn._core.types import Array
from fastnn._core.validation import require_memory

# The normal equations lose as many digits as their condition number has.
WORST_CONDITION = 1e9
WORST_CONDITION_UNREFINED = 1e5


def least_squares(
    inputs: tuple[Array, Array, Array, float],
    targets: Array,
    sample_weight: Array | None,
    team: Team,
) -> tuple[Array, Array]:
    """The weights (pinv(Z) T)', and the smaller of Z'Z and Z Z', both in float64.

    `inputs` are (X, offset, factor, bias_input), and a row of Z is ((x - offset) factor,
    bias_input). The rows of Z and T are multiplied by the roots of their weights.
    """
    X, offset, factor, bias_input = inputs
    n_rows, size = len(X), X.shape[1] + 1
    tall = n_rows >= size
    offset, factor, T = offset.astype(float), factor.astype(float), np.asarray(targets, float)
    weights = None if sample_weight is None else sample_weight.astype(float)
    roots = 1 if weights is None else np.sqrt(weights)[:, None]
    order = size + T.shape[1] if tall else n_rows
    require_memory(32 * order**2, "The exact solution", "Use ADALINE's solver='lms'.")

    @cache
    def design() -> Array:
        require_memory(16 * n_rows * size, "The exact solution", "Use ADALINE's solver='lms'.")
        Z = np.empty((n_rows, size))
        np.subtract(X, offset, out=Z[:, :-1])
        Z[:, -1] = bias_input
        Z *= np.append(factor, 1)
        return Z if weights is None else np.multiply(Z, roots, out=Z)

    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        if tall:
            sums = kernels("moments", np.float64).moments(
                (X, offset, factor, bias_input), T, weights, team
            )
            gram, right = sums[:size, :size], sums[:size, size:]
        else:
            gram, right = interruptible(np.matmul, design(), design().T), roots * T
        solve, condition = _cholesky(gram)
        if condition < WORST_CONDITION:
            solution = solve(right) if tall else design().T @ solve(right)
            if condition > WORST_CONDITION_UNREFINED and X.dtype == np.float64:
                left = roots * T - design() @ solution
                solution += solve(design().T @ left) if tall else design().T @ solve(left)
        else:
            cutoff = max(np.finfo(float).eps * max(n_rows, size), 4 * np.finfo(X.dtype).eps)
            solution = interruptible(partial(np.linalg.lstsq, rcond=cutoff), design(), roots * T)[0]
    return np.ascontiguousarray(solution.T), gram


def _cholesky(gram: Array) -> tuple[Callable[[Array], Array], float]:
    """A solver of gram x = b, and the condition number that it has to cope with."""
    lengths = np.sqrt(gram.diagonal())[:, None]
    in_range = 1e-100 < lengths.max() < 1e100
    # A column of zeros, such as a pixel that is always blank, gets a zero weight.
    units = 1 / np.where(lengths > 0, lengths, 1)
    scaled = gram * units
    scaled *= units.T
    np.fill_diagonal(scaled, 1)
    norm = lapack.dlange("1", scaled.T)
    factor, failed = lapack.dpotrf(scaled.T, lower=True, overwrite_a=True, clean=False)
    reciprocal = lapack.dpocon(factor, norm, "L")[0] if in_range and not failed else 0
    return (
        lambda b: units * lapack.dpotrs(factor, units * b, lower=True)[0],
        1 / reciprocal if reciprocal > 0 else np.inf,
    )

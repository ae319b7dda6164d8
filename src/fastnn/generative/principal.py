"""Principal components: the optimum of a linear network, and the start of any other."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team, interruptible
from fastnn._core.types import Array
from fastnn.generative.patterns import Patterns, spread_rows

ROWS_FOR_A_START = 2048


class Components(NamedTuple):
    axes: Array  # n_components x n_features, orthonormal
    variances: Array


def principal_components(
    centred: Patterns, k: int, exact: bool, rng: np.random.Generator, team: Team
) -> Components:
    """The first k components, signed as scikit-learn's are. Any beyond the last are zero."""
    n_rows, n = centred.X.shape
    if not exact and n > 64 and n_rows > (most := max(ROWS_FOR_A_START, 8 * k)):
        centred = centred._replace(X=spread_rows(centred.X, most, centred.weights), weights=None)
    width = 2 * k + 10 if exact else k + 12
    if exact and n_rows <= 512:
        width = max(k, n_rows)  # spans all the rows, so that one pass finds them
    if n <= max(2 * width, 64) or (exact and n <= min(n_rows, 1024)):
        values, vectors = _largest_eigenpairs(_scatter(centred, None, team), k)
    else:
        values, vectors = _subspace_iteration(centred, k, width, 200 if exact else 3, rng, team)

    axes, variances = np.zeros((k, n)), np.zeros(k)
    axes[:n], variances[:n] = vectors.T[::-1][:k], values[::-1][:k]
    axes *= np.sign(axes[np.arange(k), np.abs(axes).argmax(axis=1)])[:, None]
    return Components(axes, np.maximum(variances, 0) / centred.total_weight)


def project(patterns: Patterns, basis: Array, team: Team, missing: float = 0) -> Array:
    basis = np.ascontiguousarray(basis, patterns.X.dtype)
    return kernels("projection", basis.dtype).project(patterns, basis, missing, team)


def _scatter(patterns: Patterns, basis: Array | None, team: Team) -> Array:
    dtype = patterns.X.dtype
    basis = None if basis is None else np.ascontiguousarray(basis, dtype)
    return kernels("projection", dtype).scatter(patterns, basis, team)


def _largest_eigenpairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """Ascending, and at least k of them. Finding only a few halves the time."""
    n = len(matrix)
    if n < 8 * k or n > 1024:
        return interruptible(np.linalg.eigh, matrix)
    return eigh(matrix, subset_by_index=(n - k, n - 1), check_finite=False)


def _subspace_iteration(
    centred: Patterns, k: int, width: int, max_passes: int, rng: np.random.Generator, team: Team
) -> tuple[Array, Array]:
    """The scatter's largest eigenvalues and their vectors, ascending, without forming it."""
    image = _scatter(centred, rng.standard_normal((centred.X.shape[1], width)), team)
    captured, tolerance = 0.0, np.finfo(centred.X.dtype).eps ** 0.8
    for _ in range(max_passes):
        basis = interruptible(np.linalg.qr, image.T)[0]
        image = _scatter(centred, basis, team)
        values, rotation = interruptible(np.linalg.eigh, image @ basis)
        before, captured = captured, values[-k:].sum()
        if captured - before <= tolerance * captured:
            break
    return values, basis @ rotation

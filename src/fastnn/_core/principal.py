"""Principal components: the optimum of a linear network, and the start of others and of maps."""

from collections.abc import Callable
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.matrices import gram, product
from fastnn._core.patterns import Patterns, spread_rows
from fastnn._core.threads import Team, interruptible
from fastnn._core.types import Array

ROWS_FOR_A_START = 2048


class Components(NamedTuple):
    axes: Array  # n_components x n_features, orthonormal
    variances: Array


def principal_components(
    centred: Patterns, k: int, exact: bool, rng: np.random.Generator, team: Team
) -> Components:
    """The first k components, signed as scikit-learn's are. Any beyond the last are zero."""
    n = centred.X.shape[1]
    if not exact and n > 64 and len(centred.X) > (most := max(ROWS_FOR_A_START, 8 * k)):
        centred = centred._replace(X=spread_rows(centred.X, most, centred.weights), weights=None)
    n_rows, width, n_passes = len(centred.X), 16 * (k // 16 + 1), 200 if exact else 3
    # A whole decomposition is quicker than passes, up to this size.
    small = min(max(512, 24 * width), 1024) if exact else 300
    if k <= n and n_rows < min(small, n - 64):
        values, found = _through_the_rows(centred, k, team)
    elif n <= max(small, 6 * width):
        values, found = _largest_eigenpairs(scatter(centred, team), min(k, n))
    else:
        times = _scatter_as_function(centred, width, team)
        start = times(rng.random((width, n)) - 0.5) if n_rows > width else np.zeros((width, n))
        start += 1e-4 * (np.abs(start).max() or 1) * (rng.random(start.shape) - 0.5)
        values, found = _iterate(times, start, k, n_passes, centred.X.dtype, team)

    axes, variances = np.zeros((k, n)), np.zeros(k)
    axes[:n], variances[:n] = found, values
    axes *= np.sign(axes[np.arange(k), np.abs(axes).argmax(axis=1)])[:, None]
    return Components(axes, np.maximum(variances, 0) / centred.total_weight)


def project(patterns: Patterns, basis: Array, team: Team, missing: float = 0) -> Array:
    basis = np.ascontiguousarray(basis, patterns.X.dtype)
    return kernels("projection", basis.dtype).project(patterns, basis, missing, team)


def scatter(patterns: Patterns, team: Team, height: int | None = None) -> Array:
    """The first rows of D' diag(weights) D, in float64."""
    height = height or patterns.X.shape[1]
    return kernels("scatter", patterns.X.dtype).scatter(patterns, height, team)


def scatter_along(patterns: Patterns, basis: Array, team: Team) -> Array:
    """basis' times that matrix."""
    basis = np.ascontiguousarray(basis, patterns.X.dtype)
    return kernels("scatter", basis.dtype).scatter_along(patterns, basis, team)


def _scatter_as_function(centred: Patterns, width: int, team: Team) -> Callable[..., Array]:
    """Multiplies rows by the scatter matrix, which is formed if the passes turn out to be many.

    Forming it rounds away small components, so the caller says whether it `may_form`.
    """
    (n_rows, n), dtype, calls = centred.X.shape, centred.X.dtype, count()
    formed = cache(lambda: scatter(centred, team).astype(dtype, copy=False))
    patience = max(4, n // (8 * width)) if 2 * n < n_rows and n <= 2048 else np.inf

    def times(rows: Array, may_form: bool = False) -> Array:
        if next(calls) < patience or not may_form:
            return scatter_along(centred, rows.T, team)
        return product(rows.astype(dtype), formed(), team).astype(float)

    return times


def _largest_eigenpairs(matrix: Array, k: int) -> tuple[Array, Array]:
    """Descending, with the vectors as rows."""
    if len(matrix) <= 1024 and k <= 96:
        values, vectors = kernels("eigen", float).largest_eigenpairs(matrix, k)
        return values, vectors.T
    values, vectors = interruptible(np.linalg.eigh, matrix)
    return values[::-1][:k], vectors.T[::-1][:k]


def mixtures_of_rows(centred: Patterns, k: int, team: Team) -> tuple[Array, Array, Array]:
    """The patterns D, and the largest eigenpairs of D D', whose values are those of D'D."""
    D = (centred.X - centred.offset) * centred.gain
    D[np.isnan(D)] = 0
    if centred.weights is not None:
        D *= np.sqrt(centred.weights)[:, None]
    values, mixtures = _largest_eigenpairs(gram(D, team).astype(float), min(k, len(D)))
    return D, values, mixtures.astype(D.dtype)


def _through_the_rows(centred: Patterns, k: int, team: Team) -> tuple[Array, Array]:
    """For fewer rows than columns."""
    D, values, mixtures = mixtures_of_rows(centred, k, team)
    axes = np.zeros((k, D.shape[1]))
    axes[: len(D)] = product(mixtures, D, team)
    return np.append(values, np.zeros(k - len(values))), interruptible(np.linalg.qr, axes.T)[0].T


def _iterate(
    times: Callable[..., Array],
    fresh: Array,
    k: int,
    n_passes: int,
    dtype: np.dtype,
    team: Team,
) -> tuple[Array, Array]:
    """The block Lanczos method: each pass adds the errors of the best vectors to a basis."""
    eps = float(np.finfo(dtype).eps)
    width, tolerance, rounding = len(fresh), max(eps**0.8, 1e-8), max(eps / 1000, 1e-14)
    basis, images, before = fresh[:0], fresh[:0], np.zeros(k)
    for _ in range(n_passes):
        fresh = _orthonormal(fresh, basis, team)
        if not len(fresh):
            break
        may_form = before[-1] > 1000 * eps * before[0]
        basis, images = np.vstack([basis, fresh]), np.vstack([images, times(fresh, may_form)])
        small = product(basis, images.T, team)
        is_full = len(basis) >= max(4 * width, 128)
        values, rotation = _largest_eigenpairs((small + small.T) / 2, (1 + is_full) * width)
        best, fresh = product(rotation, basis, team), product(rotation, images, team)
        if is_full:
            basis, images = best, fresh
        fresh = fresh[:width] - values[:width, None] * best[:width]
        # Each rise counts against its own value, or one large component would hide the others.
        rises, before = values[:k] - before - rounding * values[0], values[:k]
        if np.divide(rises, before, out=np.zeros(k), where=rises > 0).mean() <= tolerance:
            break
    return values[:k], best[:k]


def _orthonormal(rows: Array, basis: Array, team: Team) -> Array:
    """Orthonormal rows that span what these add to the basis, but for rounding errors."""
    rows = rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-100)
    for _ in range(2):
        if len(basis):
            rows = rows - product(product(rows, basis.T, team), basis, team)
        values, vectors = _largest_eigenpairs(gram(rows, team), len(rows))
        if not (kept := values > 1e-13).any():
            return rows[:0]
        rows = product(vectors[kept] / np.sqrt(values[kept, None]), rows, team)
    return rows

"""Linear algebra on a team's threads.

Unlike threaded BLAS and LAPACK, it gives the same bits at any thread count, and answers Ctrl-C.
Operands are aligned arrays of one precision, in any layout, and not empty.
"""

from typing import NamedTuple

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

BLOCK = 64


def product(A: Array, B: Array, team: Team, bias: Array | None = None) -> Array:
    """A B + bias"""
    return kernels("matrices", A.dtype).product(A, B, bias, False, team)


def gram(A: Array, team: Team) -> Array:
    """A A'"""
    return kernels("matrices", A.dtype).product(A, A.T, None, True, team)


def update(
    out: Array, keep: float, factor: float, A: Array, B: Array, team: Team, symmetric: bool = False
) -> None:
    """out = keep out + factor A B, where the rows of `out` are contiguous."""
    kernels("matrices", A.dtype).update(out, keep, factor, A, B, symmetric, team)


class Cholesky(NamedTuple):
    """The factorisation U'U of a positive definite matrix."""

    upper: Array
    team: Team

    def solve(self, sides: Array) -> Array:
        """The X of U'U X = sides, for a vector or a matrix."""
        X = self.whiten(sides)
        _substitute(self.upper[::-1, ::-1], X.reshape(len(X), -1)[::-1], self.team)
        return X

    def whiten(self, sides: Array) -> Array:
        """The X of U' X = sides."""
        X = np.array(sides, self.upper.dtype, order="C")
        _substitute(self.upper.T, X.reshape(len(X), -1), self.team)
        return X


def cholesky(matrix: Array, team: Team, ridge: float | Array = 0) -> Cholesky | None:
    """Factorise the symmetric matrix + diag(ridge); None if that is not positive definite."""
    U, n = np.zeros(matrix.shape, matrix.dtype), len(matrix)
    diagonal, ridges = U.reshape(-1)[:: n + 1], np.full(n, ridge, U.dtype)
    triangles = kernels("triangles", U.dtype)
    for top in range(0, n, BLOCK):
        band, above = U[top : top + BLOCK, top:], U[:top, top:]
        band[:] = matrix[top : top + BLOCK, top:]
        diagonal[top : top + BLOCK] += ridges[top : top + BLOCK]
        if top:
            update(band, 1, -1, above[:, :BLOCK].T, above, team)
        if not triangles.factorize(band[:, :BLOCK], team):
            return None
        if top + BLOCK < n:
            triangles.substitute(band[:, :BLOCK].T, band[:, BLOCK:], team)
    return Cholesky(U, team)


def _substitute(lower: Array, X: Array, team: Team) -> None:
    for top in range(0, len(X), BLOCK):
        rows = slice(top, top + BLOCK)
        if top:
            update(X[rows], 1, -1, lower[rows, :top], X[:top], team)
        kernels("triangles", X.dtype).substitute(lower[rows, rows], X[rows], team)

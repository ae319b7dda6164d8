"""The largest eigenvalues of a small symmetric matrix, with their vectors."""

import numpy as np

from fastnn._core.types import Array


def largest_eigenpairs(matrix: Array, k: int) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:k], vectors[:, ::-1][:, :k]

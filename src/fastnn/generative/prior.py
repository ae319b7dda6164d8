"""The Gaussian prior of the codes."""

from typing import NamedTuple, Self

import numpy as np

from fastnn._core.patterns import Patterns
from fastnn._core.principal import project
from fastnn._core.threads import Team
from fastnn._core.types import Array


class Prior(NamedTuple):
    """A mean, and a lower triangle whose root root' is the covariance; or stacks of them."""

    mean: Array
    root: Array

    @classmethod
    def of(cls, codes: Array | list[Array]) -> Self:
        """Fitted to a sample of codes, or to each in a list."""
        if isinstance(codes, list):
            mean, covariance = map(np.array, zip(*map(_moments, codes), strict=True))
        else:
            mean, covariance = _moments(codes)
        return cls(mean, np.linalg.cholesky(definite(covariance)))

    @property
    def least_cost(self) -> Array:
        """Minus the log of the density at the mean."""
        return np.log(np.sqrt(2 * np.pi) * self.root.diagonal(0, -2, -1)).sum(axis=-1)

    def costs(self, codes: Array, team: Team) -> Array:
        """Minus the log of the density at each code."""
        spread = self.root.diagonal()
        centred = Patterns.scaled(codes, self.mean, spread)
        whitened = project(centred, (np.linalg.inv(self.root) * spread).T, team)
        return np.einsum("ij,ij->i", whitened, whitened, dtype=float) / 2 + self.least_cost


def definite(matrix: Array, nudge: float = 1e-6) -> Array:
    """Positive semi-definite matrices, nudged so that they can be inverted."""
    diagonal = matrix.diagonal(0, -2, -1)[..., None]
    largest = diagonal.max(axis=-2, keepdims=True)
    added = nudge * diagonal + 1e-12 * np.where(largest, largest, 1e6)
    return matrix + added * np.eye(matrix.shape[-1])


def _moments(codes: Array) -> tuple[Array, Array]:
    variables = np.array(codes.T, float, order="C")  # NumPy is slow along short rows
    mean = variables.sum(axis=1) / len(codes)
    variables -= mean[:, None]
    return mean, variables @ variables.T / len(codes)

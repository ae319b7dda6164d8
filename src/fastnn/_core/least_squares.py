"""Least squares, with the solution of least norm where there are many."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fastnn._core.conversion import Table, in_rows
from fastnn._core.matrices import cholesky, gram, product
from fastnn._core.patterns import Patterns
from fastnn._core.principal import scatter, scatter_along
from fastnn._core.threads import Team, interruptible
from fastnn._core.types import Array
from fastnn._core.validation import require_memory

# The normal equations lose as many digits as their condition number has.
WORST_CONDITION = 1e9
WORST_CONDITION_UNREFINED = 1e5
WIDE = 100  # columns, from which float32's speed outweighs the passes that correct it
EPSILON = np.finfo(float).eps

Inputs = tuple[Array, Array, Array, float]


class Inverse(NamedTuple):
    apply: Callable[[Array], Array]
    condition: float
    norm: float = np.inf  # for the matrix scaled to a unit diagonal
    weakest: Array = np.zeros(0)  # weights that the matrix all but ignores


def least_squares(
    inputs: Inputs,
    targets: Array,
    centre: Array,
    sample_weight: Array | None,
    team: Team,
) -> tuple[Array, Array]:
    """The weights (pinv(Z) T)', and the smaller of Z'Z and Z Z', both in float64.

    `inputs` are (X, offset, factor, bias_input), a row of Z is ((x - offset) factor, bias_input),
    and T is targets - centre. The rows of both are multiplied by the roots of their weights.
    """
    X = inputs[0]
    n_rows, size = len(X), X.shape[1] + 1
    tall, width = n_rows >= size, size + len(centre)
    problem = inputs, targets, centre, sample_weight
    both = side_by_side(*problem, np.dtype(float))
    require_room = partial(require_memory, job="The exact solution", remedy="Use ADALINE's 'lms'.")
    require_room(32 * min(n_rows, size) * width)

    @cache
    def tables() -> tuple[Array, Array]:
        require_room(16 * n_rows * width)
        rows = in_rows(both.X, team)
        rows -= both.offset
        rows *= both.gain
        if both.weights is not None:
            rows *= np.sqrt(both.weights)[:, None]
        return rows[:, :size], rows[:, size:]

    with np.errstate(over="ignore", invalid="ignore"):
        promising = X.dtype == np.float32 and n_rows > 2 * size > max(2 * WIDE, 8 * len(centre))
        if promising and (found := _in_float32(side_by_side(*problem, X.dtype), size, team)):
            return found
        if streamed := n_rows > 3 * size:
            squares, right = np.hsplit(scatter(both, team, size), [size])
        else:
            squares = gram(tables()[0].T if tall else tables()[0], team)
        cutoff = max(EPSILON * max(n_rows, size), 4 * np.finfo(X.dtype).eps)
        inverse = 1e-200 < squares.diagonal().max() < 1e200 and (
            _invert(squares, team)
            or _invert_on_range(squares, tables()[0] if tall else tables()[0].T, cutoff, team)
        )
        if not inverse:
            return interruptible(partial(np.linalg.lstsq, rcond=cutoff), *tables())[0].T, squares

        def fit(Z: Array, T: Array, solve: Callable[[Array], Array] = inverse.apply) -> Array:
            return solve(product(Z.T, T, team)).T if tall else product(solve(T).T, Z, team)

        weights = inverse.apply(right).T if streamed else fit(*tables())
        if inverse.condition < WORST_CONDITION_UNREFINED or X.dtype == np.float32:
            return weights, squares
        if streamed and len(centre) < size:
            weights += _correction(both, weights, inverse, team)
        else:
            Z, T = tables()
            weights += fit(Z, T - product(Z, weights.T, team))
    return weights, squares


def side_by_side(
    inputs: Inputs, targets: Array, centre: Array, weights: Array | None, dtype: np.dtype
) -> Patterns:
    """The rows (z, t)."""
    X, offset, factor, bias_input = inputs
    return Patterns(
        Table([X, np.broadcast_to(1.0, (len(X), 1)), targets], dtype),
        np.hstack([offset, 0, centre], dtype=dtype),
        np.hstack([factor, bias_input, np.ones(len(centre))], dtype=dtype),
        None if weights is None else weights.astype(dtype),
    )


def _in_float32(both: Patterns, size: int, team: Team) -> tuple[Array, Array] | None:
    """None if the problem is out of range or close to singular, or the corrections do not die."""
    squares, right = np.hsplit(scatter(both, team, size), [size])
    lengths = np.sqrt(squares.diagonal())
    in_range = _in_range(lengths[squares.any(axis=0)])
    inverse = in_range and _invert(squares.astype(np.float32), team)
    if not inverse or not inverse.norm < 1e5:
        return None
    # Rounded sums can hide a dependence among the columns, but a correction cannot then take back
    # weights that lie along it. So there is one more neuron, whose weights should go to zero.
    start = np.vstack([inverse.apply(right).T, *[inverse.weakest] * bool(inverse.norm > 1e3)])
    weights, k = start.astype(float), right.shape[1]
    for _ in range(2):
        weights += (correction := _correction(both, weights, inverse, team))
        moved, reached = (abs(lengths * part).max(axis=1) for part in (correction, weights))
        if (moved[:k] <= 1e-3 * reached[:k]).all():
            is_sound = _in_range(reached[:k]) and (reached[k:] < moved[k:] / 4).all()
            return (weights[:k], squares) if is_sound else None
    return None


def _in_range(lengths: Array) -> bool:
    """Whether float32 holds their products and quotients, with digits to spare."""
    return bool(((lengths > 1e-10) & (lengths < 1e15)).all())


def _correction(both: Patterns, weights: Array, inverse: Inverse, team: Team) -> Array:
    """The fit to the errors that these weights leave."""
    k, size = weights.shape
    to_errors = np.hstack([-weights, np.eye(k, both.X.shape[1] - size)]).T
    return inverse.apply(scatter_along(both, to_errors, team)[:, :size].T).T


def _invert(squares: Array, team: Team) -> Inverse | None:
    lengths = np.sqrt(squares.diagonal())[:, None]
    blank = lengths == 0  # such a column, like a pixel that is never lit, gets a zero weight
    factor = cholesky(squares, team, blank[:, 0])
    if factor is None:
        return None
    # What random vectors become shows the norms of the matrix and its inverse, at a unit diagonal.
    probes = np.random.default_rng(0).standard_normal((len(squares), 8), squares.dtype)
    lengths = lengths + blank
    images = product(squares, probes / lengths, team) / lengths
    sources = factor.solve(probes * lengths) * lengths
    own_norm, norm = (np.sqrt(np.square(part).sum() / 8) for part in (images, sources))
    weakest = sources[:, np.square(sources).sum(axis=0).argmax()] / lengths[:, 0]
    inverse = Inverse(factor.solve, own_norm * norm, norm, weakest)
    return inverse if inverse.condition < WORST_CONDITION else None


def _invert_on_range(squares: Array, Z: Array, cutoff: float, team: Team) -> Inverse | None:
    """For a Z'Z that is singular because columns depend on others exactly, as one-hot codes do."""
    values, vectors = interruptible(np.linalg.eigh, squares)
    n_null = max(int(values.searchsorted(values[-1] / WORST_CONDITION)), 1)
    # Z'Z cannot tell a small singular value from zero, but Z can.
    remains = np.square(product(Z, vectors[:, :n_null], team)).sum(axis=0).max()
    if remains > cutoff**2 * values[-1]:
        return None
    inverse = gram(vectors[:, n_null:] / np.sqrt(values[n_null:]), team)
    return Inverse(partial(product, inverse, team=team), values[-1] / values[n_null])

"""The codes that fitted models give to rows, and what it costs to explain the rows so.

The rows need not have been scanned for infinity: it spoils a linear network's results, so that its
row goes on to the search, which refuses it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastnn._core.conversion import Table, in_rows
from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result, scan_samples
from fastnn.generative import fitted
from fastnn.generative.linear import LinearNetworks, need_no_search
from fastnn.generative.prior import Prior
from fastnn.generative.rows import row_batches, rows_with_gaps, take_rows

N_COSTS = 4


def encode(model: Any, X: Array | Table, team: Team) -> Array:
    def search(rows: Array) -> Array:
        return _invert(model, rows, team)[0]

    if not need_no_search([model]):
        return search(in_rows(X, team))
    return _completed(LinearNetworks([model], X, team).codes(), X, search, team)


def mixed_costs(
    models: list[Any], X: Array | Table, mix: Array, team: Team, biases: Any = 0
) -> Array:
    """Rows x models x weighted sums of the costs, one for each row of `mix`, plus a bias.

    The costs are the loss, the code's squared length, -log p(row | code) and -log p(code).
    """
    biases = np.full(len(models), biases, float)

    def search(rows: Array) -> Array:
        costs = np.empty((len(rows), len(models), len(mix)))
        for i, model in enumerate(models):
            costs[:, i] = _searched_costs(model, rows, mix, team) + biases[i]
        return check_result(costs, team)

    if not need_no_search(models):
        return search(in_rows(X, team))
    return _completed(LinearNetworks(models, X, team).costs(mix, biases), X, search, team)


def _invert(model: Any, X: Array, team: Team) -> tuple[Array, Array, Array]:
    """The codes and losses, and the checked anchors."""
    scan_samples(model, X, team, allow_nan=True)
    inverter = fitted.fitted_inverter(model, X.dtype, team)
    return *inverter.invert(fitted.fitted_patterns(model, X)), inverter.anchors


def _searched_costs(model: Any, X: Array, mix: Array, team: Team) -> Array:
    codes, losses, anchors = _invert(model, X, team)
    costs = (
        losses,
        np.einsum("ij,ij->i", codes, codes, dtype=float),
        fitted.noise_costs(model, X, losses, team),
        Prior.of(anchors).costs(codes, team),
    )
    # A product by BLAS would round a row by its place in the table.
    return np.sum([np.outer(*pair) for pair in zip(mix.T, costs, strict=True)], axis=0).T


def _completed(
    results: Array, X: Array | Table, search: Callable[[Array], Array], team: Team
) -> Array:
    """The results of a linear network, with those of a search for the rows that got none."""
    table = results.reshape(len(X), -1)
    if not kernels("columns", table.dtype).all_finite(table, False, team):
        X = in_rows(X, team)
        for batch in row_batches(np.flatnonzero(rows_with_gaps(table, team)), X.shape[1]):
            results[batch] = search(take_rows(X, batch, team))
    return results

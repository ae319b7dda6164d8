"""Choosing the rows to train and to validate on."""

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.types import Array


def select(examples: Examples, rows: Array | None = None) -> tuple[Examples, float]:
    """The given rows that have weight, with their weights scaled to a mean of 1; and their sum."""
    weights = examples.weights
    if weights is None:
        examples = examples._replace(rows=rows)
        return examples, examples.n_rows
    if rows is None and not weights.all():
        rows = np.flatnonzero(weights)
    used = weights if rows is None else weights[rows]
    total = float(used.sum(dtype=float))
    scaled = (weights * (len(used) / np.float64(total))).astype(examples.inputs.dtype)
    return examples._replace(rows=rows, weights=scaled), total


def split(
    examples: Examples, labels: Array | None, fraction: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Training and validation rows. A class of two rows or more has some in both."""
    weights = examples.weights
    used = np.ones(examples.n_rows, bool) if weights is None else weights > 0
    rows = rng.permutation(np.flatnonzero(used))
    groups = [rows]
    if labels is not None:
        labels = labels.astype(np.min_scalar_type(int(labels.max())))[rows]  # these sort quickly
        groups = np.split(rows[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum())
    held = np.concatenate([g[: min(max(round(fraction * len(g)), 1), len(g) - 1)] for g in groups])
    if not held.size:
        raise ValueError(
            f"early_stopping needs rows to hold out, but there are too few: n_samples={len(rows)}."
        )
    used[held] = False
    return np.flatnonzero(used), np.sort(held)

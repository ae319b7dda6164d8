"""One layer of neurons, trained sample by sample."""

import numpy as np

from fastnn._core.types import Array

Inputs = tuple[Array, Array, Array, float]


def rows_of(inputs: Inputs) -> Array:
    X, offset, factor, bias_input = inputs
    return np.column_stack([(X - offset) * factor, np.full(len(X), bias_input, X.dtype)])


def train_epoch(
    inputs: Inputs,
    targets: Array,
    sample_weight: Array | None,
    order: Array,
    weights: Array,
    gain: float,
    threshold: bool,
    team: object,
) -> Array:
    Z, losses = rows_of(inputs), np.zeros(len(weights))
    for row in order:
        net, weight = weights @ Z[row], 1 if sample_weight is None else sample_weight[row]
        errors = targets[row] - (np.where(net >= 0, 1, -1) if threshold else net)
        weights += gain * weight * np.outer(errors, Z[row])
        losses += weight * errors.astype(float) ** 2
    return losses


def largest_square(inputs: Inputs, sample_weight: Array | None, team: object) -> float:
    squares = (rows_of(inputs) ** 2).sum(axis=1)
    return (squares if sample_weight is None else sample_weight * squares).max()


def correlate(inputs: Inputs, sample_weight: Array | None, vector: Array, team: object) -> Array:
    Z = rows_of(inputs)
    return (Z @ vector if sample_weight is None else sample_weight * (Z @ vector)) @ Z

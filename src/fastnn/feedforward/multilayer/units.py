"""Standardising: training works in scaled units, and the fitted weights are in the user's."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.examples import Examples
from fastnn._core.network import Network
from fastnn._core.scaling import Columns
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped


class Scaling(NamedTuple):
    """scaled = (value - shift) * factor, column by column."""

    shift: Array
    factor: Array

    @classmethod
    def of(cls, columns: Columns, standardize: bool | str, dtype: Any) -> Self:
        """Under "auto", columns that are in one unit, as pixels are, share one factor."""
        scale = columns.scale
        if columns.weight.max() <= 1:  # a stream's first row has no spread: its size stands in
            scale = np.maximum(np.abs(columns.mean), 1)
        elif not columns.should_standardize(standardize):
            varying = columns.deviation[columns.high > columns.low]
            scale[:] = np.sqrt(np.mean(varying**2)) if varying.any() else 1
        factor = 1 / np.maximum(scale, 1e4 * float(np.finfo(dtype).tiny))
        return cls(columns.mean.astype(dtype), factor.astype(dtype))

    @classmethod
    def read(cls, name: str, stored: Any, n_columns: int, dtype: Any) -> Self | None:
        """From a fitted attribute."""
        return None if stored is None else cls(*check_shaped(name, stored, (2, n_columns), dtype))


class Units(NamedTuple):
    inputs: Scaling | None
    targets: Scaling | None

    @property
    def of_loss(self) -> float:
        """What turns a loss on scaled targets into the user's units."""
        return float(np.mean(self.targets.factor.astype(float) ** -2)) if self.targets else 1.0

    def apply(self, examples: Examples, dtype: Any) -> Examples:
        """The examples in scaled units, and in the precision of training."""
        inputs, targets, weights = examples[:3]
        targets = targets.astype(dtype, copy=False)
        if self.targets:
            targets = (targets - self.targets.shift) * self.targets.factor
        shift, factor = self.inputs or (None, None)
        return examples._replace(
            inputs=inputs.astype(dtype, copy=False),
            targets=targets,
            weights=None if weights is None else weights.astype(dtype, copy=False),
            shift=shift,
            factor=factor,
        )

    def fold(self, network: Network) -> Network:
        """The network that gives the same results on unscaled data."""
        folded = Network(network.layout, network.weights.astype(float))
        first, last = _outer_blocks(folded)
        if self.inputs:
            first[:-1] *= self.inputs.factor[:, None]
            first[-1] -= np.einsum("i,ij", self.inputs.shift, first[:-1])
        if self.targets:
            last /= self.targets.factor
            last[-1] += self.targets.shift
        return Network(network.layout, folded.weights.astype(network.weights.dtype))

    def unfold(self, network: Network) -> Network:
        unfolded = Network(network.layout, network.weights.astype(float))
        first, last = _outer_blocks(unfolded)
        if self.targets:
            last[-1] -= self.targets.shift
            last *= self.targets.factor
        if self.inputs:
            first[-1] += np.einsum("i,ij", self.inputs.shift, first[:-1])
            first[:-1] /= self.inputs.factor[:, None]
        return Network(network.layout, unfolded.weights.astype(network.weights.dtype))


def _outer_blocks(network: Network) -> tuple[Array, Array]:
    blocks = list(network.blocks())
    return blocks[0], blocks[-1]

"""A stack of layers as the kernels take it: a layout, and all weights in one flat vector."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.kernels import kernels
from fastnn._core.parameters import integer, one_of, sequence_of
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped

ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
OUTPUT_ACTIVATIONS = (*ACTIVATIONS, "softmax")
ACTIVATION = one_of(*ACTIVATIONS)
LAYER_RULES = {
    "hidden_layer_sizes": integer(1) | sequence_of(integer(1)),
    "activation": ACTIVATION | sequence_of(ACTIVATION),
}


def make_layout(
    n_in: int, hidden_layer_sizes: Any, n_out: int, activation: Any, output_activation: str
) -> Array:
    """One row (inputs, outputs, activation) per layer."""
    hidden = np.atleast_1d(hidden_layer_sizes).tolist()
    names = [activation] * len(hidden) if isinstance(activation, str) else list(activation)
    if len(names) != len(hidden):
        raise ValueError(
            f"activation names {len(names)} layers, but hidden_layer_sizes has {len(hidden)}."
        )
    codes = [OUTPUT_ACTIVATIONS.index(name) for name in [*names, output_activation]]
    return np.array(list(zip([n_in, *hidden], [*hidden, n_out], codes, strict=True)), np.intp)


def count_weights(layout: Array) -> int:
    return sum((n_in + 1) * n_out for n_in, n_out, _ in layout.tolist())


def penalized(layout: Array) -> Array:
    """Which of the flat weights the L2 penalty counts: all but the biases."""
    network = Network.zeros(layout, bool)
    for coef in network.coefs:
        coef[:] = True
    return network.weights


def aligned(array: Array) -> Array:
    """A copy that begins on a cache line, where vectors load and store up to twice as fast."""
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 63, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


class Network(NamedTuple):
    layout: Array
    weights: Array

    @classmethod
    def zeros(cls, layout: Array, dtype: DTypeLike) -> Self:
        return cls(layout, np.zeros(count_weights(layout), dtype))

    @classmethod
    def from_layers(
        cls, layout: Array, coefs: Sequence[Any], intercepts: Sequence[Any], dtype: DTypeLike
    ) -> Self:
        """Copy the user's weights, or the fitted ones, checking them against the layout."""
        if not (np.iterable(coefs) and np.iterable(intercepts)):
            raise ValueError("The coefs and the intercepts must be lists, of one array a layer.")
        if not len(coefs) == len(intercepts) == len(layout):
            raise ValueError(
                f"The network has {len(layout)} layers of weights, but there are "
                f"{len(coefs)} coefs and {len(intercepts)} intercepts."
            )
        parts = []
        for t, (n_in, n_out, _) in enumerate(layout.tolist()):
            parts.append(check_shaped(f"coefs[{t}]", coefs[t], (n_in, n_out), dtype).ravel())
            parts.append(check_shaped(f"intercepts[{t}]", intercepts[t], (n_out,), dtype))
        weights = aligned_empty((count_weights(layout),), dtype)
        return cls(layout, np.concatenate(parts, out=weights))

    def blocks(self) -> Iterator[Array]:
        """A view of each layer's weights, with the biases as the last row."""
        start = 0
        for n_in, n_out, _ in self.layout.tolist():
            yield self.weights[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out)
            start += (n_in + 1) * n_out

    @property
    def coefs(self) -> list[Array]:
        return [block[:-1] for block in self.blocks()]

    @property
    def intercepts(self) -> list[Array]:
        return [block[-1] for block in self.blocks()]

    def propagate(self, inputs: Array, team: Team) -> Array:
        outputs = np.empty((len(inputs), self.layout[-1, 1]), inputs.dtype)
        kernels("layers", inputs.dtype).propagate(*self, inputs, outputs, team)
        return outputs

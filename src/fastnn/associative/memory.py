"""A Hopfield network's weights, and what can be asked of them."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import FLOATS, check_shaped

SAMPLE = 128


class Memory(NamedTuple):
    couplings: Array  # with a zero diagonal
    self_couplings: Array  # in the precision of the fields
    factor: Array | None  # F, if the two together are F'F: Hebb's patterns, or an orthonormal basis
    self_connections: bool = False

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a model's attributes, which the kernels can then trust."""
        n, factor = model.n_features_in_, None
        if model.rule_ == "hebb":
            couplings = _checked(model, "couplings_", n, (np.int8, np.int16, np.int32))
            factor = stored_patterns(model)
            precision = exact_precision(factor)
        else:
            couplings = _checked(model, "couplings_", n, FLOATS)
            precision = couplings.dtype
            if model.rule_ == "projection":
                factor = _checked(model, "basis_", None, (precision,))
        diagonal = check_shaped("self_couplings_", model.self_couplings_, (n,), precision)
        return cls(couplings, diagonal, factor, model.self_connections)

    @property
    def is_hebbian(self) -> bool:
        return self.couplings.dtype.kind == "i"

    @property
    def scale(self) -> int:
        """What the couplings are divided by to give the weights."""
        return len(self.couplings) if self.is_hebbian else 1

    @property
    def diagonal(self) -> Array:
        return self.self_couplings if self.self_connections else np.zeros_like(self.self_couplings)

    def energies(self, states: Array, team: Team) -> Array:
        return self._kernels().energies(self._network(), states, self.scale, team)

    def margin(self, states: Array, team: Team) -> float:
        """The weakest field in favour of any bit."""
        least, _ = self._kernels().margins(self._network(), states, states.shape[1], team)
        return least.min() / self.scale

    def are_stable(self, patterns: Array, team: Team) -> Array:
        margins, n = self._kernels().margins, patterns.shape[1]
        if len(patterns) < max(n / 6, 2 * SAMPLE):
            return margins(self._network(), patterns, n, team)[1]
        # At such a load a few neurons rule out most patterns.
        _, stable = margins(self._network(use_factor=False), patterns, SAMPLE, team)
        if n > SAMPLE and stable.any():
            stable[stable] = margins(self._network(), patterns[stable], n, team)[1]
        return stable

    def settle(
        self, states: Array, order: Array | None, reshuffle: bool, temperature: float, *rest: Any
    ) -> tuple[Array, Array]:
        """As the kernel `recall`."""
        temperature *= self.scale
        return self._kernels().recall(self._network(), states, order, reshuffle, temperature, *rest)

    def _kernels(self) -> Any:
        return kernels("hopfield", self.self_couplings.dtype)

    def _network(self, *, use_factor: bool = True) -> tuple[Any, ...]:
        n, own, diagonal = len(self.couplings), self.self_couplings, self.diagonal
        bias, cost = np.zeros_like(own), 1 if self.is_hebbian else 2
        if self.factor is not None and not self.is_hebbian:
            # Just above the rounding of a projection's fields, which must not decide a tie.
            bias = np.sqrt(n * abs(own)) * (1e-6 if own.dtype == np.float32 else 1e-11)
        if use_factor and self.factor is not None and cost * len(self.factor) < n:
            return self.couplings, diagonal, bias, self.factor, diagonal - own
        return self.couplings, diagonal, bias, None, diagonal


def exact_precision(patterns: Array) -> np.dtype:
    """One that holds every Hebbian field exactly: none exceeds patterns x neurons."""
    return np.dtype(np.float32 if patterns.size <= 2**24 else np.float64)


def stored_patterns(model: Any) -> Array:
    return _checked(model, "patterns_", None, (np.int8,))


def _checked(model: Any, name: str, n_rows: int | None, dtypes: tuple) -> Array:
    """Like `check_shaped`, but without reading the values, which would take longer than recall."""
    array, n = np.asarray(getattr(model, name), order="C"), model.n_features_in_
    if array.ndim != 2 or array.shape != (n_rows or len(array) or 1, n):
        raise ValueError(
            f"{name} must have the shape ({n_rows or 'any'}, {n}), but has {array.shape}."
        )
    if array.dtype not in dtypes:
        wanted = " or ".join(np.dtype(dtype).name for dtype in dtypes)
        raise ValueError(f"{name} must hold {wanted}, but holds {array.dtype}.")
    return array

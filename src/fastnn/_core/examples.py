"""Training examples as the kernels take them."""

from typing import NamedTuple

from fastnn._core.types import Array


class Examples(NamedTuple):
    """Inputs and targets, and how a network is to see them. Nothing is copied to reorder or scale.

    All arrays are C-ordered and of one float type, but for `rows`, which is intp.
    """

    inputs: Array
    # One column for each output; or a single column of class numbers, which stand for 1 at that
    # output and, at the others, 0 if the activation cannot go below it, or else -1.
    targets: Array
    weights: Array | None = None  # with a mean of 1 over the rows in use
    rows: Array | None = None  # those in use, in their order; None is all
    shift: Array | None = None  # the network sees (inputs - shift) * factor + noise
    factor: Array | None = None
    cross_entropy: bool = False  # or else the squared error, summed over the outputs
    noise: float = 0.0  # its standard deviation
    seed: int = 0  # of the noise, below 2**32

    @property
    def n_rows(self) -> int:
        return len(self.inputs if self.rows is None else self.rows)

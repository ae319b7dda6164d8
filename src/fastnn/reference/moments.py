"""The matrix of the normal equations."""

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.linear import Inputs, rows_of


def moments(inputs: Inputs, targets: Array, sample_weight: Array | None, team: object) -> Array:
    V = np.hstack([rows_of(inputs), targets])
    return (V.T if sample_weight is None else V.T * sample_weight) @ V

"""The data, and the measure that the experiments share."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastnn._core.types import Array
from fastnn.datasets import fetch_usps


class Digits(NamedTuple):
    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array

    @classmethod
    def fetch(cls) -> Self:
        return cls(*fetch_usps())

    def only(self, digit: int) -> tuple[Array, Array]:
        return self.X_train[self.y_train == digit], self.X_test[self.y_test == digit]


def errors(model: Any, X: Array) -> Array:
    """Each image's mean squared error per pixel, after encoding and generating."""
    rebuilt = model.inverse_transform(model.transform(X))
    return np.mean((rebuilt - X) ** 2, axis=1, dtype=float)

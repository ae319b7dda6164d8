"""The Hamming network."""

import math
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.labels import distinct_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.parameters import AUTO, NONE, POSITIVE, check_parameters, integer
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import thread_team
from fastnn._core.types import Array
from fastnn._core.validation import require_memory
from fastnn.competitive.binary import packed_prototypes, packed_samples, unpacked
from fastnn.competitive.fitting import prototype_labels

RULES = {"inhibition": AUTO | POSITIVE}


@lazy_on_dask
@constructor
class HammingNetwork(ClassifierMixin, BaseEstimator):
    """Finds the stored binary pattern that differs from the input in the fewest places.

    The first layer correlates the input with each prototype. In the second, each unit inhibits the
    others until one is left. `predict` goes straight to that outcome, on bits packed 64 to a word.
    Patterns are all 0 and 1, or all -1 and 1.

    Parameters
    ----------
    inhibition : float or "auto", default="auto"
        The weight between two units of the second layer is minus this. For S prototypes it must be
        below ``1 / (S - 1)``; "auto" is ``1 / S``.
    n_threads : int, optional
        By default, every core.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The first layer's weights, -1 and 1. Each of its biases is `n_features_in_`.
    prototype_labels_ : ndarray of shape (n_prototypes,)
    classes_ : ndarray
    inhibition_ : float
    """

    inhibition: float | str = "auto"
    _: KW_ONLY
    n_threads: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Store the rows of X as the prototypes, with the labels y, or else 0, 1, 2, ..."""
        check_parameters(self, RULES)
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            words = packed_samples(self, X, team, reset=True)
            count = len(words)
            self.inhibition_ = 1 / count if isinstance(self.inhibition, str) else self.inhibition
            if self.inhibition_ * (count - 1) >= 1:
                raise ValueError(
                    f"inhibition must be below 1 / {count - 1} for {count} prototypes."
                )
            labels, places = distinct_labels(np.arange(count) if y is None else y, count)
            self.prototypes_ = 2 * unpacked(words, self.n_features_in_) - 1
            self.prototype_labels_, self.classes_ = labels[places], np.unique(labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The label of each row's nearest prototype; the first of them on a tie."""
        units, _ = self.winners(X)
        return prototype_labels(self).take(units)

    def winners(self, X: ArrayLike) -> tuple[Array, Array]:
        """The index of each row's nearest prototype, and the Hamming distance to it."""
        with thread_team(self.n_threads) as team:
            rows = packed_samples(self, X, team, reset=False)
            return kernels("bits", float).nearest(rows, packed_prototypes(self, team), team)

    def competition_path(self, x: ArrayLike, n_steps: int | None = None) -> Array:
        """The second layer's outputs for one pattern, of shape (steps + 1, n_prototypes).

        The first row is the first layer's output, ``2 * (n_features - Hamming distance)``. Without
        `n_steps`, the path ends when one unit is left, or when only tied leaders are, which would
        fade together for ever.
        """
        (NONE | integer(0)).check("n_steps", n_steps)
        with thread_team(self.n_threads) as team:
            if hasattr(x, "to_frame"):  # a row of a DataFrame keeps its column names
                x = x.to_frame().T
            row = packed_samples(
                self, x if np.ndim(x) == 2 else np.atleast_2d(x), team, reset=False
            )
            if len(row) > 1:
                raise ValueError(f"competition_path takes one pattern; got {len(row)}.")
            distances = np.bitwise_count(row ^ packed_prototypes(self, team)).sum(axis=1)
        path = [2.0 * (self.n_features_in_ - distances)]
        # A lead of at least 2 grows by the factor 1 + inhibition, until it is the whole output.
        needed = 2 + int(math.log(self.n_features_in_) / math.log1p(self.inhibition_))
        most = needed if n_steps is None else n_steps
        require_memory(16.0 * most * len(distances), "The path", "Give a small n_steps.")
        for _ in range(most):
            outputs = path[-1]
            if n_steps is None and (outputs[outputs > 0] == outputs.max()).all():
                break
            path.append(np.maximum(outputs - self.inhibition_ * (outputs.sum() - outputs), 0))
        return np.array(path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

"""The linear associator."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from fastnn._core.constructor import constructor
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.least_squares import least_squares
from fastnn._core.linear_maps import layer_outputs, require_room_for_weights
from fastnn._core.matrices import product
from fastnn._core.parameters import check_parameters, one_of
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import thread_team
from fastnn._core.types import Array
from fastnn._core.validation import (
    check_finite_samples,
    check_result,
    check_samples,
    check_shaped,
    check_table,
    check_targets,
    require_fitted,
)


@lazy_on_dask
@constructor
class LinearAssociator(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """A memory of pairs (p, t) in one linear layer without a bias: a = W p.

    Parameters
    ----------
    rule : {"pinv", "hebb"}, default="pinv"
        "pinv" is the least-squares solution of least norm, which is exact for linearly independent
        inputs. "hebb" is the sum of t p', which is exact only for orthonormal ones.
    n_threads : int or None, default=None
        None uses every core.

    Attributes
    ----------
    weights_ : ndarray of shape (n_targets, n_features)
    flat_targets_ : bool
        Whether y had one dimension, as predictions then have.
    n_features_in_ : int
    """

    rule: str = "pinv"
    _: KW_ONLY
    n_threads: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Associate each row of X with the same row of y. Pass X twice for an autoassociator."""
        check_parameters(self, {"rule": one_of("pinv", "hebb")})
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            P = check_samples(self, X, team, reset=True, scan=self.rule != "hebb")
            y = check_targets(self, y, len(P), P.dtype)
            T = y.reshape(len(P), -1)
            require_room_for_weights(T.shape[1], P.shape[1])
            if self.rule == "hebb":
                weights = product(T.T, P, team)
                if not np.isfinite(weights).all():  # as after any value in P that is not
                    check_finite_samples(self, P)
            else:
                unscaled = (P, np.zeros(P.shape[1]), np.ones(P.shape[1]), 0)
                weights = least_squares(unscaled, T, np.zeros(T.shape[1]), None, team)[0][:, :-1]
            with np.errstate(over="ignore"):
                self.weights_ = check_result(np.ascontiguousarray(weights, P.dtype), team)
            self.flat_targets_ = y.ndim == 1
        return self

    def predict(self, X: ArrayLike) -> Array:
        """W p for each row p."""
        require_fitted(self, "weights_")
        with thread_team(self.n_threads) as team:
            P = check_table(self, X, reset=False)
            shape = (1 if self.flat_targets_ else None, P.shape[1])
            W = check_shaped("weights_", self.weights_, shape, P.dtype)
            outputs = layer_outputs(self, P, W, np.zeros(len(W), P.dtype), team)
        return outputs[:, 0] if self.flat_targets_ else outputs

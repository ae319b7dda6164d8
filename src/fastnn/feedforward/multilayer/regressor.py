"""A multilayer network for numbers."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array

from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.feedforward.multilayer.base import BaseMLP
from fastnn.feedforward.multilayer.units import Scaling


class MLPRegressor(MultiOutputMixin, RegressorMixin, BaseMLP):
    """A multilayer network that predicts one number or several.

    PARAMETERS
    """

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch on these rows, carrying the optimiser and the random state on.

        The first call fixes the scaling. No rows are held out for validation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        return self._fit((X, y, sample_weight), None, streaming=True)

    def predict(self, X: ArrayLike) -> Array:
        """The network's outputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_outputs) if there are several
        """
        outputs = self._outputs(X)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _read_targets(self, y: Any, dtype: Any, reset: bool) -> Array:
        if not (
            type(y) is np.ndarray
            and y.dtype == dtype
            and 0 < y.ndim < 3
            and y.size
            and np.isfinite(y).all()
        ):
            y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        targets = np.require(y.reshape(len(y), -1), requirements=["C", "A"])
        if reset:
            self.n_outputs_ = targets.shape[1]
        elif targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {targets.shape[1]} columns, but the network has {self.n_outputs_} outputs."
            )
        if self.loss == "cross_entropy" and not 0 <= targets.min() <= targets.max() <= 1:
            raise ValueError("loss='cross_entropy' needs targets between 0 and 1.")
        return targets

    def _automatic_output(self) -> str:
        return "logistic" if self.loss == "cross_entropy" else "identity"

    def _scale_targets(self, targets: Array, weights: Array | None, team: Team) -> Scaling | None:
        """Only a scaling that can be folded into the last layer: none for a bounded output."""
        output = self._output_activation()
        if output not in ("identity", "relu"):
            return None
        shift, factor = Scaling.of(describe_columns(targets, team, weights), True, targets.dtype)
        return Scaling(shift * (output == "identity"), factor)

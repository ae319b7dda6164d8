"""A multilayer network for classes."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import is_multilabel

from fastnn._core.constructor import constructor
from fastnn._core.labels import number_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.types import Array
from fastnn._core.validation import check_sample_weight, require_fitted
from fastnn.feedforward.multilayer.base import BaseMLP


@constructor
@lazy_on_dask
class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multilayer network that predicts a class, or several labels at once.

    It has all the parameters and attributes of `MLPRegressor`. These differ, or are its own.

    Parameters
    ----------
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        "auto" is one layer of 100 units, or of 10 for "lm", "bayes" and "newton".
    loss : {"cross_entropy", "squared_error"}, default="cross_entropy"
        Squared error has one output for each class, with a target of +1 for the true class and -1
        for the others (0 if the output activation is "logistic" or "relu").
    output_activation : str, default="auto"
        Under cross-entropy it is softmax, or logistic for two classes or several labels. Under
        squared error "auto" is "tanh".
    solver : str, default="auto"
        "auto" is "lbfgs" for a small network on up to 5,000 rows, and otherwise "adam". With 50
        features or more and at most three rows for each, that has an automatic rate of 0.001, and
        has converged once the cross-entropy is below 100 times `tol`.
    alpha : float or "auto", default="auto"
        With ``solver="auto"`` it is 1, or less under 500 rows. For "adam" on 50 to 9,999 rows of
        under 50 features, a pilot fit scales that by 0.03 to 3: more, the sooner it overfits.
    early_stopping : bool or "auto", default="auto"
        "auto" needs 10,000 rows. Each class of two rows or more is in both parts of the split.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    multilabel_ : bool
        Whether y was a table of 0 and 1, with a column for each label.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> MLPClassifier(random_state=0).fit(X, y).predict([[0, 1]]).tolist()
    ['other']
    """

    _: KW_ONLY
    loss: str = "cross_entropy"
    class_weight: Mapping[Any, float] | str | None = None

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows, carrying the optimiser and the random state on.

        The first call fixes the scaling and the classes. No rows are held out for validation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
        classes : array-like, optional
            Every class that will ever come; needed at the first call if its y lacks some.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the data at once: give partial_fit a dict."
            )
        return self._fit((X, y, sample_weight), None, streaming=True, classes=classes)

    def predict(self, X: ArrayLike) -> Array:
        """The class of the largest output; or, for several labels, 0 or 1 for each.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        require_fitted(self, "coefs_")
        if self.multilabel_:
            return (self._chances(self._outputs(X)) > 0.5).astype(int)
        if self.n_outputs_ == 1:
            return self.classes_.take(self._outputs(X)[:, 0] > 0.5)
        return self.classes_[self._outputs(X, True)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's or label's probability.

        Under squared error the outputs estimate them too, and are mapped to [0, 1] and normalised.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        chances = self._chances(self._outputs(X))
        if self.multilabel_:
            return np.minimum(chances, 1)
        if self.n_outputs_ == 1:
            return np.hstack([1 - chances, chances])
        if self.activations_[-1] == "softmax":
            return chances
        return chances / chances.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _chances(self, outputs: Array) -> Array:
        if self.activations_[-1] in ("logistic", "softmax"):
            return outputs
        chances = outputs if self.activations_[-1] == "relu" else (outputs + 1) / 2
        return np.maximum(chances, 1e-12)

    def _read_targets(self, y: Any, X: Array, reset: bool, classes: Any = None) -> Array:
        y = y.toarray() if sparse.issparse(y) else np.asarray(y)
        if reset:
            self.multilabel_ = y.ndim == 2 and bool(is_multilabel(y))
        if self.multilabel_:
            return self._read_indicators(y, X, reset)
        numbers = number_labels(self, y, len(X), classes, reset)
        if reset:
            binary = len(self.classes_) == 2 and self.loss == "cross_entropy"
            self.n_outputs_ = 1 if binary else len(self.classes_)
        if len(self.classes_) != max(self.n_outputs_, 2):
            raise ValueError(f"classes_ does not match the network's {self.n_outputs_} outputs.")
        return numbers.astype(X.dtype)[:, None]

    def _read_indicators(self, y: Array, X: Array, reset: bool) -> Array:
        if reset:
            self.n_outputs_ = y.shape[1]
            self.classes_: Array = np.arange(y.shape[1])
        if y.shape != (shape := (len(X), self.n_outputs_)) or not np.isin(y, (0, 1)).all():
            raise ValueError(f"y must be a table of 0 and 1, of the shape {shape}.")
        if self.class_weight is not None:
            raise ValueError("class_weight needs one class for each row: use sample_weight.")
        absent = -1 if self._output_activation() in ("identity", "tanh") else 0
        return np.where(y == 1, 1, absent).astype(X.dtype, order="C")

    def _automatic_output(self) -> str:
        if self.loss == "squared_error":
            return "tanh"
        return "logistic" if self.multilabel_ or self.n_outputs_ == 1 else "softmax"

    def _strata(self, targets: Array) -> Array | None:
        return None if self.multilabel_ else targets[:, 0]

    def _weigh(self, targets: Array, weights: Array | None) -> Array | None:
        if self.class_weight is None:
            return weights
        numbers, classes = targets[:, 0].astype(np.intp), self.classes_.tolist()
        if isinstance(self.class_weight, str):
            totals = np.bincount(numbers, weights, len(classes))
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        else:
            factors = np.array([self.class_weight.get(name, 1) for name in classes], float)
            strangers = set(self.class_weight) - set(classes)
            if (strangers and set(classes) - set(self.class_weight)) or not (factors >= 0).all():
                raise ValueError(
                    f"class_weight must map classes among {classes} to weights of 0 or more; "
                    f"got {self.class_weight}."
                )
        combined = factors[numbers] * (1 if weights is None else weights)
        return check_sample_weight(combined, len(numbers), float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

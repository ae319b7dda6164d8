"""The estimator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from fastnn._core import parameters as rule
from fastnn._core.constructor import constructor
from fastnn._core.kernels import kernels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.manufactured import Augment
from fastnn._core.rollback import all_or_nothing
from fastnn._core.threads import Team, serial_blas, thread_team
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import (
    FLOATS,
    check_result,
    check_sample_weight,
    check_samples,
    check_table,
    make_rng,
    require_fitted,
    require_memory,
)
from fastnn.generative import fitted
from fastnn.generative.encoding import encode, mixed_costs
from fastnn.generative.fitting import Fit
from fastnn.generative.generation import generate, sample
from fastnn.generative.imputation import impute
from fastnn.generative.rows import sum_over_known
from fastnn.generative.rules import INVERSION_RULES, RULES


@lazy_on_dask
@constructor
class UpPropagation(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A generative network that encodes by inverting itself (Oh and Seung, 1997).

    The network turns a few hidden variables, a *code*, into a row. There is no encoder: a row is
    encoded by searching for the code that generates it best, and learning adjusts the weights and
    the training rows' codes together. NaN is a missing value, and is left out of the cost.

    Parameters
    ----------
    n_components : int, optional
        The number of hidden variables; by default the square root of the number of columns.
    hidden_layer_sizes : sequence of int, default=()
        The layers between the code and the row, top down.
    activation : {"relu", "tanh", "logistic", "identity"} or a sequence of them, default="relu"
        For all hidden layers, or one each.
    output_activation : {"auto", "logistic", "tanh", "relu", "identity"}, default="auto"
        The data's range is mapped onto the activation's. "auto" takes the logistic if the values
        pile up at both ends of a common range, as ink and paper do, and it then beats PCA.
    solver : {"auto", "adam", "armijo", "online"}, default="auto"
        "auto" is Adam, or PCA where that is the exact answer. "armijo" is the paper's batch
        descent, and "online" its rule of inverting one row and then taking one step.
    alpha : float or "auto", default="auto"
        The penalty ``alpha / 2 * |weights|^2`` on the cost summed over the rows.
    code_alpha : float or "auto", default="auto"
        The like penalty on each code; "auto" follows `alpha`.
    standardize : bool or "auto", default="auto"
        Whether each column gets a scale of its own. "auto": unless they share a range.
    positive : bool, default=False
        Keep the hidden variables at or above zero.
    augment : callable, optional
        Makes altered copies of the training rows, such as `fastnn.augment.RandomAffine`.
    init : {"pca", "random"} or tuple, default="pca"
        A tuple is ``(coefs, intercepts)`` or ``(coefs, intercepts, embedding)``.
    learning_rate : float or "auto", default="auto"
        Adam's rate for the weights, Armijo's first step, or the online rule's constant step.
    batch_size : int, None or "auto", default="auto"
        Rows for each of Adam's steps. None is all, as is "auto" without hidden layers.
    max_iter : int, default=300
        The most epochs in one call of `fit`.
    schedule_epochs : int, optional
        Adam's rates fall to almost zero by this epoch; by default ``max(300, max_iter)``.
    tol : float, default=1e-4
        Training winds up once the cost stops falling by this fraction (for one layer in full
        batches, by so much an epoch); 0 runs all the epochs.
    n_starts : int or "auto", default="auto"
        Searches for each row's code, of which the best is kept. "auto" is 4 with hidden layers,
        or if a second search does better on some training rows, and otherwise 1.
    inversion_max_iter : int, default=200
        The most steps in one search.
    inversion_tol : float, default=5e-4
        A search ends when its next step promises less than this fraction of the cost.
    shuffle : bool, default=True
        Present the rows in a new order each epoch.
    warm_start : bool, default=False
        Let `fit` go on from the last fit.
    random_state : int or NumPy generator, optional
    n_threads : int, optional
        By default every core that the process may use.
    verbose : bool, default=False
        Show a progress bar.
    callback : callable, optional
        Called as ``callback(estimator, epoch)`` after each epoch; True stops training.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Top down; each matrix is inputs x outputs. A linear last layer is in the data's units.
    offset_, scale_ : ndarray of shape (n_features,)
        The cost is measured on ``(x - offset_) / scale_``, which is what a last layer that is not
        linear generates.
    embedding_ : ndarray of shape (n_samples, n_components)
        The training rows' codes.
    anchors_ : ndarray
        A sample of training codes: where searches start, and what the Gaussian prior is fitted on.
    noise_variance_ : float
        Of a scaled value about the generated one.
    n_components_, output_activation_, solver_, alpha_, code_alpha_, n_starts_
        What "auto" or None came to.
    loss_curve_ : list of float
        Each epoch's mean of ``|row - generated|^2 / 2``, without penalty. It is in the data's
        units unless the columns have scales of their own.
    n_iter_ : int
    stop_reason_ : {"max_iter", "converged", "callback", "interrupted"}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data
    >>> model = UpPropagation(8, random_state=0).fit(X)
    >>> model.inverse_transform(model.transform(X[:5])).shape
    (5, 64)
    """

    n_components: int | None = None
    _: KW_ONLY
    hidden_layer_sizes: Sequence[int] | int = ()
    activation: str | Sequence[str] = "relu"
    output_activation: str = "auto"
    solver: str = "auto"
    alpha: float | str = "auto"
    code_alpha: float | str = "auto"
    standardize: bool | str = "auto"
    positive: bool = False
    augment: Augment | None = None
    init: Any = "pca"
    learning_rate: float | str = "auto"
    batch_size: int | str | None = "auto"
    max_iter: int = 300
    schedule_epochs: int | None = None
    tol: float = 1e-4
    n_starts: int | str = "auto"
    inversion_max_iter: int = 200
    inversion_tol: float = 5e-4
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn to generate the rows of X. `y` is ignored."""
        return self._fit(X, sample_weight, resume=self.warm_start)

    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Present each row once, by the online rule.

        The first call fixes the scaling, so it should bring enough rows to show each column's
        spread. After a fit by PCA, it rescales the hidden variables to unit variance.
        """
        return self._fit(X, sample_weight, resume=True, stream=True)

    def transform(self, X: ArrayLike) -> Array:
        """The code that generates each row best. It does not depend on the other rows."""
        with self._reading(X, as_it_is=True) as (X, team):
            return encode(self, X, team)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Generate a row from each code in X."""
        require_fitted(self, "coefs_")
        if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS):
            X = check_array(X, dtype=FLOATS)
        codes = np.require(X, requirements=["C", "A"])
        if codes.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but a code has {self.n_components_} variables."
            )
        require_memory(
            codes.itemsize * len(codes) * self.n_features_in_, "Generating", "Pass fewer codes."
        )
        with thread_team(self.n_threads) as team:
            if not kernels("columns", codes.dtype).all_finite(codes, False, team):
                raise ValueError("X contains NaN or infinity.")
            return generate(self, codes, team)

    def impute(self, X: ArrayLike) -> Array:
        """A copy of X in which each NaN is replaced by the model's best guess."""
        with self._reading(X) as (X, team):
            return impute(self, X, team)

    def reconstruction_error(self, X: ArrayLike) -> Array:
        """Each row's mean squared error over its known values, in the units of `loss_curve_`."""
        with self._reading(X) as (X, team):
            errors = mixed_costs([self], X, np.array([[2.0, 0, 0, 0]]), team).ravel()
            errors /= np.maximum(sum_over_known(X, np.ones(X.shape[1]), team), 1)
        return check_result(errors * fitted.common_scale(self) ** 2)

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density of each row together with its code; outliers score low.

        The code has a Gaussian prior, and the row is the generated one plus Gaussian noise. With
        a saturating output, whose errors go together, the noise counts as only 20 independent
        values, or as 3 if there are hidden layers.
        """
        with self._reading(X, as_it_is=True) as (X, team):
            mix = -np.array([[0, 0, fitted.share_of_errors(self), 1.0]])
            return mixed_costs([self], X, mix, team).ravel()

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The mean of `score_samples`. `y` is ignored."""
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, *, noise: bool = False, random_state: Seed = None
    ) -> Array:
        """Generate rows from codes drawn from the prior, with the fitted noise if `noise`.

        `random_state` is by default the model's.
        """
        rule.integer(1).check("n_samples", n_samples)
        rng = make_rng(self.random_state if random_state is None else random_state)
        require_fitted(self, "coefs_")
        require_memory(
            8 * n_samples * (self.n_features_in_ + 2 * self.n_components_),
            "Sampling",
            "Lower n_samples.",
        )
        with thread_team(self.n_threads) as team, serial_blas():
            return sample(self, n_samples, noise, rng, team)

    def inversion_path(
        self, X: ArrayLike, n_steps: int = 1000, step_size: float | None = None
    ) -> Array:
        """The paper's inversion, step by step: plain gradient descent from the mean code.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        n_steps : int, default=1000
        step_size : float, optional
            By default one small enough for the cost to fall.

        Returns
        -------
        ndarray of shape (n_steps + 1, n_samples, n_components)
        """
        rule.integer(0).check("n_steps", n_steps)
        (rule.NONE | rule.POSITIVE).check("step_size", step_size)
        with self._reading(X) as (X, team):
            inverter = fitted.fitted_inverter(self, X.dtype, team)
            return inverter.descend(fitted.fitted_patterns(self, X), n_steps, step_size)

    def _fit(self, X: Any, sample_weight: Any, *, resume: bool, stream: bool = False) -> Self:
        rule.check_parameters(self, RULES)
        # Principal components are found at once, so a warm start has nothing to go on from.
        resume = resume and hasattr(self, "coefs_") and (stream or self.solver_ != "pca")
        with all_or_nothing(self), thread_team(self.n_threads) as team, serial_blas():
            X = check_samples(self, X, team, reset=not resume, allow_nan=True)
            weights = check_sample_weight(sample_weight, len(X), X.dtype)
            Fit(self, X, weights, team, resume=resume, stream=stream).train()
        return self

    @contextmanager
    def _reading(self, X: Any, as_it_is: bool = False) -> Iterator[tuple[Any, Team]]:
        require_fitted(self, "coefs_")
        rule.check_parameters(self, INVERSION_RULES)
        with thread_team(self.n_threads) as team, serial_blas():
            if as_it_is:
                yield check_table(self, X, reset=False), team
            else:
                yield check_samples(self, X, team, reset=False, allow_nan=True), team

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

"""ADALINE: linear neurons, trained by the LMS rule of Widrow and Hoff."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastnn._core.constructor import constructor
from fastnn._core.epochs import Epochs, run_epochs
from fastnn._core.kernels import kernels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.least_squares import least_squares
from fastnn._core.linear_maps import affine
from fastnn._core.parameters import AUTO, POSITIVE, integer, one_of
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import check_targets, require_fitted
from fastnn.feedforward.single_layer import Lesson, SingleLayer, SingleLayerClassifier
from fastnn.feedforward.stability import largest_square, max_stable_rate

FIRST_FRACTION = 0.25  # of the safe rate
LEAST_PROGRESS = 1e-4  # a stretch of epochs that gains less halves the automatic rate
RUNAWAY = 1e4  # times the loss that the starting weights could have

SHARED_DOC = """

    Parameters
    ----------
    solver : {"lms", "exact"}, default="lms"
        "lms" learns a row at a time: W += 2 learning_rate e p'. "exact" finds the weights of least
        squared error at once; if there are many, those of least norm for the standardised inputs.
    learning_rate : float or "auto", default="auto"
        "auto" starts at a quarter of `safe_rate_`, so it cannot diverge. A constant rate hovers
        around the optimum, so `fit` halves it after each stretch of epochs that makes no progress.
        A stretch shows about 5,000 rows, in 1 to 25 epochs.
    fit_intercept : bool, default=True
    standardize : bool or "auto", default=True
        Whether to train on centred columns of unit variance, to which rates then refer. "auto" only
        centres columns that share a range, as pixels do. `coef_` is in the units of the data.
    init : (coef, intercept), optional
        The starting weights. By default zeros, but the mean target as a standardised model's bias.
    {own}max_iter : int, default=1000
        The most epochs.
    tol : float, default=1e-4
        Stop when `n_iter_no_change` epochs have not lowered the least loss by this fraction.
        0 runs all epochs.
    n_iter_no_change : int or "auto", default="auto"
        "auto" is three stretches, and at least 5 epochs.
    shuffle : bool, default=True
    warm_start : bool, default=False
        Whether `fit` trains on from the fitted state.
    random_state : int, Generator, RandomState or None, default=None
    n_threads : int or None, default=None
        None uses every core. Neurons are trained side by side.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, optional
        Called as ``callback(model, epoch)``; True stops training.

    Attributes
    ----------
    coef_ : ndarray of shape (n_neurons, n_features)
    intercept_ : ndarray of shape (n_neurons,)
    max_stable_rate_ : float
        1 over the largest eigenvalue of the inputs' correlation matrix, usually to three digits:
        the rate above which the mean weights diverge. A stream has that of its first batch.
    safe_rate_ : float
        1 over the largest squared length of an input so far. Single steps can diverge below
        `max_stable_rate_`, but never below this.
    learning_rate_ : float
        The rate of the last epoch.
    loss_curve_ : list of float
        The mean squared error in each epoch, of each row just before it was learned.
    n_iter_ : int
    stop_reason_ : str
        "converged", "max_iter", "callback" or "interrupted".
    offset_, scale_, scaled_weights_, rate_fraction_, runaway_loss_, rng_
        The state that training goes on from.
    """


def _streams(model: Any) -> bool:
    if model.solver == "exact":
        raise AttributeError("partial_fit needs solver='lms'.")
    return True


@constructor
class _LeastMeanSquares(SingleLayer):
    _parameter_rules: ClassVar = {
        "solver": one_of("lms", "exact"),
        "learning_rate": AUTO | POSITIVE,
        "n_iter_no_change": AUTO | integer(1),
    }

    solver: str = "lms"
    _: KW_ONLY
    learning_rate: float | str = "auto"
    fit_intercept: bool = True
    standardize: bool | str = True
    init: Any = None
    max_iter: int = 1000
    tol: float = 1e-4
    n_iter_no_change: int | str = "auto"
    shuffle: bool = True
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def _train(self, lesson: Lesson, reset: bool, streaming: bool) -> None:
        if reset:
            self.safe_rate_, self.runaway_loss_ = math.inf, 0.0
            self.rate_fraction_, self.learning_rate_ = FIRST_FRACTION, 0.0
            if self._centres() and self.init is None:
                lesson.weights[:, -1] = _means(lesson.targets, lesson)[0]
        square = largest_square(lesson)
        self.safe_rate_ = min(self.safe_rate_, 1 / square if square else math.inf)
        if self.solver == "exact":
            self._solve(lesson, square)
            return
        if reset or not streaming:
            self.max_stable_rate_ = max_stable_rate(lesson, square)
        reach = max(float(lesson.targets.max()), -float(lesson.targets.min()))
        if reset:
            reach += math.sqrt(square) * float(abs(lesson.weights).sum(axis=1).max())
        self.runaway_loss_ = max(self.runaway_loss_, RUNAWAY * reach * reach)
        run_epochs(
            self,
            self._epochs(lesson, streaming),
            1 if streaming else self.max_iter,
            publish=lambda: self._publish(lesson.weights),
            remedy=self._remedy(),
        )

    def _centres(self) -> bool:
        return bool(self.standardize and self.fit_intercept)

    def _remedy(self) -> str:
        if self.learning_rate == "auto":
            return "The values are too large for their precision: rescale the data."
        return f"Lower learning_rate below {self.safe_rate_:.3g}, or set it to 'auto'."

    def _epochs(self, lesson: Lesson, streaming: bool) -> Epochs:
        curve, patience = self.loss_curve_, self.n_iter_no_change
        # The loss of a short epoch is too noisy to show slow progress.
        stretch = min(max(5000 // len(lesson.targets), 1), 25)
        patience = max(5, 3 * stretch) if patience == "auto" else int(patience)
        best = min(curve[:-patience], default=math.inf) if self.tol and not streaming else math.inf
        largest = float(np.finfo(lesson.weights.dtype).max)
        while True:
            if not streaming and len(curve) > stretch and len(curve) % stretch == 0:
                last, before = sum(curve[-stretch:]), sum(curve[-2 * stretch : -stretch])
                if last > (1 - LEAST_PROGRESS) * before:
                    self.rate_fraction_ = max(self.rate_fraction_ / 2, 2**-14)
            if self.learning_rate != "auto":
                self.learning_rate_ = float(self.learning_rate)
            elif self.safe_rate_ < largest:
                self.learning_rate_ = self.rate_fraction_ * self.safe_rate_
            losses = self._run_epoch(lesson, 2 * self.learning_rate_, threshold=False)
            loss = float(losses.sum() / len(losses))
            unsafe = self.learning_rate_ > self.safe_rate_
            yield math.inf if unsafe and loss > self.runaway_loss_ else loss
            # A loss that creeps away makes no progress either, but that is not convergence.
            recent = curve[-patience:]
            creeping = unsafe and max(recent) > 1.1 * curve[0]
            if self.tol and len(curve) > patience:
                best = min(best, curve[-patience - 1])
                if not creeping and min(recent) >= (1 - self.tol) * best:
                    return "converged"

    def _solve(self, lesson: Lesson, square: float) -> None:
        inputs, targets, sample_weight, _, team = lesson
        # The norm that is least leaves out the bias of a standardised model.
        centre = _means(targets, lesson)[0] if self._centres() else np.zeros(targets.shape[1])
        solution, gram = least_squares(inputs, targets, centre, sample_weight, team)
        solution[:, -1] += centre
        self._publish(solution.astype(targets.dtype, order="C"))
        errors = affine(inputs[0], self.coef_, self.intercept_, team)
        errors -= targets
        self.loss_curve_ = [float(_means(errors, lesson)[1].mean())]
        self.n_iter_, self.stop_reason_ = 1, "converged"
        self.max_stable_rate_ = max_stable_rate(lesson, square, gram)


def _means(table: Array, lesson: Lesson) -> tuple[Array, Array]:
    """Of each column, and of its squares."""
    weight, total, squares, _, _ = kernels("columns", table.dtype).column_sums(
        table, lesson.sample_weight, np.zeros(table.shape[1]), lesson.team
    )
    return total / weight, squares / weight


@lazy_on_dask
@constructor
class Adaline(MultiOutputMixin, RegressorMixin, _LeastMeanSquares):
    __doc__ = "Adaptive linear neurons, a = W p + b, one per target." + SHARED_DOC.replace(
        "{own}", ""
    )

    @available_if(_streams)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one pass over these rows. The first call fixes the scaling."""
        reset = not hasattr(self, "coef_")
        return self._fit(X, y, sample_weight, None, reset=reset, streaming=True)

    def predict(self, X: ArrayLike) -> Array:
        """The outputs, with one dimension if y had one."""
        require_fitted(self, "coef_")
        outputs = self._net_inputs(X, 1 if self.flat_targets_ else None)
        return outputs[:, 0] if self.flat_targets_ else outputs

    def _targets(
        self, y: Any, X: Array, sample_weight: Array | None, classes: Any, reset: bool
    ) -> tuple[Array, Array | None]:
        y = check_targets(self, y, len(X), X.dtype)
        targets = y.reshape(len(X), -1)
        if reset:
            self.flat_targets_ = y.ndim == 1
        elif targets.shape[1] != len(self.coef_):
            raise ValueError(f"y has {targets.shape[1]} targets, but coef_ has {len(self.coef_)}.")
        return targets, sample_weight


@constructor
class AdalineClassifier(SingleLayerClassifier, _LeastMeanSquares):
    __doc__ = (
        "Adaptive linear neurons fitted to +1 and -1: one for two classes, or one per class."
        + SHARED_DOC.replace("{own}", 'class_weight : dict or "balanced", optional\n    ')
    )

    partial_fit = available_if(_streams)(SingleLayerClassifier.partial_fit)

    _: KW_ONLY
    class_weight: dict | str | None = None

"""What ADALINE and the perceptron share: one layer of neurons, trained a sample at a time."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight

from fastnn._core.epochs import shuffle, start_history
from fastnn._core.kernels import kernels
from fastnn._core.labels import number_labels
from fastnn._core.lazy import lazy_on_dask
from fastnn._core.least_squares import Inputs
from fastnn._core.linear_maps import layer_outputs, require_room_for_weights
from fastnn._core.parameters import (
    AUTO,
    BOOLEAN,
    NONE,
    WEIGHTS,
    Rule,
    check_parameters,
    instance_of,
    one_of,
)
from fastnn._core.rollback import all_or_nothing
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array
from fastnn._core.validation import (
    check_sample_weight,
    check_samples,
    check_shaped,
    check_table,
    make_rng,
    require_fitted,
    require_targets,
)

LAYER_RULES = {
    "fit_intercept": BOOLEAN,
    "standardize": BOOLEAN | AUTO,
    "init": NONE | WEIGHTS,
    "class_weight": one_of(None, "balanced") | instance_of("a dict of weights by class", dict),
}


class Lesson(NamedTuple):
    """The rows of one call, checked, and the weights that they train."""

    inputs: Inputs  # X, offset, 1/scale and the input of the bias
    targets: Array
    sample_weight: Array | None
    weights: Array  # for the scaled inputs, with the biases last
    team: Team

    @property
    def total_weight(self) -> float:
        weights = self.sample_weight
        return len(self.targets) if weights is None else weights.sum(dtype=float)


class SingleLayer(BaseEstimator):
    """Subclasses supply `_targets`, which checks y, and `_train`."""

    _parameter_rules: ClassVar[dict[str, Rule]]
    coef_: Array
    intercept_: Array
    loss_curve_: list[float]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train for up to `max_iter` epochs. A row's weight multiplies its step."""
        BOOLEAN.check("warm_start", self.warm_start)
        reset = not (self.warm_start and hasattr(self, "coef_"))
        return self._fit(X, y, sample_weight, None, reset=reset, streaming=False)

    def _targets(
        self, y: Any, X: Array, sample_weight: Array | None, classes: Any, reset: bool
    ) -> tuple[Array, Array | None]:
        raise NotImplementedError

    def _train(self, lesson: Lesson, reset: bool, streaming: bool) -> None:
        raise NotImplementedError

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, reset: bool, streaming: bool
    ) -> Self:
        check_parameters(self, LAYER_RULES | self._parameter_rules)
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            X = check_samples(self, X, team, reset=reset)
            sample_weight = check_sample_weight(sample_weight, len(X), X.dtype)
            targets, sample_weight = self._targets(y, X, sample_weight, classes, reset)
            if reset:
                require_room_for_weights(targets.shape[1], X.shape[1])
                start_history(self)
                self.rng_ = make_rng(self.random_state)
                self._choose_scaling(X, sample_weight, team)
                weights = self._starting_weights(targets.shape[1], X.dtype)
            else:
                weights = self._present_weights(targets.shape[1], X.dtype)
            inputs = (X, *self._scaling(X.dtype), float(self.fit_intercept))
            self._train(Lesson(inputs, targets, sample_weight, weights, team), reset, streaming)
        return self

    def _choose_scaling(self, X: Array, sample_weight: Array | None, team: Team) -> None:
        self.offset_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.standardize:
            columns = describe_columns(X, team, sample_weight)
            if self.fit_intercept:
                self.offset_ = columns.mean
            if columns.should_standardize(self.standardize):
                spread = np.hypot(columns.deviation, columns.mean - self.offset_)
                self.scale_ = np.where(spread >= np.finfo(X.dtype).tiny, spread, 1)

    def _scaling(self, dtype: np.dtype) -> tuple[Array, Array]:
        shape = (self.n_features_in_,)
        offset = check_shaped("offset_", self.offset_, shape, dtype)
        return offset, 1 / check_shaped("scale_", self.scale_, shape, dtype)

    def _starting_weights(self, n_neurons: int, dtype: np.dtype) -> Array:
        if self.init is None:
            return np.zeros((n_neurons, self.n_features_in_ + 1), dtype)
        if len(self.init) != 2:
            raise ValueError("init must be a pair (coef, intercept).")
        coef, intercept = self.init
        return self._scaled("init's coef", "init's intercept", coef, intercept, n_neurons, dtype)

    def _present_weights(self, n_neurons: int, dtype: np.dtype) -> Array:
        """Those that training left, bit for bit, unless the user has since set others."""
        shown = self._scaled("coef_", "intercept_", self.coef_, self.intercept_, n_neurons, dtype)
        kept = check_shaped("scaled_weights_", self.scaled_weights_, shown.shape, dtype, copy=True)
        coef, intercept = self._unscaled(self._answering(kept))
        untouched = np.array_equal(coef, self.coef_) and np.array_equal(intercept, self.intercept_)
        return kept if untouched else shown

    def _scaled(
        self, coef_name: str, bias_name: str, coef: Any, bias: Any, n_neurons: int, dtype: np.dtype
    ) -> Array:
        coef = check_shaped(coef_name, np.atleast_2d(coef), (n_neurons, self.n_features_in_), float)
        bias = check_shaped(bias_name, np.atleast_1d(bias), (n_neurons,), float)
        if not self.fit_intercept and bias.any():
            raise ValueError(f"{bias_name} must be zero when fit_intercept is False.")
        offset, factor = self._scaling(dtype)
        return np.column_stack([coef / factor, bias + (coef * offset).sum(axis=1)]).astype(dtype)

    def _unscaled(self, weights: Array) -> tuple[Array, Array]:
        offset, factor = self._scaling(weights.dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            coef = weights[:, :-1] * factor
            intercept = weights[:, -1] - (coef * offset.astype(float)).sum(axis=1)
            return coef, intercept.astype(weights.dtype)

    def _answering(self, weights: Array) -> Array:
        """The weights that predictions use, given those in training."""
        return weights

    def _publish(self, weights: Array) -> None:
        coef, intercept = self._unscaled(self._answering(weights))
        if not np.isfinite(intercept).all():
            raise ValueError(f"The weights are too large for {weights.dtype}. Rescale the data.")
        self.coef_, self.intercept_, self.scaled_weights_ = coef, intercept, weights.copy()

    def _run_epoch(self, lesson: Lesson, gain: float, *, threshold: bool) -> Array:
        """Each neuron's mean squared error."""
        inputs, targets, sample_weight, weights, team = lesson
        order = np.arange(len(targets))
        if self.shuffle:
            shuffle(order, self.rng_, team)
        losses = kernels("linear", targets.dtype).train_epoch(
            inputs, targets, sample_weight, order, weights, gain, threshold, team
        )
        return losses / lesson.total_weight

    def _net_inputs(self, X: ArrayLike, n_neurons: int | None) -> Array:
        with thread_team(self.n_threads) as team:
            rows = check_table(self, X, reset=False)
            coef = check_shaped("coef_", self.coef_, (n_neurons, rows.shape[1]), rows.dtype)
            intercept = check_shaped("intercept_", self.intercept_, (len(coef),), rows.dtype)
            return layer_outputs(self, rows, coef, intercept, team)


@lazy_on_dask
class SingleLayerClassifier(ClassifierMixin, SingleLayer):
    """One neuron for two classes, and otherwise one per class, with the targets +1 and -1."""

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one pass over these rows.

        The first call fixes the scaling, and needs `classes` unless y holds them all.
        """
        reset = not hasattr(self, "coef_")
        return self._fit(X, y, sample_weight, classes, reset=reset, streaming=True)

    def decision_function(self, X: ArrayLike) -> Array:
        """The net inputs W p + b: for two classes, one per row, in favour of the second."""
        require_fitted(self, "coef_")
        n_classes = len(self.classes_)
        net = self._net_inputs(X, 1 if n_classes == 2 else n_classes)
        return net[:, 0] if n_classes == 2 else net

    def predict(self, X: ArrayLike) -> Array:
        """The class with the largest net input. Of two, a net input of zero gives the second."""
        net = self.decision_function(X)
        if net.ndim == 1:
            return self.classes_.take(net >= 0)
        with thread_team(self.n_threads) as team:
            return self.classes_.take(kernels("columns", net.dtype).first_largest(net, team))

    def _targets(
        self, y: Any, X: Array, sample_weight: Array | None, classes: Any, reset: bool
    ) -> tuple[Array, Array | None]:
        require_targets(self, y)
        labels = number_labels(self, y, len(X), classes, reset)
        if self.class_weight is not None:
            # A batch of a stream may lack some classes, and is balanced among those that it has.
            y = self.classes_[labels]
            classes = np.unique(y) if self.class_weight == "balanced" else self.classes_
            by_class = compute_class_weight(self.class_weight, classes=classes, y=y)
            weights = by_class[classes.searchsorted(y)]
            weights *= 1 if sample_weight is None else sample_weight
            sample_weight = check_sample_weight(weights, len(X), X.dtype)
        codes = 2 * np.eye(len(self.classes_), dtype=X.dtype) - 1
        return (codes[:, 1:] if len(codes) == 2 else codes).take(labels, axis=0), sample_weight

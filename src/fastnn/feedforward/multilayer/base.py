"""What the regressor and the classifier share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fastnn._core.constructor import constructor
from fastnn._core.examples import Examples
from fastnn._core.kernels import kernels
from fastnn._core.manufactured import Augment
from fastnn._core.network import OUTPUT_ACTIVATIONS, Network, make_layout
from fastnn._core.parameters import check_parameters
from fastnn._core.rollback import all_or_nothing
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team, thread_team
from fastnn._core.types import Array, Callback, Seed
from fastnn._core.validation import (
    as_counts,
    check_sample_weight,
    check_samples,
    make_rng,
    require_fitted,
    require_targets,
)
from fastnn.feedforward.multilayer import choices
from fastnn.feedforward.multilayer.rules import RULES
from fastnn.feedforward.multilayer.run import Run
from fastnn.feedforward.multilayer.splits import select, split
from fastnn.feedforward.multilayer.units import Scaling, Units


@constructor
class BaseMLP(BaseEstimator, ABC):
    hidden_layer_sizes: int | Sequence[int] | str = "auto"
    _: KW_ONLY
    activation: str | Sequence[str] = "auto"
    output_activation: str = "auto"
    loss: str = "squared_error"
    solver: str = "auto"
    alpha: float | str = "auto"
    max_iter: int = 1000
    tol: float = 1e-4
    n_iter_no_change: int | str = "auto"
    target_loss: float | None = None
    batch_size: int | str | None = "auto"
    shuffle: bool = True
    learning_rate: float | str = "auto"
    momentum: float | str = "auto"
    beta_1: float = 0.9
    beta_2: float = 0.999
    rate_increase: float = 1.05
    rate_decrease: float = 0.7
    max_error_increase: float = 0.04
    cg_beta: str = "polak_ribiere"
    line_search: str = "armijo"
    damping: float = 0.01
    damping_factor: float = 10.0
    standardize: bool | str = True
    init: str | tuple[Sequence[ArrayLike], Sequence[ArrayLike]] = "auto"
    n_init: int = 1
    input_noise: float = 0.0
    augment: Augment | None = None
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    warm_start: bool = False
    random_state: Seed = None
    n_threads: int | None = None
    verbose: bool = False
    callback: Callback | None = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the network, from a fresh start unless `warm_start` is set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
        X_val, y_val, sample_weight_val : array-like, optional
            A validation set. Giving one turns early stopping on, with all of X for training;
            with ``early_stopping=False`` its loss is only recorded.

        Returns
        -------
        self
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("A validation set needs both X_val and y_val.")
        validation = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._fit((X, y, sample_weight), validation, streaming=False)

    @abstractmethod
    def _read_targets(self, y: Any, X: Array, reset: bool) -> Array:
        """y as a table, in the form that `Examples` describes; `reset` records `n_outputs_`."""

    @abstractmethod
    def _automatic_output(self) -> str:
        """The output activation for "auto"."""

    def _weigh(self, targets: Array, weights: Array | None) -> Array | None:
        return weights

    def _strata(self, targets: Array) -> Array | None:
        return None

    def _scale_targets(self, targets: Array, weights: Array | None, team: Team) -> Scaling | None:
        return None

    def _fit(self, data: Any, held_out: Any, streaming: bool, **labels: Any) -> Self:
        check_parameters(self, RULES)
        resumed = (streaming or self.warm_start) and hasattr(self, "state_")
        max_iter = 1 if streaming else self.max_iter
        with all_or_nothing(self), thread_team(self.n_threads) as team:
            if not resumed:
                for name in [name for name in vars(self) if name.endswith("_")]:
                    delattr(self, name)
                self.rng_ = make_rng(self.random_state)
            seed = self.state_["seed"] if resumed else int(self.rng_.integers(2**63))
            examples = self._read(data, team, reset=not resumed, **labels)
            validation = held_out and select(self._read(held_out, team, reset=False))[0]
            run = self._plan(examples, validation, seed, team, resumed, streaming)
            if resumed:
                run.resume(streaming)
            elif self.n_init > 1 and isinstance(self.init, str) and not streaming:
                run.train_best_of(self.n_init, max_iter, team)
                return self
            else:
                run.start()
            run.train(max_iter, team)
        return self

    def _plan(
        self,
        everything: Examples,
        validation: Examples | None,
        seed: int,
        team: Team,
        resumed: bool,
        streaming: bool,
    ) -> Run:
        """Settle what "auto" leaves open, the split and the scaling."""
        examples, total_weight = select(everything)
        chosen = choices.choose(
            self, self._output_activation(), examples, total_weight, resumed, streaming
        )
        self.solver_, self.alpha_ = chosen.solver, chosen.alpha
        activations = [OUTPUT_ACTIVATIONS[code] for code in chosen.layout[:, 2].tolist()]
        if resumed and activations != self.activations_:
            raise ValueError(
                f"Training cannot resume with the activations {activations}: "
                f"the weights were fitted for {self.activations_}."
            )
        self.activations_: list[str] = activations
        if chosen.early_stopping and validation is None:
            strata = self._strata(everything.targets)
            rows, held = split(everything, strata, self.validation_fraction, make_rng(seed))
            examples, total_weight = select(everything, rows)
            validation = select(everything, held)[0]
        if resumed and streaming:  # a chunk must not bear the whole penalty by itself
            total_weight = max(total_weight, self.state_["total_weight"])

        constant = None if resumed else self._measure_units(examples, team)
        dtype = examples.inputs.dtype
        units = Units(
            Scaling.read("input_scaling_", self.input_scaling_, self.n_features_in_, dtype),
            Scaling.read("target_scaling_", self.target_scaling_, self.n_outputs_, dtype),
        )
        examples = units.apply(examples, dtype)
        validation = validation and units.apply(validation, dtype)
        return Run(self, chosen, units, examples, total_weight, validation, seed, constant)

    def _read(self, data: Any, team: Team, reset: bool, **labels: Any) -> Examples:
        X, y, weights = data
        require_targets(self, y)
        X = check_samples(self, X, team, reset=reset)
        targets = self._read_targets(y, X, reset, **labels)
        weights = self._weigh(targets, check_sample_weight(weights, len(X), float))
        if weights is not None and self.alpha == "auto":
            weights = as_counts(weights)
        return Examples(X, targets, weights, cross_entropy=self.loss == "cross_entropy")

    def _output_activation(self) -> str:
        automatic = self._automatic_output()
        if self.output_activation in ("auto", automatic):
            return automatic
        if self.loss == "cross_entropy" or self.output_activation == "softmax":
            raise ValueError(
                f"output_activation={self.output_activation!r} does not suit loss={self.loss!r} "
                f"with these targets: use 'auto', which is {automatic!r} here."
            )
        return self.output_activation

    def _measure_units(self, examples: Examples, team: Team) -> Array | None:
        """Record the scaling, from the training rows alone. Returns the constant columns."""
        self.input_scaling_ = self.target_scaling_ = None
        if not self.standardize:
            return None
        X, weights = examples.inputs, examples.weights
        if examples.rows is not None:
            used = np.bincount(examples.rows, minlength=len(X)).astype(X.dtype)
            weights = used if weights is None else used * weights
        columns = describe_columns(X, team, weights)
        self.input_scaling_ = np.array(Scaling.of(columns, self.standardize, X.dtype))
        if scaling := self._scale_targets(examples.targets, weights, team):
            self.target_scaling_ = np.array(scaling)
        return columns.low == columns.high if examples.n_rows > 1 else None

    def _outputs(self, X: Any, winners: bool = False) -> Array:
        """The outputs, or which is largest. A few rows in a plain array skip Python's checks."""
        attributes = self.__dict__
        if "coefs_" not in attributes:
            require_fitted(self, "coefs_")
        coefs, intercepts, names = self.coefs_, self.intercepts_, self.activations_
        if type(X) is np.ndarray and "feature_names_in_" not in attributes:
            result = kernels("layers", np.float32 if X.itemsize == 4 else float).propagate_layers(
                coefs, intercepts, names, X, self.n_outputs_, winners, None
            )
            if result is not None:
                return result
        with thread_team(self.n_threads) as team:
            X = check_samples(self, X, team, reset=False)
            result = kernels("layers", X.dtype).propagate_layers(
                coefs, intercepts, names, X, self.n_outputs_, winners, team
            )
            if result is not None:
                return result
            outputs = self._network(X.dtype).propagate(X, team)  # converts, or names the fault
        if not np.isfinite(outputs).all():
            raise ValueError(f"X is too large: the network's outputs overflow {X.dtype}.")
        return outputs.argmax(1) if winners else outputs

    def _network(self, dtype: Any) -> Network:
        """The fitted network, checked."""
        *hidden, output = self.activations_
        if not {*hidden} <= {*OUTPUT_ACTIVATIONS[:-1]} or output not in OUTPUT_ACTIVATIONS:
            raise ValueError(f"activations_ names an unknown function: {self.activations_}.")
        sizes = choices.hidden_sizes(self.intercepts_)
        layout = make_layout(self.n_features_in_, sizes, self.n_outputs_, hidden, output)
        return Network.from_layers(layout, self.coefs_, self.intercepts_, dtype)

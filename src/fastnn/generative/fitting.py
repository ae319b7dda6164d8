"""One call of `fit` or `partial_fit`: begin or resume, run the solver, and publish the result."""

import copy
import math
import zlib
from functools import cached_property
from typing import Any

import numpy as np

from fastnn._core.epochs import DivergenceError, Epochs, run_epochs, start_history
from fastnn._core.manufactured import repeat_for_copies, with_copies
from fastnn._core.network import Network, aligned, count_weights
from fastnn._core.patterns import Patterns, spread_rows
from fastnn._core.principal import principal_components, project
from fastnn._core.scaling import describe_columns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import as_counts, check_result, check_shaped, make_rng, require_memory
from fastnn.generative import defaults, fitted
from fastnn.generative.inverter import Search
from fastnn.generative.solvers import (
    Training,
    adam_epochs,
    armijo_epochs,
    online_epochs,
)
from fastnn.generative.start import principal_start
from fastnn.generative.view import View, choose_view, fill_empty

MOST_ANCHORS = 2048
LEAST_NOISE = 1e-8
TRIAL_ROWS = 48


class Fit:
    """Trains `model` on X.

    `view` is by default chosen from X. `clamped` holds further variables, known for each row.
    """

    def __init__(
        self,
        model: Any,
        X: Array,
        weights: Array | None,
        team: Team,
        *,
        resume: bool = False,
        stream: bool = False,
        view: View | None = None,
        clamped: Array | None = None,
    ) -> None:
        self.model, self.team, self.stream, self.n_originals = model, team, stream, len(X)
        if not resume:
            model.rng_ = make_rng(model.random_state)
        self.state = copy.deepcopy(model.training_state_) if resume else {}
        if stream or not resume:
            self.state["augment_seed"] = int(model.rng_.integers(2**62))
        self.X = X
        if model.augment is not None:
            copying = np.random.default_rng(self.state["augment_seed"])
            self.X = with_copies(model.augment, X, copying, allow_nan=True)
        if weights is not None and model.alpha == "auto" and not stream:
            weights = as_counts(weights)
        self.weights = None if weights is None else repeat_for_copies(weights, len(self.X))
        self.clamped = repeat_for_copies(
            np.empty((len(X), 0)) if clamped is None else clamped, len(self.X)
        )
        self.columns = fill_empty(describe_columns(self.X, team, self.weights))
        self.earlier_anchors = [model.anchors_] if resume and stream else []
        self.may_go_linear = view is None and model.output_activation == "auto"
        if resume:
            self._resume()
        else:
            output = model.output_activation
            self._begin(view or choose_view(model, output, self.X, self.columns, stream))

    @cached_property
    def fingerprint(self) -> int:
        """Tells whether the stored codes belong to these rows."""
        sample = spread_rows(self.X, 64).tobytes() + self.columns.mean.tobytes()
        return zlib.crc32(sample, len(self.X))

    def train(self) -> None:
        model = self.model
        if model.solver_ == "pca":
            run_epochs(model, self._one_epoch(), model.max_iter)
            return
        run_epochs(
            model,
            self._epochs(),
            1 if self.stream else model.max_iter,
            publish=self._publish,
            tol=0 if model.solver_ == "adam" or self.stream else model.tol,
            patience=10,
        )
        if self._logistic_has_not_paid():
            self._begin(choose_view(model, "identity", self.X, self.columns))
            self.train()
        elif model.loss_curve_:
            self._choose_starts()

    def _begin(self, view: View) -> None:
        model, X, columns = self.model, self.X, self.columns
        given = not isinstance(model.init, str)
        model.output_activation_, model.offset_, model.scale_ = view[:3]
        k = defaults.n_components(model)
        model.n_components_ = k + self.clamped.shape[1]
        layout = fitted.fitted_layout(model, model.n_components_)
        model.n_starts_ = defaults.n_starts(model, layout)
        widest = max(k, int(layout[-1, 0]))  # the start takes Gram matrices of these layers
        require_memory(
            X.itemsize * (12 * count_weights(layout) + 5 * len(X) * k)
            + 40 * widest * (widest + X.shape[1]),
            "This network",
            "Lower n_components or hidden_layer_sizes, or use partial_fit.",
        )

        centred = Patterns.scaled(X, columns.mean, model.scale_, self.weights)
        n_rows, n_values = centred.total_weight, float(columns.weight.sum())
        missing = max(0.0, 1 - n_values / X.shape[1] / n_rows)
        missing *= missing > 1e-12  # the two sums of weights differ by rounding
        exact = defaults.is_pca(model, layout, missing) and not self.clamped.size
        model.solver_ = "pca" if exact and not self.stream else self._solver()
        components = principal_components(centred, k, model.solver_ == "pca", model.rng_, self.team)
        total = columns.weight.dot((columns.deviation / model.scale_) ** 2)
        self.pca_loss = max(0, float(total / n_rows - components.variances.sum())) / 2
        residual = 2 * self.pca_loss / X.shape[1]
        penalties = defaults.penalties(model, layout, residual, missing, n_rows)
        model.alpha_, model.code_alpha_ = penalties
        model.noise_variance_ = max(residual, LEAST_NOISE)
        steepens = len(layout) == 1 and fitted.saturates(model) and not given
        sharpen = defaults.sharpening(model, view) if steepens else 0
        self.state = {"augment_seed": self.state["augment_seed"], "progress": {"sharpen": sharpen}}
        self.state.update(steepness=view.steepness, saturation=view.saturation)
        start_history(model)

        if model.solver_ == "pca":
            self._publish_components(centred, components.axes)
        elif given:
            self._set_run(*self._given_start())
        else:
            start = model, layout, view, centred, components, self.clamped
            self._set_run(*principal_start(*start, self.team))

    def _publish_components(self, centred: Patterns, axes: Array) -> None:
        """The codes are PCA's scores, in the data's units if the columns share a scale."""
        model, dtype, unit = self.model, self.X.dtype, fitted.common_scale(self.model)
        codes = check_result(project(centred, unit * axes.T, self.team), self.team)
        model.coefs_ = [(axes * (model.scale_ / unit)).astype(dtype)]
        model.intercepts_, model.embedding_ = [centred.offset], codes[: self.n_originals]
        model.anchors_ = spread_rows(codes, MOST_ANCHORS, self.weights)
        self._estimate_noise(self.pca_loss * centred.total_weight, centred.total_weight)
        model.training_state_, self.pca_loss = self.state, self.pca_loss * unit**2

    def _one_epoch(self) -> Epochs:
        yield self.pca_loss
        return "converged"

    def _given_start(self) -> tuple[Network, Array]:
        model, dtype = self.model, self.X.dtype
        if len(model.init) not in (2, 3):
            raise ValueError("init must be (coefs, intercepts) or (coefs, intercepts, embedding).")
        network = fitted.working_network(model, model.init[0], model.init[1], dtype)
        if len(model.init) == 3:
            shape = self.n_originals, model.n_components_
            codes = check_shaped("init's embedding", model.init[2], shape, dtype, copy=True)
            return network, repeat_for_copies(codes, len(self.X))
        guesses = model.rng_.standard_normal((256, model.n_components_))
        return network, self._encode(network, np.abs(guesses) if model.positive else guesses)

    def _resume(self) -> None:
        """Go on from the stored state; rows that it has not seen get codes by inversion."""
        model, state, dtype = self.model, self.state, self.X.dtype
        if model.n_components not in (None, model.n_components_):
            raise ValueError("n_components has changed, so training cannot resume: fit afresh.")
        network = fitted.fitted_network(model, dtype)
        if model.solver_ == "pca":
            # Its codes are in the data's units, but the rates suit codes of unit variance.
            spread = np.std(model.anchors_, axis=0)
            spread = np.maximum(spread, 0.03 * spread.max() or 1)
            network.coefs[0][:] *= spread[:, None]
            self.earlier_anchors = [model.anchors_ / spread]
            model.anchors_, state["weights"] = self.earlier_anchors[0], None
        model.solver_, self.pca_loss = self._solver(), math.inf
        # Folding the scale into the weights rounds them, so the exact ones are kept as well.
        if np.shape(state.get("weights", ())) == network.weights.shape:
            exact = network._replace(weights=np.array(state["weights"], dtype))
            shown = fitted.working_network(model, *fitted.shown_layers(model, exact), dtype)
            network = exact if np.array_equal(shown.weights, network.weights) else network
        if state.get("fingerprint") == self.fingerprint and not self.stream:
            shape = len(self.X), model.n_components_
            codes = check_shaped("the stored codes", state["codes"], shape, dtype)
        else:
            n_seen = state.get("progress", {}).get("n_seen", len(model.embedding_))
            state["progress"], codes = {"n_seen": n_seen}, self._encode(network, model.anchors_)
        self._set_run(network, codes)

    def _encode(self, network: Network, anchors: Array) -> Array:
        inverter = fitted.make_inverter(self.model, network, anchors, self.team)
        patterns = fitted.fitted_patterns(self.model, self.X)
        if self.model.solver_ == "online" and self.model.max_iter:
            # The rule itself finishes the search. A linear network's first step is its guess.
            inverter.max_steps, inverter.n_starts = int(inverter.is_linear), 1
        return inverter.invert(patterns)[0]

    def _set_run(self, network: Network, codes: Array) -> None:
        model = self.model
        patterns = fitted.fitted_patterns(model, self.X, self.weights)
        self.run = Training(
            network._replace(weights=aligned(network.weights)),
            codes,
            patterns,
            model.alpha_,
            model.code_alpha_,
            bool(model.positive),
            model.rng_,
            bool(model.shuffle),
            fitted.common_scale(model) ** 2 / patterns.total_weight,
            self.state["progress"],
            self.team,
        )

    def _solver(self) -> str:
        return "online" if self.stream else self.model.solver.replace("auto", "adam")

    def _epochs(self) -> Epochs:
        model, run = self.model, self.run
        layout, steepness = run.network.layout, self.state["steepness"]
        if model.solver_ == "adam":
            n_batches = defaults.n_batches(model, layout, len(self.X))
            n_clamped = self.clamped.shape[1]
            settings = defaults.adam_settings(model, layout, steepness, n_batches, n_clamped)
            epochs = adam_epochs(run, settings, n_batches, defaults.schedule(model), model.tol)
        elif model.solver_ == "armijo":
            epochs = armijo_epochs(run, defaults.step_size(model, layout, steepness))
        else:
            rate = defaults.step_size(model, layout, steepness)
            adaptive = model.learning_rate == "auto"
            epochs = online_epochs(run, self._search, rate, adaptive, self.stream)
        return (yield from epochs)

    def _search(self) -> Search:
        if not self.stream:
            self._follow_noise()
        inverter = fitted.make_inverter(self.model, self.run.network, self._anchors(), self.team)
        return inverter.search(self.columns.weight.min() < self.columns.weight.max(), guess=False)

    def _anchors(self) -> Array:
        recent = spread_rows(self.run.codes, MOST_ANCHORS, self.weights)
        return np.concatenate([*self.earlier_anchors, recent])[-MOST_ANCHORS:]

    def _publish(self) -> None:
        model, run = self.model, self.run
        moments = (run.progress.get(name, 0) for name in ("moments", "code_moments"))
        if not all(np.isfinite(part).all() for part in (run.network.weights, run.codes, *moments)):
            raise DivergenceError(
                "Training overflowed in its last epoch. Lower learning_rate, penalties or weights."
            )
        model.coefs_, model.intercepts_ = fitted.shown_layers(model, run.network)
        model.embedding_, model.anchors_ = run.codes[: self.n_originals].copy(), self._anchors()
        self._follow_noise()
        self.state.update(
            weights=run.network.weights, codes=run.codes, fingerprint=self.fingerprint
        )
        model.training_state_ = self.state

    def _follow_noise(self) -> None:
        if curve := self.model.loss_curve_:
            self._estimate_noise(curve[-1] / self.run.loss_unit, self.run.patterns.total_weight)

    def _estimate_noise(self, summed_loss: float, n_rows: float) -> None:
        """Each code has used up as many of its row's values as it has variables."""
        n_seen = self.columns.weight.sum()
        n_free = max(n_seen - n_rows * self.model.n_components_, n_seen / 10, 1)
        self.model.noise_variance_ = max(float(2 * summed_loss / n_free), LEAST_NOISE)

    def _choose_starts(self) -> None:
        model, run = self.model, self.run
        guesses = len(run.network.layout) == 1 and fitted.saturates(model)
        # The guess rests on the values between the ends of the range. Where there are plenty, a
        # short fit is spared the trial, which would be a good part of its time.
        worthwhile = self.state["saturation"] > 0.85 or self._ran_its_course()
        enough_rows = len(self.X) >= TRIAL_ROWS or not self.stream
        if guesses and model.n_starts == "auto" and worthwhile and enough_rows:
            inverter = fitted.make_inverter(model, run.network, model.anchors_, self.team)
            sample = fitted.fitted_patterns(model, spread_rows(self.X, TRIAL_ROWS, self.weights))
            model.n_starts_ = defaults.starts_needed(inverter, sample)

    def _ran_its_course(self) -> bool:
        model = self.model
        return model.stop_reason_ == "converged" or model.n_iter_ >= defaults.schedule(model)

    def _logistic_has_not_paid(self) -> bool:
        """Whether "auto" chose the logistic for one layer, and a full run gained little on PCA."""
        model = self.model
        return (
            self.may_go_linear
            and model.output_activation_ == "logistic"
            and model.solver == "auto"
            and isinstance(model.init, str)
            and len(model.coefs_) == 1
            and self._ran_its_course()
            and model.loss_curve_[-1] > 0.98 * self.pca_loss * fitted.common_scale(model) ** 2
        )

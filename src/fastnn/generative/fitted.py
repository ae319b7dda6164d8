"""Between a model's public attributes and the network that the kernels run."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.network import ACTIVATION, Network, make_layout
from fastnn._core.parameters import NON_NEGATIVE, POSITIVE, integer
from fastnn._core.patterns import Patterns
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.generative.inverter import Inverter
from fastnn.generative.rows import sum_over_known

# Training needs its penalty to keep the weights in scale; a new row does best with less of it.
INVERSION_SHARE_OF_PENALTY = 0.25
# Errors of neighbouring pixels go together, so each counts for less against the prior.
SATURATING_GAP_WEIGHT = 12.0


def fitted_layout(model: Any, n_components: int) -> Array:
    ACTIVATION.check("output_activation_", model.output_activation_)
    return make_layout(
        n_components,
        model.hidden_layer_sizes,
        model.n_features_in_,
        model.activation,
        model.output_activation_,
    )


def fitted_scaling(model: Any) -> tuple[Array, Array]:
    offset = check_shaped("offset_", model.offset_, (model.n_features_in_,), float)
    scale = check_shaped("scale_", model.scale_, (model.n_features_in_,), float)
    if scale.min() <= 0:
        raise ValueError("scale_ must be positive.")
    return offset, scale


def common_scale(model: Any) -> float:
    """The scale that all columns share, if they do and its square is a number; or else 1."""
    scale = float(model.scale_[0])
    return scale if not np.count_nonzero(model.scale_ != scale) and 1e-140 < scale < 1e140 else 1.0


def fitted_patterns(model: Any, X: Array, weights: Array | None = None) -> Patterns:
    return Patterns.scaled(X, *fitted_scaling(model), weights)


def unscale(model: Any, outputs: Array) -> Array:
    """Turn the network's outputs into the data's units, in place."""
    offset, scale = fitted_scaling(model)
    if offset.any() or (scale != 1).any():
        outputs *= scale.astype(outputs.dtype)
        outputs += offset.astype(outputs.dtype)
    return outputs


def shown_layers(model: Any, network: Network) -> tuple[list[Array], list[Array]]:
    """Copies of the weights, with the scaling folded into a linear last layer."""
    shown = Network(network.layout, network.weights.copy())
    if model.output_activation_ == "identity":
        *_, last = shown.blocks()
        last *= model.scale_
        last[-1] += model.offset_
    return shown.coefs, shown.intercepts


def working_network(model: Any, coefs: Any, intercepts: Any, dtype: DTypeLike) -> Network:
    """The reverse of `shown_layers`, checking the weights on the way."""
    layout = fitted_layout(model, model.n_components_)
    network = Network.from_layers(layout, coefs, intercepts, float)
    if model.output_activation_ == "identity":
        offset, scale = fitted_scaling(model)
        *_, last = network.blocks()
        last[-1] -= offset
        last /= scale
    return Network(layout, network.weights.astype(dtype, copy=False))


def fitted_network(model: Any, dtype: DTypeLike) -> Network:
    return working_network(model, model.coefs_, model.intercepts_, dtype)


def saturates(model: Any) -> bool:
    return model.output_activation_ in ("logistic", "tanh")


def noise_variance(model: Any) -> float:
    POSITIVE.check("noise_variance_", model.noise_variance_)
    return model.noise_variance_


def inversion_penalty(model: Any) -> float:
    NON_NEGATIVE.check("code_alpha_", model.code_alpha_)
    return INVERSION_SHARE_OF_PENALTY * model.code_alpha_


def noise_costs(model: Any, X: Array, losses: Array, team: Team) -> Array:
    """Minus the log density of each row's known values, about the generated ones."""
    variance = np.float64(noise_variance(model))
    widths = np.log(np.sqrt(2 * np.pi * variance) * model.scale_)
    return losses / variance + sum_over_known(X, widths, team)


def share_of_errors(model: Any) -> float:
    """How much the errors count in a score, given that neighbouring pixels err together."""
    n_independent = 20 if len(model.coefs_) == 1 else 3
    return min(1, n_independent / model.n_features_in_) if saturates(model) else 1


def fitted_inverter(model: Any, dtype: DTypeLike, team: Team) -> Inverter:
    return make_inverter(model, fitted_network(model, dtype), model.anchors_, team)


def make_inverter(model: Any, network: Network, anchors: Array, team: Team) -> Inverter:
    shape = None, network.layout[0, 0]
    n_starts = model.n_starts_ if model.n_starts == "auto" else model.n_starts
    integer(1).check("n_starts_", n_starts)
    return Inverter(
        network,
        check_shaped("anchors_", anchors, shape, network.weights.dtype),
        code_alpha=inversion_penalty(model),
        gap_weight=noise_variance(model) * (SATURATING_GAP_WEIGHT if saturates(model) else 1),
        n_starts=n_starts,
        max_steps=model.inversion_max_iter,
        tolerance=model.inversion_tol,
        positive=bool(model.positive),
        team=team,
    )

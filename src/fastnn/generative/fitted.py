"""Between a model's public attributes and the network that the kernels run."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastnn._core.network import ACTIVATION, Network, make_layout
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.generative.inverter import Inverter
from fastnn.generative.patterns import Patterns

# Training needs its penalty to keep the weights in scale; a new row does best with less of it.
INVERSION_SHARE_OF_PENALTY = 0.25
# Errors of neighbouring pixels go together, so each counts for less against the prior.
GAP_WEIGHTS = {"identity": 1.0, "other": 8.0}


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
    """The scale that all columns share, or else 1."""
    return float(model.scale_[0]) if np.ptp(model.scale_) == 0 else 1.0


def fitted_patterns(model: Any, X: Array, weights: Array | None = None) -> Patterns:
    return Patterns.scaled(X, *fitted_scaling(model), weights)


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


def make_inverter(model: Any, network: Network, anchors: Array, team: Team) -> Inverter:
    shape = None, network.layout[0, 0]
    n_starts = model.n_starts
    if n_starts == "auto":
        n_starts = 4 if network.layout[:-1, 2].any() else 1
    return Inverter(
        network,
        check_shaped("anchors_", anchors, shape, network.weights.dtype),
        code_alpha=INVERSION_SHARE_OF_PENALTY * model.code_alpha_,
        gap_weight=GAP_WEIGHTS.get(model.output_activation_, GAP_WEIGHTS["other"])
        * model.noise_variance_,
        n_starts=n_starts,
        max_steps=model.inversion_max_iter,
        tolerance=model.inversion_tol,
        positive=bool(model.positive),
        team=team,
    )

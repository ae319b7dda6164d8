"""Networks of one linear layer, which give a row without gaps its code and costs with no search."""

from typing import Any

import numpy as np

from fastnn._core.conversion import Table
from fastnn._core.kernels import kernels
from fastnn._core.patterns import Patterns
from fastnn._core.principal import project
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped
from fastnn.generative import fitted
from fastnn.generative.prior import Prior, definite


def need_no_search(models: list[Any]) -> bool:
    return all(
        model.output_activation_ == "identity"
        and not (model.positive or np.size(model.hidden_layer_sizes))
        and len(model.coefs_) == len(model.intercepts_) == 1
        and (model is models[0] or np.array_equal(model.scale_, models[0].scale_))
        for model in models
    )


class LinearNetworks:
    """The maps of such models, stacked. A row with gaps gets NaN from them."""

    def __init__(self, models: list[Any], X: Array | Table, team: Team) -> None:
        self.models, self.team = models, team
        k, n = models[0].n_components_, X.shape[1]
        _, self.scale = fitted.fitted_scaling(models[0])
        coefs, centres = zip(*((m.coefs_[0], m.intercepts_[0]) for m in models), strict=True)
        self.slopes = check_shaped("coefs_", coefs, (None, k, n), float) / self.scale
        places = check_shaped("intercepts_", centres, (None, n), float)
        self.patterns = Patterns.scaled(X, places[0], self.scale)
        self.centres = (places - self.patterns.offset) / self.scale
        ridges = np.multiply.outer([fitted.inversion_penalty(m) for m in models], np.eye(k))
        self.curvatures = definite(self.slopes @ self.slopes.mT + ridges, 0)
        self.encoders = self.slopes.mT @ np.linalg.inv(self.curvatures)

    def codes(self) -> Array:
        """By the first model."""
        return project(self.patterns, self.encoders[0], self.team, np.nan)

    def costs(self, mix: Array, biases: Array) -> Array:
        """As `mixed_costs`."""
        k, dtype = self.slopes.shape[1], self.patterns.X.dtype
        anchors = [check_shaped("anchors_", m.anchors_, (None, k), float) for m in self.models]
        priors = Prior.of(anchors)
        noise = np.array([fitted.noise_variance(model) for model in self.models], float)
        widths = np.log(self.scale).sum() + len(self.scale) / 2 * np.log(2 * np.pi * noise)
        # Codes may be in the data's units, whose squares need not fit in float32.
        unit = self.curvatures.max(axis=(1, 2), keepdims=True) ** -0.5
        encoders, whiteners = self.encoders / unit, np.linalg.inv(priors.root).mT
        maps = (
            (encoders, -self.centres[:, None] @ encoders),
            (unit * self.slopes, self.centres[:, None]),
            (unit * whiteners, -priors.mean[:, None] @ whiteners),
        )
        kinds = np.zeros((len(self.models), 4, 4))  # as sums of the kernel's terms
        kinds[:, 0, 0], kinds[:, 1, 1] = 0.5, unit.ravel() ** 2
        kinds[:, 2, 0], kinds[:, 2, 3] = 0.5 / noise, widths
        kinds[:, 3, 2], kinds[:, 3, 3] = 0.5, priors.least_cost
        mixes = mix @ kinds
        mixes[:, :, 3] += biases[:, None]
        blocks = (np.ascontiguousarray(np.concatenate(pair, axis=1), dtype) for pair in maps)
        return kernels("projection", dtype).linear_costs(self.patterns, *blocks, mixes, self.team)

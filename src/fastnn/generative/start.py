"""A network that begins where principal components end, so that it meets no plateau."""

from typing import Any

import numpy as np

from fastnn._core.matrices import cholesky, gram, product
from fastnn._core.network import Network
from fastnn._core.patterns import Patterns, spread_rows
from fastnn._core.principal import Components, project
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.generative.view import View


def principal_start(
    model: Any,
    layout: Array,
    view: View,
    centred: Patterns,
    components: Components,
    clamped: Array,
    team: Team,
) -> tuple[Network, Array]:
    """The network, and codes of unit variance followed by the `clamped` variables."""
    axes, variances = components
    spread = np.sqrt(np.maximum(variances, 1e-3 * (variances[0] or 1)))
    codes = project(centred, axes.T / spread, team)
    images = view.steepness * spread[:, None] * axes
    mean = view.steepness * ((centred.offset - view.offset) / view.scale - view.middle)
    if model.init == "random":
        codes = model.rng_.standard_normal(codes.shape, codes.dtype)
        images = 0.01 * model.rng_.standard_normal(images.shape)
    if model.positive:
        floor = codes.min(axis=0)
        codes, mean = codes - floor, mean + floor @ images
    if clamped.size:
        codes = np.hstack([codes, clamped], dtype=codes.dtype)
    return _network_like(layout, codes, images, mean, model.rng_, team), codes


def _network_like(
    layout: Array, codes: Array, images: Array, mean: Array, rng: np.random.Generator, team: Team
) -> Network:
    """A network whose last net input is close to `codes @ images + mean`.

    Hidden layers are drawn at random, and the last layer is regressed on them. Codes may have
    more variables than there are images; the others have no effect yet.
    """
    network = Network.zeros(layout, codes.dtype)
    *hidden, last = network.blocks()
    if not hidden:
        last[: len(images)], last[-1] = images, mean
        return network

    units = sample = spread_rows(codes, max(2048, 4 * len(last)))
    for t, block in enumerate(hidden):
        spread = max(np.sqrt(units.var(axis=0).sum()), 1)
        block[:-1] = rng.standard_normal(block[:-1].shape) / spread
        block[-1] = rng.standard_normal(block.shape[1]) - units.mean(axis=0) @ block[:-1]
        units = Network(layout[t : t + 1], block.ravel()).propagate(units, team)
    centre = units.mean(axis=0)
    units = np.subtract(units, centre, dtype=float).T
    moments = gram(units, team)
    # A ridge keeps the weights small; a linear network needs none, and so starts at its optimum.
    ridge = (0.03 if layout[:-1, 2].any() else 1e-10) * (moments.diagonal().mean() or 1)
    scores = sample[:, : len(images)]
    if not (factors := cholesky(moments, team, ridge)):
        raise ValueError("The hidden units overflow. Rescale the data.")
    slopes = factors.solve(product(units, scores.astype(float), team))
    last[:-1] = product(slopes, images, team)
    last[-1] = mean + scores.mean(axis=0) @ images - centre @ last[:-1]
    return network

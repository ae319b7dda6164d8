"""Rows from a fitted model: for given codes, or for codes drawn from the prior."""

from typing import Any

import numpy as np

from fastnn._core.kernels import kernels
from fastnn._core.matrices import product
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn._core.validation import check_result, check_shaped
from fastnn.generative import fitted
from fastnn.generative.prior import Prior


def generate(model: Any, codes: Array, team: Team) -> Array:
    network = fitted.fitted_network(model, codes.dtype)
    scaling = (part.astype(codes.dtype) for part in fitted.fitted_scaling(model))
    rows, finite = kernels("generation", codes.dtype).generate(*network, codes, *scaling, team)
    return rows if finite else check_result(rows)


def sample(model: Any, n_rows: int, noise: bool, rng: np.random.Generator, team: Team) -> Array:
    k, is_single = model.n_components_, np.asarray(model.anchors_).dtype == np.float32
    dtype = np.dtype(np.float32 if is_single else float)
    prior = Prior.of(check_shaped("anchors_", model.anchors_, (None, k), float))
    mean, root = (part.astype(dtype) for part in prior)
    add_noise, seeds = kernels("generation", dtype).add_noise, rng.integers(2**62, size=2).tolist()
    codes = np.zeros((n_rows, k), dtype)
    add_noise(codes, np.ones(k, dtype), seeds[0], team)
    codes = product(codes, root.T, team, mean)
    rows = generate(model, np.maximum(codes, 0) if model.positive else codes, team)
    if noise:
        deviations = np.sqrt(fitted.noise_variance(model)) * fitted.fitted_scaling(model)[1]
        add_noise(rows, deviations.astype(dtype), seeds[1], team)
        check_result(rows, team)
    return rows

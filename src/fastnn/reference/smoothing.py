"""The step of batch training."""

from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.kohonen import BUBBLE, squared_steps


def smoothed_means(
    totals: Array,
    prototypes: Array,
    offset: Any,
    factor: Any,
    neighborhood: Any,
    radius: float,
    team: object,
) -> Array:
    kind, neighbor_rate = neighborhood[:2]
    apart = np.array([squared_steps(neighborhood, unit) for unit in range(len(totals))])
    apart /= min(max(radius, 1e-6), 1e9) ** 2
    h = apart < 1.000001 if kind == BUBBLE else np.exp(-apart / 2) * (apart < 920)
    smoothed = np.where(apart == 0, 1, neighbor_rate * h) @ totals[:, :-1]
    sums, counts = np.hsplit(smoothed, [prototypes.shape[1]])
    means = sums / np.where(counts > 0, counts, 1)
    means = means if factor is None else means / factor + offset
    return np.where(counts > 0, means, prototypes).astype(prototypes.dtype)

"""Greedy k-means++."""

import numpy as np

from fastnn._core.types import Array


def spread_seeds(points: Array, weights: Array, draws: Array, team: object) -> Array:
    chosen: list[int] = []
    chances, closest = weights, np.full(len(points), np.inf)
    for trials in draws:
        ladder = np.cumsum(chances, dtype=float)
        trials = np.searchsorted(ladder, (trials if chosen else trials[:1]) * ladder[-1])
        table = np.minimum(((points[trials, None] - points) ** 2).sum(axis=2), closest)
        best = np.argmin(table @ weights)
        chosen.append(trials[best])
        chances, closest = weights * table[best], table[best]
    return points[chosen]

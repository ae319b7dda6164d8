"""Comparing states with patterns, all of them rows of +1 and -1."""

from itertools import combinations, product

import numpy as np

from fastnn._core.types import Array


def dot_products(states: Array, patterns: Array, divisor: float, team: object) -> Array:
    return states.astype(float) @ patterns.T / divisor


def classify(states: Array, patterns: Array, allowed: int, team: object) -> Array:
    count = min(len(patterns), 24)
    ballots: list[Array] = [np.arange(count) < size for size in (5, 7) if size <= count]
    for trio, signs in product(combinations(range(count), 3), product((1, -1), repeat=3)):
        ballots.append(np.bincount(trio, signs, count))
    votes, kinds = np.reshape(ballots, (-1, count)).astype(float), np.empty(len(states), np.int8)
    for row, state in enumerate(states):
        agreement = patterns * state
        overlaps = agreement.sum(axis=1)
        turned = np.where(overlaps[:, None] < 0, -agreement, agreement)
        mixtures = votes @ turned[np.argsort(-abs(overlaps), kind="stable")[:count]]
        found = [((A < 0).sum(axis=1) <= allowed).any() for A in (agreement, -agreement, mixtures)]
        kinds[row] = [*found, True].index(True)
    return kinds

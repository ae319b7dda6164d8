"""The dynamics of a Hopfield network."""

import math

import numpy as np
from scipy.special import logit

from fastnn._core.types import Array
from fastnn.reference.streams import shuffle, split_mix

Network = tuple[Array, Array, Array, Array | None, Array]


def weights_of(network: Network) -> Array:
    couplings, diagonal, *_ = network
    return couplings + np.diag(diagonal.astype(float))


def hardlims(net: Array) -> Array:
    return np.where(net >= 0, 1, -1)


def energies(network: Network, states: Array, scale: float, team: object) -> Array:
    return -(states @ weights_of(network) * states).sum(axis=1) / (2 * scale)


def margins(network: Network, states: Array, n_checked: int, team: object) -> tuple[Array, Array]:
    fields = (states @ weights_of(network) + network[2])[:, :n_checked]
    states = states[:, :n_checked]
    return (states * fields).min(axis=1), (hardlims(fields) == states).all(axis=1)


def recall(
    network: Network,
    states: Array,
    order: Array | None,
    reshuffle: bool,
    temperature: float,
    seeds: Array,
    max_sweeps: int,
    path: Array | None,
    team: object,
) -> tuple[Array, Array]:
    W, bias, n = weights_of(network), network[2], states.shape[1]
    sweeps, endings = np.zeros((2, len(states)), np.intp)
    for row, s in enumerate(states):
        draws, seen = split_mix(int(seeds[row])), [s.copy()]
        turns = [] if order is None else order.tolist()
        while True:
            if not temperature and (hardlims(W @ s + bias) == s).all():
                endings[row] = 1
            elif not temperature and order is None and len(seen) > 2 and (s == seen[-3]).all():
                endings[row] = 2
            if endings[row] or len(seen) > max_sweeps:
                break
            if reshuffle:
                shuffle(turns, draws)
            noise = np.zeros(n)
            if temperature:
                uniform = [math.ldexp((next(draws) >> 12) + 0.5, -52) for _ in range(n)]
                noise = temperature / 2 * logit(uniform)
            if order is None:
                s[:] = hardlims(W @ s + bias - noise)
            for i, threshold in zip(turns, noise, strict=False):
                s[i] = 1 if W[i] @ s + bias[i] >= threshold else -1
            seen.append(s.copy())
        sweeps[row] = len(seen) - 1
        if path is not None:
            while len(seen) <= max_sweeps:
                seen.append(seen[-endings[row]])
            path[row] = seen
    return sweeps, endings

"""Storing patterns of +1 and -1 in a Hopfield network."""

import numpy as np

from fastnn._core.types import Array


def hebb_sums(patterns: Array, sums: Array, team: object) -> bool:
    P = patterns.astype(float)
    exact = (P.T @ P).astype(np.int32)
    np.fill_diagonal(exact, 0)
    sums[:] = exact
    return np.array_equal(sums, exact)


def storkey_terms(patterns: Array, terms: Array, diagonal: Array, team: object) -> None:
    n = patterns.shape[1]
    growth, added = 1 + 2 / n, np.diag(-diagonal.astype(float))
    for t, (p, v) in enumerate(zip(patterns, terms, strict=True)):
        v[:] = (p / 2 - growth**t * v - added @ p) / n
        added = growth * added + np.outer(p, v) + np.outer(v, p) - np.diag(2 * p * v)
        diagonal[:] = growth * diagonal + 2 * p * v

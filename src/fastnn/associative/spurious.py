"""Telling stored patterns from the other states that a Hopfield network falls into."""

import numpy as np

from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.associative.storage import dot_products

CANDIDATES = 24  # the patterns, of the largest overlaps, that are tried as parts of a mixture
BLOCK = 256


def classify(states: Array, patterns: Array, tolerance: float, team: Team) -> Array:
    """Name each state's kind; `tolerance` is the fraction of its bits that may be wrong."""
    n = patterns.shape[1]
    allowed = tolerance * n + 1e-6
    kinds = np.full(len(states), "other", "U8")
    for start in range(0, len(states), BLOCK):
        block, named = states[start : start + BLOCK], kinds[start : start + BLOCK]
        products = dot_products(block, patterns, team)
        named[(n + products.min(axis=1)) / 2 <= allowed] = "reversed"
        named[(n - products.max(axis=1)) / 2 <= allowed] = "stored"
        rows = np.flatnonzero(named == "other")
        if len(rows) and len(patterns) >= 3:
            mixed = _are_mixtures(block[rows], patterns, products[rows], allowed, team)
            named[rows[mixed]] = "mixture"
    return kinds


def _are_mixtures(
    states: Array, patterns: Array, products: Array, allowed: float, team: Team
) -> Array:
    def votes_for(rows: Array, parts: Array, signs: Array) -> Array:
        total = np.einsum("rk,rkn->rn", signs.astype(np.int8), patterns[parts])
        return rows[np.count_nonzero(total * states[rows] < 0, axis=1) <= allowed]

    found, rows = np.zeros(len(states), bool), np.arange(len(states))
    ranks = np.argsort(-abs(products), axis=1, kind="stable")[:, :CANDIDATES]
    products = np.take_along_axis(products, ranks, axis=1)
    signs = np.where(products < 0, -1, 1)
    for size in range(3, min(7, len(patterns)) + 1, 2):
        found[votes_for(rows, ranks[:, :size], signs[:, :size])] = True

    # Among correlated patterns, the parts need not have the largest overlaps. But a vote of three
    # follows any two parts a and b where they agree, and (n + a'b - s'a - s'b)/4 counts the bits in
    # which a state s does not.
    used, places = np.unique(ranks, return_inverse=True)
    gram = dot_products(patterns[used], patterns[used], team)
    picks = np.tile(np.arange(ranks.shape[1]), 2)
    signs = np.repeat([1, -1], ranks.shape[1])
    between = np.outer(signs, signs)
    for row in np.flatnonzero(~found).tolist():
        own, place = products[row, picks] * signs, places.reshape(ranks.shape)[row, picks]
        wrong = (states.shape[1] + gram[place][:, place] * between - own - own[:, None]) / 4
        wrong[picks == picks[:, None]] = np.inf
        a, b = np.nonzero(np.triu(wrong <= allowed))
        if len(a):
            totals = wrong[a] + wrong[b] + wrong[a, b, None]
            pair, c = np.unravel_index(totals.argmin(), totals.shape)
            trio = np.array([[a[pair], b[pair], c]])
            found[votes_for(rows[[row]], ranks[row, picks[trio]], signs[trio])] = True
    return found

"""Binary patterns, 64 to a word: the Hamming network's search, and ART1."""

import numpy as np

from fastnn._core.types import Array


def pack_booleans(X: Array, team: object) -> Array:
    ones = np.pad(X, [(0, 0), (0, -X.shape[1] % 64)])
    return np.packbits(ones, axis=1, bitorder="little").view(np.uint64)


def pack(X: Array, team: object) -> tuple[Array, bool]:
    binary = np.isin(X, [0, 1]).all() or np.isin(X, [-1, 1]).all()
    return pack_booleans(X == 1, team), bool(binary)


def _count(words: Array) -> Array:
    return np.bitwise_count(words).sum(axis=-1, dtype=np.int32)


def nearest(rows: Array, prototypes: Array, team: object) -> tuple[Array, Array]:
    distances = np.stack([_count(rows ^ w) for w in prototypes], axis=1)
    return distances.argmin(axis=1).astype(np.int32), distances.min(axis=1)


def _category(row: Array, prototypes: Array, vigilance: float, zeta: float) -> int:
    shared = _count(row & prototypes)
    ranking = np.argsort(-shared / (zeta - 1 + _count(prototypes)), kind="stable")
    return next((j for j in ranking if row.any() and shared[j] / _count(row) >= vigilance), -1)


def resonate(rows: Array, prototypes: Array, vigilance: float, zeta: float, team: object) -> Array:
    return np.array([_category(row, prototypes, vigilance, zeta) for row in rows], np.int32)


def learn_categories(
    rows: Array, prototypes: Array, n_units: int, vigilance: float, zeta: float, team: object
) -> tuple[int, int]:
    n_changes = 0
    for row in rows:
        unit = _category(row, prototypes[:n_units], vigilance, zeta)
        if unit >= 0:
            n_changes += bool((prototypes[unit] & ~row).any())
            prototypes[unit] &= row
        elif n_units < len(prototypes) and row.any():
            prototypes[n_units] = row
            n_units, n_changes = n_units + 1, n_changes + 1
    return n_units, n_changes

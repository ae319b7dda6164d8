"""Rows generated from codes, and the paper's plain descent from rows back to codes."""

import math
from collections.abc import Iterator
from itertools import chain, count, islice, pairwise
from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.layers import forward
from fastnn.reference.patterns import explain, read
from fastnn.reference.streams import split_mix


def generate(
    layout: Array, weights: Array, codes: Array, offset: Array, scale: Array, team: object
) -> tuple[Array, bool]:
    rows = offset + scale * forward(layout, weights, codes)[-1]
    return rows, bool(np.isfinite(rows).all())


def add_noise(rows: Array, deviations: Array, seed: int, team: object) -> None:
    def normals(run: int) -> Iterator[float]:
        for bits in split_mix(next(split_mix(seed + run))):
            x, y = (((bits >> shift ^ 2**31) % 2**32 + 0.5) / 2**31 - 1 for shift in (0, 32))
            if (square := x * x + y * y) < 1:
                yield from (part * math.sqrt(-2 * math.log(square) / square) for part in (x, y))

    runs = chain.from_iterable(islice(normals(run), 2048) for run in count())
    rows += deviations * np.fromiter(runs, float, rows.size).reshape(rows.shape)


def descend(
    layout: Array,
    weights: Array,
    patterns: Any,
    start: Array,
    path: Array,
    step: float,
    code_alpha: float,
    positive: bool,
    team: object,
) -> bool:
    path[0], (targets, _) = start, read(patterns)
    for codes, reached in pairwise(path):
        losses, _, gradients = explain(layout, weights, codes, targets)
        reached[:] = codes - step * (gradients + code_alpha * codes)
        if not (np.isfinite(losses).all() and np.isfinite(reached).all()):
            return False
        if positive:
            reached.clip(0, None, out=reached)
    return True

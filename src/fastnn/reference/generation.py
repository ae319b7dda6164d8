"""Rows generated from codes, and the paper's plain descent from rows back to codes."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.reference.layers import forward
from fastnn.reference.patterns import explain, read


def generate(
    layout: Array, weights: Array, codes: Array, offset: Array, scale: Array, team: object
) -> tuple[Array, bool]:
    rows = offset + scale * forward(layout, weights, codes)[-1]
    return rows, bool(np.isfinite(rows).all())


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

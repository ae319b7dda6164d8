"""What an online epoch needs for each step: its row, and the value of a schedule."""

import numpy as np

from fastnn._core.types import Array
from fastnn.reference import streams


def shuffle(order: Array, seed: int, team: object) -> None:
    streams.shuffle(order, streams.split_mix(seed))


def schedule(start: float, end: float, first: int, last: int, out: Array, team: object) -> None:
    progress = np.minimum((first + np.arange(len(out), dtype=float)) / last, 1)
    geometric = start and end and start != end
    out[:] = start * (end / start) ** progress if geometric else start + progress * (end - start)

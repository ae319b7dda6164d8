"""Values that shrink as training goes on, and the order in which rows are presented."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastnn._core.parameters import NONE, Rule, integer, sequence_of
from fastnn._core.types import Array

Schedule: TypeAlias = float | Sequence[float]
SCHEDULE_EPOCHS = NONE | integer(1)


def constant_or_pair(rule: Rule) -> Rule:
    return rule | sequence_of(rule, 2)


def value_at(schedule: Any, progress: Any) -> Array:
    """A constant, or a (start, end) pair that decays geometrically, or linearly to or from 0."""
    start, end = schedule if np.ndim(schedule) else (schedule, schedule)
    if start and end and start != end:
        return start * np.exp(progress * np.log(end / start))
    return start + progress * (end - start)


def progress_at(model: Any, step: Any = 0, steps_per_epoch: int = 1) -> Array:
    """How far steps of the coming epoch are through the schedule, from 0 to 1."""
    last = max(model.schedule_epochs_ * steps_per_epoch - 1, 1)
    return np.minimum((model.n_iter_ * steps_per_epoch + step) / last, 1.0)


def fix_schedule(model: Any) -> None:
    """Set the schedule's length once, so that a new `max_iter` cannot wind it back."""
    if model.schedule_epochs is not None or not model.n_iter_:
        model.schedule_epochs_ = model.schedule_epochs or max(model.max_iter, 1)


def presentations(
    model: Any, n_rows: int, weights: Array | None, size: int
) -> Iterator[tuple[Array, Array, Array | None]]:
    """One epoch in runs of `size` steps: their rows, progress, and weights relative to the mean."""
    order = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    if model.shuffle:
        model.rng_.shuffle(order)
    mean = 1 if weights is None else weights.sum(dtype=float) / len(order)
    for start in range(0, len(order), size):
        run = order[start : start + size]
        progress = progress_at(model, np.arange(start, start + len(run)), len(order))
        yield run, progress, None if weights is None else weights[run] / mean


def step_rates(schedule: Any, progress: Array, weights: Array | None, dtype: Any) -> Array:
    """A row of weight k pulls as far as k presentations of it would."""
    rates = value_at(schedule, progress)
    return (rates if weights is None else 1 - (1 - rates) ** weights).astype(dtype)

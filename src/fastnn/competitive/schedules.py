"""Values that shrink as training goes on, and the order in which rows are presented."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastnn._core.epochs import shuffle
from fastnn._core.kernels import kernels
from fastnn._core.parameters import NONE, Rule, integer, sequence_of
from fastnn._core.threads import Team
from fastnn._core.types import Array
from fastnn.competitive.rows import Rows

Schedule: TypeAlias = float | Sequence[float]
SCHEDULE_EPOCHS = NONE | integer(1)


def constant_or_pair(rule: Rule) -> Rule:
    return rule | sequence_of(rule, 2)


def ends(schedule: Any) -> tuple[float, float]:
    return (schedule, schedule) if np.isscalar(schedule) else tuple(schedule)


def fix_schedule(model: Any) -> None:
    """Set the schedule's length once, so that a new `max_iter` cannot wind it back."""
    if model.schedule_epochs is not None or not model.n_iter_:
        model.schedule_epochs_ = model.schedule_epochs or max(model.max_iter, 1)


class Run(NamedTuple):
    """Consecutive steps: their rows, and weights relative to the mean.

    They begin at the step `first` of schedules that end at the step `last`.
    """

    order: Array
    weights: Array | None
    first: int
    last: int
    team: Team

    def values(self, schedule: Schedule, dtype: Any) -> Array:
        """Of a constant, or a (start, end) pair that decays geometrically, or linearly at a 0."""
        values = np.empty(len(self.order), dtype)
        fill = kernels("schedules", dtype).schedule
        fill(*ends(schedule), self.first, max(self.last, 1), values, self.team)
        return values

    def total(self, losses: Array) -> float:
        return float((losses if self.weights is None else losses * self.weights).sum(dtype=float))


def value_in_epoch(model: Any, schedule: Schedule, team: Team) -> float:
    """For batch training, whose epochs are its steps."""
    step = Run(np.zeros(1), None, model.n_iter_, model.schedule_epochs_ - 1, team)
    return step.values(schedule, float)[0]


def presentations(model: Any, rows: Rows, size: int) -> Iterator[Run]:
    """One online epoch, in runs of `size` steps."""
    order = np.arange(rows.shape[0]) if rows.weights is None else np.flatnonzero(rows.weights)
    if model.shuffle:
        shuffle(order, model.rng_, rows.team)
    first, last = model.n_iter_ * len(order), model.schedule_epochs_ * len(order) - 1
    mean = np.float64(rows.weight / len(order))
    for start in range(0, len(order), size):
        run = order[start : start + size]
        weights = None if rows.weights is None else rows.weights[run] / mean
        yield Run(run, weights, first + start, last, rows.team)

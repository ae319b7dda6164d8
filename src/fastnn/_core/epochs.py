"""The epoch loop: history, order, stopping, progress bar, callback and the check for divergence."""

import math
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from typing import Any, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from fastnn._core.kernels import kernels
from fastnn._core.threads import Team
from fastnn._core.types import Array

# Trains one epoch for each loss that it yields. It may end, and return the reason.
Epochs: TypeAlias = Generator[float, None, str]


class DivergenceError(FloatingPointError, ValueError):
    """Training ran away to infinity or NaN. The message names the remedy."""


def start_history(estimator: Any) -> None:
    estimator.n_iter_, estimator.loss_curve_, estimator.stop_reason_ = 0, [], "max_iter"


def shuffle(order: Array, rng: np.random.Generator, team: Team) -> None:
    """In place. NumPy's takes as long as an epoch over narrow rows."""
    kernels("schedules", np.float64).shuffle(order, rng.bit_generator.random_raw(), team)


def run_epochs(
    estimator: Any,
    epochs: Epochs,
    max_iter: int,
    *,
    publish: Callable[[], None] = lambda: None,
    tol: float = 0,
    patience: int = 1,
    remedy: str = "Lower learning_rate.",
) -> None:
    """Run up to `max_iter` more epochs, adding to the estimator's history.

    `publish` copies the training state to the fitted attributes: before each callback, and at the
    end, also after Ctrl-C. Training has converged when the last `patience` epochs have not lowered
    the best loss before them by the fraction `tol`. That is read from the history alone, so a
    resumed run stops where an unbroken one would.
    """
    curve, callback = estimator.loss_curve_, getattr(estimator, "callback", None)
    best = min(curve[:-patience], default=math.inf) if tol else math.inf
    reason = "max_iter"
    with closing(epochs), ExitStack() as stack:
        bar = None
        if getattr(estimator, "verbose", False):
            bar = stack.enter_context(
                tqdm(total=max_iter, desc=type(estimator).__name__, unit="epoch")
            )
        try:
            for _ in range(max_iter):
                loss = next(epochs)
                if not math.isfinite(loss):
                    estimator.stop_reason_ = "diverged"
                    raise DivergenceError(f"Training diverged in epoch {len(curve) + 1}. {remedy}")
                curve.append(loss)
                estimator.n_iter_ = len(curve)
                if bar is not None:
                    bar.set_postfix_str(f"loss={loss:.4g}", refresh=False)
                    bar.update()
                if callback is not None:
                    publish()
                    if callback(estimator, len(curve)):
                        reason = "callback"
                        break
                if tol and len(curve) > patience:
                    best = min(best, curve[-patience - 1])
                    if min(curve[-patience:]) >= best - tol * abs(best):
                        reason = "converged"
                        break
        except StopIteration as end:
            reason = end.value
        except KeyboardInterrupt:
            estimator.stop_reason_ = "interrupted"
            publish()
            raise
    estimator.stop_reason_ = reason
    publish()

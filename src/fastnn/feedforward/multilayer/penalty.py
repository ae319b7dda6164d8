"""The penalty for ``alpha="auto"``, found with a quick pilot fit where one is affordable."""

from typing import Any

import numpy as np

from fastnn._core.examples import Examples

WEAKEST, STRONGEST = 0.03, 3.0  # as multiples of the usual penalty for classes


def for_classes(model: Any, examples: Examples, total_weight: float, with_pilot: bool) -> float:
    """The sooner a nearly free network begins to overfit, the stronger the penalty."""
    usual = min(1.0, total_weight / 500)
    if not with_pilot or examples.n_rows < max(50, 2 * len(model.classes_)):
        return usual
    pilot = _pilot(
        model,
        alpha=WEAKEST * min(1.0, examples.n_rows / 500),
        max_iter=200,
        early_stopping=True,
        validation_fraction=0.25,
        n_iter_no_change=30,
        input_noise=model.input_noise,
    )
    y = examples.targets > 0 if model.multilabel_ else examples.targets[:, 0].astype(int)
    pilot.fit(examples.inputs, y, examples.weights)
    # Classes that hardly overlap are also learnt in a few epochs, but gain nothing from more.
    most = np.clip(10 * min(pilot.validation_loss_curve_), 1, STRONGEST)
    return usual * float(np.clip((30 / pilot.best_iter_) ** 2, WEAKEST, most))


def for_numbers(model: Any, examples: Examples, total_weight: float, with_pilot: bool) -> float:
    """It grows with the share of the variance that a narrow Bayesian network leaves as noise."""
    if not with_pilot:
        return min(2.0, total_weight / 50)
    pilot = _pilot(model, max_iter=20).fit(examples.inputs, examples.targets, examples.weights)
    variance = float(np.sum(pilot.target_scaling_[1].astype(float) ** -2))
    n_errors = examples.n_rows * model.n_outputs_
    freedom = max(n_errors - (pilot.n_effective_weights_ or 0), 1) / n_errors
    return 10 * min(pilot.loss_curve_[-1] / variance / freedom, 1)


def _pilot(model: Any, **settings: Any) -> Any:
    return type(model)(random_state=0, n_threads=model.n_threads, **settings)

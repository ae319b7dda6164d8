"""fastnn plot: what can be drawn from a model alone."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastnn
from fastnn._core.extras import import_extra
from fastnn._core.files import replacing
from fastnn._core.types import Array
from fastnn.cli.paths import prepare_output
from fastnn.reproduce.report import new_figure

MOST_PANELS = 12
WEIGHTS = ("prototypes_", "patterns_", "weights_", "coef_")


def plot(arguments: Namespace) -> None:
    model = fastnn.load(arguments.model)
    prepare_output(arguments.output, arguments.model)
    # A dollar sign in a column's name is no formula.
    with import_extra("matplotlib", "plot").rc_context({"text.parse_math": False}):
        panels = _panels(model)
        if not panels:
            raise ValueError(f"The model in {arguments.model} has not been fitted.")
        across = min(len(panels), 3 if len(panels) != 4 else 2)
        down = -(-len(panels) // across)
        figure = new_figure(4.4 * across, 3.4 * down)
        figure.suptitle(type(model).__name__)
        for i, draw in enumerate(panels):
            draw(ax=figure.add_subplot(down, across, i + 1))
        with replacing(arguments.output) as draft:
            figure.savefig(draft, format=arguments.output.suffix[1:].lower() or "png")
    print(f"Wrote {arguments.output}")


def _panels(model: Any) -> list[Callable[..., Any]]:
    names = getattr(model, "feature_names_in_", None)
    panels: list[Callable[..., Any]] = []
    if hasattr(model, "grid_"):
        panels.append(partial(fastnn.plot.u_matrix, model))
        if model.n_features_in_ <= MOST_PANELS + 1:
            panels += [
                partial(fastnn.plot.component_planes, model, [j])
                for j in range(model.n_features_in_)
            ]
    elif hasattr(model, "taps_"):
        panels.append(partial(_taps, model.taps_))
    elif hasattr(model, "estimators_"):
        panels += [
            partial(_weights, f"estimators_[{i}].coefs_[-1]", each.coefs_[-1], names)
            for i, each in enumerate(model.estimators_[:MOST_PANELS])
        ]
    for i, coef in enumerate(getattr(model, "coefs_", ())[:MOST_PANELS]):
        if hasattr(model, "embedding_"):
            named = names if i == len(model.coefs_) - 1 else None
            panels.append(partial(_weights, f"coefs_[{i}]", coef, named))
        else:
            panels.append(partial(_weights, f"coefs_[{i}].T", coef.T, None if i else names))
    if not panels:
        found = [name for name in WEIGHTS if name in vars(model)]
        panels += [partial(_weights, name, getattr(model, name), names) for name in found]
    if len(getattr(model, "loss_curve_", ())) > 1:
        panels.append(partial(fastnn.plot.training_curves, model))
    return panels


def _weights(title: str, table: Array, names: Array | None, *, ax: Any) -> None:
    reach = np.abs(table).max(initial=0)
    signed = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if (table < 0).any() else {}
    ax.figure.colorbar(ax.imshow(table, aspect="auto", interpolation="nearest", **signed))
    ax.set(title=title, ylabel="unit")
    ax.locator_params(integer=True, min_n_ticks=1)
    if names is not None and len(names) == table.shape[1] <= 20:
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right")


def _taps(taps: Array, *, ax: Any) -> None:
    ax.plot(np.abs(taps.T) if np.iscomplexobj(taps) else taps.T, marker=".")
    ax.set(title="|taps_|" if np.iscomplexobj(taps) else "taps_", xlabel="delay")

"""How a multilayer network learns: its loss curves, and the surface that its solver descends."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastnn.feedforward.multilayer.surface import Surface
from fastnn.plot._axes import axes_or_new


def training_curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss by epoch and, if there is one, the validation loss and its lowest point.

    Parameters
    ----------
    model : estimator
        Any fitted model that has a `loss_curve_`.
    ax : Axes, optional
    """
    check_is_fitted(model, "loss_curve_")
    ax, epochs = axes_or_new(ax), np.arange(1, len(model.loss_curve_) + 1)
    ax.plot(epochs, model.loss_curve_, label="training")
    if validation := getattr(model, "validation_loss_curve_", None):
        ax.plot(epochs[-len(validation) :], validation, label="validation")
        if model.best_iter_:
            ax.axvline(model.best_iter_, color="grey", linestyle=":", label="weights kept")
    ax.set(xlabel="epoch", ylabel="mean loss")
    if min(model.loss_curve_, default=0) > 0:
        ax.set_yscale("log")
    ax.legend()
    return ax


def error_surface(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    weights: Sequence[Sequence[int]] = ((0, 0, 0), (-1, 0, 0)),
    *,
    limits: ArrayLike | None = None,
    solvers: Sequence[str] | Mapping[str, Mapping[str, Any]] = (),
    start: ArrayLike | None = None,
    max_iter: int = 100,
    resolution: int = 80,
    ax: Axes | None = None,
) -> Axes:
    """The mean loss over two weights, the others held, with the paths that solvers take on it.

    Parameters
    ----------
    model : MLPRegressor or MLPClassifier
        Fitted; a star marks its own two weights.
    X, y : array-like
    weights : two of (layer, input, unit)
        As in ``coefs_[layer][input, unit]``; the input -1 is the unit's bias.
    limits : ((low, high), (low, high)), optional
        By default, each weight plus and minus three times its size, or at least 1.
    solvers : sequence of str, or dict
        Solvers' names; or, for each label, settings such as ``{"solver": "sgd", "momentum": 0.8}``.
    start : (float, float), optional
        Where the paths begin; by default near the upper left corner.
    max_iter : int, default=100
        Epochs in each path.
    resolution : int, default=80
        Points along each axis.
    ax : Axes, optional
    """
    surface = Surface(model, X, y, weights)
    if limits is None:
        reach = np.maximum(3 * np.abs(surface.fitted_point), 1)
        limits = np.transpose([surface.fitted_point - reach, surface.fitted_point + reach])
    low, high = np.transpose(limits)
    across, up = np.meshgrid(*np.linspace(low, high, resolution).T)
    losses = surface.losses(np.stack([across, up], axis=-1))

    ax = axes_or_new(ax)
    # Levels that enclose equal areas show the plateaus and the valleys alike.
    levels = np.unique(np.quantile(losses, np.linspace(0, 1, 21)))
    if len(levels) > 1:
        shades = ax.figure.colorbar(
            ax.contourf(across, up, losses, levels, colors=_greys(len(levels))),
            ax=ax,
            format="%.2g",
        )
        shades.set_label("mean loss")
    if start is None:
        start = low + (high - low) * [0.1, 0.9]
    if not isinstance(solvers, Mapping):
        solvers = {name: {"solver": name} for name in solvers}
    for label, settings in solvers.items():
        ax.plot(*surface.path(start, max_iter, **settings).T, ".-", lw=1, ms=3, label=label)
    ax.plot(*surface.fitted_point, "*", color="gold", markeredgecolor="black", markersize=13)
    names = [
        f"intercepts_[{t}][{j}]" if i == -1 else f"coefs_[{t}][{i}, {j}]" for t, i, j in weights
    ]
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=names[0], ylabel=names[1])
    if solvers:
        ax.legend(fontsize="small")
    return ax


def _greys(n: int) -> list[str]:
    return [str(shade) for shade in np.linspace(1, 0.45, n)]

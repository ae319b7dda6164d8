"""The decision regions of an LVQ classifier."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from fastnn._core.labels import class_numbers
from fastnn.plot._axes import axes_or_new
from fastnn.plot.maps import label_colors

if TYPE_CHECKING:
    from fastnn.competitive.lvq import LVQClassifier


PIXELS = 500


def decision_regions(
    lvq: "LVQClassifier",
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Each class's region of the plane, divided into its subclasses, with the prototypes.

    Parameters
    ----------
    lvq : LVQClassifier
        Fitted on two features.
    X, y : array-like, optional
        Rows to draw as dots, and their classes.
    ax : Axes, optional
    """
    check_is_fitted(lvq)
    if lvq.n_features_in_ != 2:
        raise ValueError(f"decision_regions needs two features, not {lvq.n_features_in_}.")
    points = np.vstack([lvq.prototypes_, *([] if X is None else [np.asarray(X)])])
    margin = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0) / 12, 1)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    mesh = np.stack(np.meshgrid(*np.linspace(low, high, PIXELS).T), axis=-1).reshape(-1, 2)
    unnamed = copy(lvq)  # the mesh has no column names to check
    names = unnamed.__dict__.pop("feature_names_in_", ("", ""))
    units = unnamed.winners(mesh)[0].reshape(PIXELS, PIXELS)

    colors = label_colors(len(lvq.classes_))
    codes = class_numbers(lvq, lvq.prototype_labels_)
    image = colors[codes[units]] * [1, 1, 1, 0.25]
    image[np.any(np.gradient(units), axis=0)] = 0
    ax = axes_or_new(ax)
    ax.imshow(image, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto")
    if X is not None:
        shades = "0.5" if y is None else colors[class_numbers(lvq, np.asarray(y))]
        ax.scatter(
            points[len(codes) :, 0], points[len(codes) :, 1], s=7, color=shades, linewidths=0
        )
    for code, name in enumerate(lvq.classes_):
        own = lvq.prototypes_[codes == code]
        ax.scatter(
            own[:, 0], own[:, 1], s=55, color=colors[code], edgecolors="black", label=str(name)
        )
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax

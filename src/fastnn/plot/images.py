"""Rows as images: galleries, and what a generative network has learnt."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from fastnn.plot._axes import axes_or_new


def gallery(
    rows: ArrayLike,
    image_shape: tuple[int, int] | None = None,
    *,
    n_columns: int | None = None,
    signed: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Tile rows as images, with NaN and the borders in a pale colour.

    Parameters
    ----------
    rows : array-like of shape (n_images, height * width)
    image_shape : (int, int), optional
        By default a square.
    n_columns : int, optional
        By default the tiles form a square.
    signed : bool, default=False
        Scale each image by itself, in red for positive and blue for negative values.
    ax : matplotlib.axes.Axes, optional
    """
    images = np.atleast_2d(np.asarray(rows, float))
    height, width = image_shape or (math.isqrt(images.shape[1]),) * 2
    if height * width != images.shape[1]:
        raise ValueError(f"Give the image_shape that has the rows' {images.shape[1]} values.")
    if signed:
        images = images / np.maximum(np.nanmax(np.abs(images), axis=1, keepdims=True), 1e-300)
    n_columns = n_columns or math.ceil(math.sqrt(len(images)))
    n_rows = math.ceil(len(images) / n_columns)
    tiles = np.full((n_rows * n_columns, height + 1, width + 1), np.nan)
    tiles[: len(images), :-1, :-1] = images.reshape(-1, height, width)
    sheet = np.block([list(line) for line in np.split(tiles, n_rows)])[:-1, :-1]

    ax = axes_or_new(ax)
    style: dict[str, Any] = (
        {"cmap": "RdBu_r", "vmin": -1, "vmax": 1} if signed else {"cmap": "Greys"}
    )
    ax.imshow(sheet, interpolation="nearest", **style)
    ax.set(xticks=[], yticks=[], facecolor="lightsteelblue")
    return ax


def weight_images(
    model: Any, image_shape: tuple[int, int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """What each unit above the pixels adds to them, for a fitted `UpPropagation`.

    Parameters
    ----------
    model : UpPropagation
    image_shape : (int, int), optional
        By default a square.
    ax : matplotlib.axes.Axes, optional
    """
    check_is_fitted(model)
    return gallery(model.coefs_[-1], image_shape, signed=True, ax=ax)


def manifold(
    model: Any,
    image_shape: tuple[int, int] | None = None,
    *,
    size: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """The images generated over the plane in which the training codes vary most.

    Parameters
    ----------
    model : UpPropagation
        Fitted, with two or more hidden variables.
    image_shape : (int, int), optional
        By default a square.
    size : int, default=10
        Images on each side, at equal steps of the prior's probability.
    ax : matplotlib.axes.Axes, optional
    """
    check_is_fitted(model)
    if model.n_components_ < 2:
        raise ValueError("A manifold needs two or more hidden variables.")
    variances, axes = np.linalg.eigh(np.cov(model.anchors_.T, bias=True))
    plane = (axes * np.sqrt(np.abs(variances))).T[[-1, -2]]
    steps = ndtri((np.arange(size) + 0.5) / size)
    grid = np.stack(np.meshgrid(steps, steps[::-1]), axis=-1).reshape(-1, 2)
    images = model.inverse_transform(model.anchors_.mean(axis=0) + grid @ plane)
    return gallery(images, image_shape, n_columns=size, ax=ax)

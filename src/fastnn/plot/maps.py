"""Pictures of self-organising maps. Row 0 is at the top."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastnn._core.types import Array
from fastnn.competitive.grid import Grid
from fastnn.plot._axes import axes_or_new

if TYPE_CHECKING:
    from fastnn.competitive.som import SelfOrganizingMap


def unit_values(
    som: "SelfOrganizingMap", values: ArrayLike, *, title: str = "", ax: Axes | None = None,
    **style: Any,
) -> Axes:  # fmt: skip
    """Colour each unit by a number, with a colour bar.

    Parameters
    ----------
    som : SelfOrganizingMap
    values : array-like with one number per unit
    title : str, optional
    ax : Axes, optional
    **style
        Properties of the cells' `PolyCollection`, such as ``cmap``, ``clim`` or ``norm``.
    """
    ax, cells = _cells(som, ax, array=_per_unit(som, values), **style)
    if som.shape_[1] > 4 * som.shape_[0]:  # too low for a bar at its side
        height = 0.04 * som.shape_[1] / som.shape_[0]
        bar = ax.inset_axes((0, -1.75 * height, 1, height))
        ax.figure.colorbar(cells, cax=bar, orientation="horizontal")
    else:
        ax.figure.colorbar(cells, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    ax.set_title(title)
    return ax


def u_matrix(som: "SelfOrganizingMap", *, ax: Axes | None = None, **style: Any) -> Axes:
    """Each unit's mean distance from its neighbours: dark ridges lie between clusters."""
    return unit_values(
        som, som.u_matrix(), ax=ax, **{"title": "U-matrix", "cmap": "bone_r"} | style
    )


def hits(som: "SelfOrganizingMap", X: ArrayLike, *, ax: Axes | None = None, **style: Any) -> Axes:
    """How many rows of X each unit wins."""
    return unit_values(som, som.hits(X), ax=ax, **{"title": "Hits", "cmap": "Blues"} | style)


def unit_labels(
    som: "SelfOrganizingMap", X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Colour each unit by the commonest label of its rows, with a legend.

    Units that win no row are pale. Without y, X is one label per unit, as `cluster_units` gives.
    """
    labels = _per_unit(som, X if y is None else som.unit_labels(X, y))
    names, codes = np.unique(labels, return_inverse=True)
    colors = label_colors(len(names))
    faces = colors[codes]
    if y is not None:
        faces[som.hits(X).ravel() == 0, 3] = 0.3
    ax, _ = _cells(som, ax, facecolors=faces)
    handles = [Patch(color=color, label=name) for name, color in zip(names, colors, strict=True)]
    ax.legend(
        handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False,
        fontsize="small", ncols=-(-len(names) // 15),
    )  # fmt: skip
    ax.set_title("Labels")
    return ax


def component_planes(
    som: "SelfOrganizingMap",
    features: Sequence[int | str] | None = None,
    *,
    ax: Axes | Sequence[Axes] | None = None,
    **style: Any,
) -> Array:
    """The prototypes' values, one picture per feature.

    Parameters
    ----------
    som : SelfOrganizingMap
    features : sequence of column numbers or names, optional
        By default all of them, if there are at most 64.
    ax : Axes or sequence of Axes, optional
        One for each feature, or a single one whose place is divided among them.
    **style
        As in `unit_values`.

    Returns
    -------
    ndarray of Axes
    """
    check_is_fitted(som)
    if features is None and som.n_features_in_ > 64:
        raise ValueError(f"The map has {som.n_features_in_} features: choose some with features=.")
    columns, titles = _columns(som, range(som.n_features_in_) if features is None else features)
    axes = _panels(ax, len(columns), som.shape_[0] / som.shape_[1])
    for panel, column, title in zip(axes, columns, titles, strict=True):
        unit_values(som, som.prototypes_[:, column], title=title, ax=panel, **style)
    return axes


def map_net(
    som: "SelfOrganizingMap",
    X: ArrayLike | None = None,
    *,
    features: Sequence[int | str] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The prototypes, joined to their neighbours, over the rows of X, in two of the `features`."""
    check_is_fitted(som)
    columns, titles = _columns(som, features)
    if len(columns) != 2:
        raise ValueError(f"map_net needs two features; got {len(columns)}.")
    ax, points = axes_or_new(ax), som.prototypes_[:, columns]
    if X is not None:
        dots = (
            sparse.csr_array(X)[:, columns].toarray()
            if sparse.issparse(X)
            else np.asarray(X)[:, columns]
        )
        ax.plot(*dots.T, ".", markersize=2, color="0.75", zorder=1)
    if hasattr(som, "feature_names_in_"):
        ax.set(xlabel=titles[0], ylabel=titles[1])
    grid = Grid(*som.shape_, som.topology == "hexagonal", som.toroidal)
    ax.add_collection(LineCollection(list(points[np.transpose(grid.edges())]), linewidths=0.8))
    ax.scatter(points[:, 0], points[:, 1], s=10, zorder=3)
    return ax


def label_colors(count: int) -> Array:
    if count > 20:
        return colormaps["turbo"](np.linspace(0, 1, count))
    return colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))


def _columns(som: "SelfOrganizingMap", features: Any) -> tuple[list[int], list[str]]:
    """The numbers and titles of columns that are given by number or by name."""
    width, names = som.n_features_in_, list(getattr(som, "feature_names_in_", []))
    chosen = np.atleast_1d(np.array(features, object))
    columns = [names.index(feature) if feature in names else feature for feature in chosen]
    if unknown := [column for column in columns if column not in range(-width, width)]:
        raise ValueError(f"The map has no feature {unknown[0]!r}.")
    return columns, [names[column] if names else f"feature {column}" for column in columns]


def _per_unit(som: "SelfOrganizingMap", values: ArrayLike) -> Array:
    check_is_fitted(som)
    if np.shape(values) not in (tuple(som.shape_), (len(som.grid_),)):
        raise ValueError(f"Expected one value per unit, {som.shape_}; got {np.shape(values)}.")
    return np.ravel(values)


def _cells(som: "SelfOrganizingMap", ax: Axes | None, **style: Any) -> tuple[Axes, PolyCollection]:
    sides = 6 if som.topology == "hexagonal" else 4
    angles = np.pi * (2 * np.arange(sides) + 1) / sides
    corners = np.transpose([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / sides))
    outlines = som.grid_[:, None] + corners
    cells = PolyCollection(list(outlines), edgecolors="face", linewidths=0.2)
    cells.set(**style)
    (left, top), (right, bottom) = outlines.min(axis=(0, 1)), outlines.max(axis=(0, 1))
    ax = axes_or_new(ax)
    ax.add_collection(cells)
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax, cells


def _panels(ax: Any, count: int, aspect: float) -> Array:
    """`count` axes: those given, or a grid of them in the place of one."""
    if ax is not None and np.size(ax) == count:
        return np.ravel(ax)
    if np.ndim(ax):
        raise ValueError(f"ax must be one Axes, or one for each of the {count} features.")
    across = int(np.ceil(np.sqrt(count)))
    down, whole = -(-count // across), axes_or_new(ax)
    figure, place = whole.figure, whole.get_subplotspec()
    if place is None:
        raise ValueError("A single ax must be a subplot, so that it can be divided.")
    if ax is None:
        figure.figure.set_size_inches(3 * across, (2.3 * np.clip(aspect, 0.2, 2) + 0.5) * down)
    whole.remove()
    places = place.subgridspec(down, across)
    return np.array([figure.add_subplot(places[i]) for i in range(count)])

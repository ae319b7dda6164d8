"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns it."""

# ruff: noqa: E402
from fastnn._core.extras import import_extra

import_extra("matplotlib", "plot")

from fastnn.plot.images import gallery, manifold, weight_images
from fastnn.plot.maps import component_planes, hits, map_net, u_matrix, unit_labels, unit_values
from fastnn.plot.regions import decision_regions
from fastnn.plot.training import error_surface, training_curves

__all__ = [
    "component_planes",
    "decision_regions",
    "error_surface",
    "gallery",
    "hits",
    "manifold",
    "map_net",
    "training_curves",
    "u_matrix",
    "unit_labels",
    "unit_values",
    "weight_images",
]

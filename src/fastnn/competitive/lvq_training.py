"""The start and the epochs of an LVQClassifier, which keep their state in its attributes."""

import math
from typing import Any

import numpy as np

from fastnn._core.epochs import Epochs, start_history
from fastnn._core.kernels import kernels
from fastnn._core.labels import class_numbers
from fastnn._core.types import Array
from fastnn._core.validation import check_shaped, make_rng, require_memory
from fastnn.competitive.fitting import checked_scaling, chosen_scaling, prototype_labels
from fastnn.competitive.rows import Rows
from fastnn.competitive.schedules import Schedule, ends, presentations
from fastnn.competitive.space import Space
from fastnn.competitive.starts import cluster_centres

# Each rule with its default rate.
RULES: dict[str, Schedule] = {
    "lvq1": (0.03, 0),
    "lvq2": (0.03, 0),
    "lvq2.1": (0.01, 0),
    "lvq3": (0.02, 0),
    "olvq1": 0.3,
    "glvq": (0.3, 0),
    "gmlvq": (0.3, 0),
}
MISS_MEMORY = 32  # steps
LEAST_SHARE = 0.03  # of its start, at which a default rate holds, so that a stream goes on teaching


def start(model: Any, rows: Rows, classes: Any) -> None:
    model.rng_ = make_rng(model.random_state)
    start_history(model)
    model.omega_, model.unit_rates_, model.miss_rate_ = None, None, 0.0
    model.mean_, model.scale_ = chosen_scaling(rows, model.standardize)
    model.classes_ = np.unique(classes)
    if not isinstance(model.init, str):
        shape = (None, rows.shape[1])
        model.prototypes_ = check_shaped("init[0]", model.init[0], shape, rows.dtype, copy=True)
        model.prototype_labels_ = np.array(model.init[1])
        model.classes_ = np.union1d(model.classes_, prototype_labels(model))


def prototype_codes(model: Any) -> Array:
    return class_numbers(model, prototype_labels(model), "prototype_labels_").astype(np.int32)


def add_prototypes(model: Any, rows: Rows, codes: Array, *, top_up: bool) -> None:
    """Give prototypes to each class that has rows here but none yet, or too few if `top_up`."""
    found, labels = [], []
    if hasattr(model, "prototypes_"):
        found.append(checked_state(model, rows.dtype)[1])
        labels += prototype_codes(model).tolist()
    weights, named = rows.weights, isinstance(model.init, str)
    for code in np.flatnonzero(np.bincount(codes, weights)).tolist():
        if code in labels and not (top_up and named):
            continue
        if not named:
            raise ValueError(f"init has no prototype for the class {model.classes_[code]}.")
        members = np.flatnonzero(
            codes == code if weights is None else (codes == code) & (weights > 0)
        )
        count = min(_count_for(model, code, len(members)) - labels.count(code), len(members))
        if count <= 0:
            continue
        size = min(count if model.init == "sample" else 40 * count, len(members))
        chances = None if weights is None else weights[members] / weights[members].sum(dtype=float)
        points = rows.take(model.rng_.choice(members, size, replace=False, p=chances))
        space = Space.around(points, "euclidean", *checked_scaling(model))
        if size > count:
            centres = cluster_centres(space.enter(points), count, model.rng_, rows.team)
            points = space.leave(centres)
        found.append(points)
        labels += [code] * count
    model.prototypes_, model.prototype_labels_ = np.concatenate(found), model.classes_[labels]


def _count_for(model: Any, code: int, n_rows: int) -> int:
    counts: Any = model.prototypes_per_class
    if isinstance(counts, str):
        return min(max(round(math.sqrt(n_rows) / 2), 3), 30)
    if np.ndim(counts) and len(counts) != len(model.classes_):
        raise ValueError(f"prototypes_per_class needs {len(model.classes_)} numbers, or one.")
    return counts[code] if np.ndim(counts) else counts


def prepare_metric(model: Any, rows: Rows) -> None:
    if model.rule != "gmlvq" and model.omega_ is not None:
        raise ValueError("Only rule='gmlvq' can carry on from a learnt metric: fit afresh.")
    if model.rule != "gmlvq" or model.omega_ is not None:
        return
    width = rows.shape[1]
    require_memory(32.0 * width**2, "The relevance matrix", "Use rule='glvq'.")
    model.omega_ = np.eye(width, dtype=rows.dtype) / math.sqrt(width)
    if model.scale_ is None:  # images of rows far from the origin would lose their differences
        columns = rows.columns()
        model.mean_, model.scale_ = columns.mean, np.full(width, columns.deviation.max() or 1)


def epochs(model: Any, rows: Rows, codes: Array) -> Epochs:
    steps, dtype, width = kernels("lvq", rows.dtype).online_steps, rows.dtype, rows.shape[1]
    auto = isinstance(model.learning_rate, str)  # a given rate means the classical rule
    schedule = RULES[model.rule] if auto else model.learning_rate
    cap = ends(schedule)[0]
    schedule, most = (1, 1 / (cap or 1)) if model.rule == "olvq1" else (schedule, 1)
    least = LEAST_SHARE * cap if auto else 0
    ratio = (1 - model.window) / (1 + model.window)
    kind, relevance_rate = list(RULES).index(model.rule), model.relevance_rate / width
    rule = (kind, ratio, model.epsilon, model.steepness, cap, relevance_rate, auto / MISS_MEMORY)
    size = 4096 if model.rule == "gmlvq" else rows.block_rows  # omega is normalised after each run
    extent = float(np.abs(model.prototypes_).max())
    while True:
        space, prototypes, omega = checked_state(model, dtype)
        moving, labels = space.enter(prototypes).copy(), prototype_codes(model)
        omega = None if omega is None else omega.copy()
        unit_rates = np.full(len(moving), cap, dtype)
        if model.unit_rates_ is not None:
            unit_rates[: len(model.unit_rates_)] = model.unit_rates_
        loss, count, miss_rate = 0.0, 0, auto * model.miss_rate_
        for run in presentations(model, rows, size):
            rates = run.values(schedule, dtype)
            np.maximum(rates, least, out=rates)
            if run.weights is not None:
                rates = np.minimum(rates * run.weights, most).astype(dtype)
            losses, miss_rate = steps(
                rows.X, space, codes, run.order, rates, rule, moving, labels, unit_rates,
                miss_rate, omega, rows.team,
            )  # fmt: skip
            if omega is not None:
                omega /= math.sqrt(np.square(omega).sum(dtype=float))
            loss, count = loss + run.total(losses), count + len(losses)
        moved = space.leave(moving)
        if not (reach := float(np.abs(moved).max()) / 1e6) <= extent:
            extent = max(extent, float(rows.X.max()), -float(rows.X.min()))
        if not reach <= extent:
            yield math.inf
        model.prototypes_, model.omega_, model.miss_rate_ = moved, omega, miss_rate
        model.unit_rates_ = unit_rates if model.rule == "olvq1" else None
        yield loss / count


def checked_state(model: Any, dtype: Any) -> tuple[Space, Array, Any]:
    width, omega = model.n_features_in_, model.omega_
    prototypes = check_shaped("prototypes_", model.prototypes_, (None, width), dtype)
    if omega is not None:
        omega = check_shaped("omega_", omega, (width, width), dtype)
    return Space.around(prototypes, "euclidean", *checked_scaling(model)), prototypes, omega

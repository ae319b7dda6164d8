"""An experiment's examples, and their division into training and test rows."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from fastnn._core.types import Array
from fastnn.datasets import fetch_usps
from fastnn.experiments import scores
from fastnn.experiments.description import Description
from fastnn.tables import Examples, Format, Table, roles


class Data(NamedTuple):
    X: Array
    y: Array | None
    splits: list[tuple[Array, Array]]  # the training rows and the test rows

    def take(self, rows: Array) -> Examples:
        return Examples(self.X[rows], None if self.y is None else self.y[rows])


def load(description: Description) -> Data:
    source, models = description.data, [each.model for each in description.candidates]
    numbers = any(map(roles.takes_numbers, models))
    if "builtin" in source:
        parts = _builtin(source["builtin"])
    elif "X" in source:
        y = source.get("y")
        parts = [Examples(np.asarray(source["X"]), None if y is None else np.asarray(y))]
    else:
        parts = _files(
            description, labels=not numbers, allow_nan=all(map(roles.allows_nan, models))
        )

    X, y = parts[0]
    if len(parts) > 1:
        X = np.concatenate([part.X for part in parts])
        y = None if y is None else np.concatenate([np.asarray(part.y) for part in parts])
    if X.ndim != 2 or (y is not None and len(y) != len(X)):
        raise ValueError("X must be a table, with one row for each item of y.")
    for name, _, _, model, names in description.candidates if y is None else ():
        if roles.needs_target(model) or any(scores.needs_target(model, each) for each in names):
            raise ValueError(f"{name} or its scores need a target: name it in [data].")
    if y is not None and y.dtype == object:
        y = y.astype(float if numbers else str)

    split, rows = description.split, np.arange(len(X))
    if len(parts) > 1 and not {"folds", "test_fraction"} & set(split):
        return Data(X, y, [(rows[: len(parts[0].X)], rows[len(parts[0].X) :])])
    return Data(X, y, _divide(rows, None if numbers else y, split))


def _builtin(name: str) -> list[Examples]:
    if name == "usps":
        X, y, X_test, y_test = fetch_usps()
        return [Examples(X, y), Examples(X_test, y_test)]
    return [Examples(*getattr(datasets, f"load_{name}")(return_X_y=True))]


def _files(description: Description, **options: Any) -> list[Examples]:
    source = description.data
    given = Format(**{field.name: source.get(field.name) for field in fields(Format)})
    target, drop = (
        np.ravel(source.get(key, [])).astype(str).tolist() for key in ("target", "drop")
    )
    first, *others = (Table(path, given, [*target, *drop]) for path in description.files)
    features, targets = first.choose(target, drop)
    parts = [first.read(features, targets, **options)]
    first.refuse_empty(parts[0].X, features)
    for table in others:
        found = [*features, *targets]
        if first.names and table.names:
            found = table.match([first.names[j] for j in found], spare=first.names)
        elif table.width != first.width:
            raise table.error(f"there are {table.width} columns, not {first.width}.")
        parts.append(table.read(found[: len(features)], found[len(features) :], **options))
    return parts


def _divide(
    rows: Array, labels: Array | None, split: Mapping[str, Any]
) -> list[tuple[Array, Array]]:
    """In the proportions of the labels, where each label has rows enough."""
    shuffle, fraction = split.get("shuffle", True), split.get("test_fraction", 0.25)
    seed = split.get("seed", 0) if shuffle else None
    needed = split.get("folds", 1 / min(fraction, 1 - fraction) if fraction else 0)
    if labels is not None and (
        labels.ndim > 1 or not shuffle or pd.Series(labels).value_counts().min() < needed
    ):
        labels = None
    if "folds" in split:
        folds = KFold if labels is None else StratifiedKFold
        return list(folds(split["folds"], shuffle=shuffle, random_state=seed).split(rows, labels))
    if not fraction:
        return [(rows, rows)]
    train, test = train_test_split(
        rows, test_size=fraction, shuffle=shuffle, random_state=seed, stratify=labels
    )
    return [(np.sort(train), np.sort(test))]

"""fastnn fit, predict, transform and impute."""

import sys
from argparse import Namespace
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from fastnn import model_files
from fastnn._core.catalog import build_model, parse_value
from fastnn._core.types import Array
from fastnn.cli.paths import prepare_output
from fastnn.tables import Format, Table, roles, write_table
from fastnn.tables.cells import note

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def fit(arguments: Namespace) -> None:
    settings = {name: parse_value(text) for name, text in arguments.set}
    model = build_model(arguments.model, settings)
    prepare_output(arguments.output, arguments.data)
    table = _open(arguments)
    if roles.needs_target(model) and not arguments.target:
        raise ValueError(f"{arguments.model} needs --target COLUMN. {table.listing()}")
    features, targets = table.choose(arguments.target, arguments.drop)
    examples = table.read(
        features,
        targets if roles.learns_from_target(model) else (),
        labels=not roles.takes_numbers(model),
        allow_nan=roles.allows_nan(model),
    )
    table.refuse_empty(examples.X, features)

    can_show = hasattr(model, "verbose") and "verbose" not in settings and sys.stderr.isatty()
    if can_show:
        model.set_params(verbose=True)
    roles.train(model, examples)
    if can_show:
        model.set_params(verbose=False)
    if table.names and not roles.is_filter(model):
        model.feature_names_in_ = np.array([table.names[j] for j in features], object)
    columns = {"names": table.names, "width": table.width, "features": features, "targets": targets}
    model_files.save(model, arguments.output, metadata={"fastnn fit": columns})

    report = "Fitted {} to {:,} rows of {:,} columns".format(arguments.model, *examples.X.shape)
    if getattr(model, "loss_curve_", None):
        report += (
            f": loss {model.loss_curve_[-1]:.6g} after epoch {model.n_iter_} ({model.stop_reason_})"
        )
    print(f"{report}.\nWrote {arguments.output}")


def apply(arguments: Namespace) -> None:
    model, metadata, _ = model_files.read(arguments.model)
    method, proba = arguments.command, getattr(arguments, "proba", False)
    for needed in [method, "predict_proba"][: 1 + proba]:
        if not hasattr(model, needed) and not (roles.is_filter(model) and needed == "predict"):
            has = [name for name in ("predict", "transform", "impute") if hasattr(model, name)]
            raise ValueError(
                f"{type(model).__name__} has no {needed}, only {', '.join(has) or 'predict'}."
            )
    if not hasattr(model, "taps_" if roles.is_filter(model) else "n_features_in_"):
        raise ValueError(f"The model in {arguments.model} has not been fitted.")
    output = None if str(arguments.output) == "-" else arguments.output
    if output and output.suffix.lower() in WORKBOOKS:
        raise ValueError(f"{output}: workbooks are not written. Give -o a name with .csv.")
    prepare_output(output, arguments.data, arguments.model)

    trained_on = metadata.get("fastnn fit", {})
    # The columns are matched here, so the model takes and gives bare arrays.
    names = list(vars(model).pop("feature_names_in_", _names(trained_on, "features")))
    vars(model).pop("_sklearn_output_config", None)
    table = _open(arguments, names)
    columns = _match(table, model, names, trained_on, arguments)
    X = table.read(columns, allow_nan=roles.allows_nan(model)).X

    result = _filter(model, X) if roles.is_filter(model) else getattr(model, method)(X)
    parts = [result.reshape(len(X), -1)]
    names = names or [table.names[j] if table.names else f"x{j + 1}" for j in columns]
    header = _header(model, method, parts[0].shape[1], names, _names(trained_on, "targets"))
    if proba:
        header += [f"p({label})" for label in model.classes_]
        parts.append(model.predict_proba(X))
    write_table(header, parts, output)
    if output:
        print(f"Wrote {len(X):,} rows to {output}")


def _open(arguments: Namespace, names: Collection[str] = ()) -> Table:
    given = Format(**{field.name: getattr(arguments, field.name) for field in fields(Format)})
    known = [*arguments.target, *arguments.drop, *names]
    return Table(arguments.data, given, known, progress=sys.stderr.isatty())


def _names(trained_on: Mapping[str, Any], role: str) -> list[str]:
    return [trained_on["names"][j] for j in trained_on[role]] if trained_on.get("names") else []


def _match(
    table: Table, model: Any, names: list[str], trained_on: Mapping[str, Any], arguments: Namespace
) -> list[int]:
    """The model's columns in the table: by name if both have names, or else by position."""
    dropped = set(map(table.find, [*arguments.target, *arguments.drop]))
    if names and table.names:
        return table.match(names, dropped, spare=_names(trained_on, "targets"))

    left = table.others(dropped)
    width = getattr(model, "n_features_in_", len(trained_on.get("features", left)))
    if len(left) == width:
        return left
    if not dropped and table.width == trained_on.get("width"):
        taken = table.titles(trained_on["features"])
        note(table.path, f"using column {taken}, as in training")
        return trained_on["features"]
    raise table.error(
        f"the model takes {width} columns, but there are {len(left)}. Without "
        f"names on both sides they go by position; --drop leaves columns out."
    )


def _filter(model: Any, x: Array) -> Array:
    """The output of the learned taps, from silence."""
    taps = np.atleast_2d(model.taps_)
    fresh = clone(model).set_params(init=taps)
    return fresh.process(x, np.zeros((len(x), len(taps)), x.dtype), adapt=False)[0]


def _header(model: Any, method: str, n: int, features: list[str], targets: list[str]) -> list[str]:
    if method == "impute" or hasattr(model, "recall"):
        return list(features)
    competes = hasattr(model, "prototypes_") and not is_classifier(model)
    if method == "transform":
        return [f"{'distance' if competes else 'code'}_{i}" for i in range(n)]
    if competes:
        return ["unit"]
    if len(targets) == n:
        return list(targets)
    return ["prediction"] if n == 1 else [f"prediction_{i}" for i in range(n)]

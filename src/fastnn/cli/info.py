"""fastnn info."""

import inspect
import reprlib
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import fastnn
from fastnn import model_files
from fastnn._core.catalog import MODELS, class_named, refuse_unknown


def info(arguments: Namespace) -> None:
    if arguments.subject is None:
        fastnn.show_config()
        print(f"{'models':<13}{', '.join(MODELS)}")
    elif arguments.subject.isalnum() and not Path(arguments.subject).is_file():
        refuse_unknown([arguments.subject], MODELS, "There is no file or model")
        print(inspect.getdoc(class_named(arguments.subject)))
    else:
        model, metadata, version = model_files.read(Path(arguments.subject))
        print(f"{type(model).__name__}, saved by fastnn {version}")
        _section("Parameters", model.get_params())
        _section("Fitted", {k: v for k, v in sorted(vars(model).items()) if k.endswith("_")})
        _section("Metadata", {k: v for k, v in metadata.items() if k != "fastnn fit"})


def _section(title: str, values: Mapping[str, Any]) -> None:
    if values:
        print(f"\n{title}")
    for name, value in values.items():
        print(f"  {name:<{max(map(len, values))}}  {_brief(value)}")


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        if value.dtype.kind != "f" and value.ndim == 1 and len(value) <= 40:
            return repr(value.tolist())
        return f"{value.dtype} array of shape {value.shape}"
    if isinstance(value, list) and len(value) > 6:
        return f"{len(value)} items, the last {_brief(value[-1])}"
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, dict) and any(isinstance(item, np.ndarray) for item in value.values()):
        return f"dict of {', '.join(value)}"
    if isinstance(value, np.random.Generator):
        return "random generator"
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return reprlib.repr(value) if isinstance(value, tuple) else " ".join(repr(value).split())

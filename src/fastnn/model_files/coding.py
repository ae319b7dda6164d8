"""Between a model and a tree of JSON whose large leaves are arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnn._core.catalog import COMPONENTS, class_named
from fastnn._core.types import Array

BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


@dataclass(frozen=True)
class UnsavedFunction:
    """Stands for a function that shaped the training, so that none goes on without it."""

    parameter: str
    name: str

    def __call__(self, *arguments: Any) -> None:
        raise ValueError(
            f"{self.parameter} was the function {self.name}, which the model file does not hold. "
            f"Give it again, or None, with set_params({self.parameter}=...)."
        )


class Encoder:
    """Collects the arrays, each named by its place in the model, and the functions left out."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.functions: list[str] = []

    def model(self, model: Any, place: str) -> dict[str, Any]:
        if not _is_ours(model):
            raise TypeError(
                f"Model files hold fastnn's own models, and {type(model).__name__} is not one. "
                f"Use pickle or joblib for pipelines and subclasses."
            )
        fitted = {k: v for k, v in vars(model).items() if _is_fitted_attribute(k)}
        return {
            "class": type(model).__name__,
            "parameters": self._members(model.get_params(deep=False), place),
            "attributes": self._members(fitted, place),
            "output": getattr(model, "_sklearn_output_config", {}).get("transform"),
        }

    def value(self, value: Any, place: str) -> Any:
        # A NumPy scalar keeps its type, which decides the precision of arithmetic with arrays.
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            return {"scalar": [value.dtype.name, self.value(value.item(), place)]}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if isinstance(value, bool | int | float | str | None):
            return value
        if isinstance(value, complex):
            return {"complex": str(value)}
        if isinstance(value, list | tuple | range):
            items = [self.value(item, f"{place}/{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key.isidentifier() for key in value):
                return {"dict": self._members(value, f"{place}/")}
            return {"pairs": self.value([list(pair) for pair in value.items()], place)}
        if isinstance(value, np.random.Generator):
            return {"generator": self.value(value.bit_generator.state, place)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.value(value.get_state(legacy=False), place)}
        if _is_ours(value):
            return {"model": self.model(value, f"{place}/")}
        if callable(value):
            self.functions.append(place)
            name = getattr(value, "__qualname__", type(value).__name__)
            parameter = place.rpartition("/")[2]
            return None if parameter == "callback" else {"function": [parameter, name]}
        if not hasattr(value, "__array__"):
            raise TypeError(f"{place} is a {type(value).__name__}, which no model file can hold.")
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"objects": [list(array.shape), self.value(array.ravel().tolist(), place)]}
        self.arrays[place] = array.astype(array.dtype.newbyteorder("<"), "C", copy=False)
        return {"array": place}

    def _members(self, members: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        return {name: self.value(value, prefix + name) for name, value in members.items()}


def decode(model: Mapping[str, Any], arrays: Mapping[str, Array]) -> Any:
    """The model, or NotImplementedError with the part that only a later version knows."""

    def members(nodes: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value(node) for name, node in nodes.items()}

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        [(kind, content)] = node.items()
        match kind:
            case "array":
                return arrays[content].astype(arrays[content].dtype.newbyteorder("="), copy=False)
            case "scalar":
                return np.dtype(content[0]).type(value(content[1]))
            case "objects":
                return np.fromiter(value(content[1]), object).reshape(content[0])
            case "float":
                return float(content)
            case "complex":
                return complex(content)
            case "tuple":
                return tuple(value(content))
            case "dict":
                return members(content)
            case "pairs":
                return dict(value(content))
            case "generator" | "random_state":
                return _generator(kind, value(content))
            case "model":
                return decode(content, arrays)
            case "function":
                return UnsavedFunction(*content)
        raise NotImplementedError(f"a value of the kind {kind!r}")

    if model["class"] not in COMPONENTS:
        raise NotImplementedError(f"the model {model['class']!r}")
    cls, attributes = class_named(model["class"]), members(model["attributes"])
    try:
        built = cls(**members(model["parameters"]))
    except TypeError as error:
        raise NotImplementedError(f"a parameter of {cls.__name__} ({error})") from error
    if not all(map(_is_fitted_attribute, attributes)):
        raise ValueError("an attribute's name is not that of a fitted one.")
    vars(built).update(attributes)
    return built.set_output(transform=model["output"]) if model["output"] else built


def _generator(kind: str, state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in BIT_GENERATORS:
        raise NotImplementedError(f"the random generator {state['bit_generator']!r}")
    # NumPy takes the position in its buffer on trust.
    if not 0 <= state["state"].get("pos", 0) <= 624 or state.get("buffer_pos", 0) < 0:
        raise ValueError("a random generator's state is out of range.")
    bits = getattr(np.random, state["bit_generator"])()
    if kind == "generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy


def _is_ours(value: Any) -> bool:
    return type(value).__name__ in COMPONENTS and type(value) is class_named(type(value).__name__)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")

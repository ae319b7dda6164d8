"""The models by name, and settings written as text. Nothing slow is imported until it is used."""

import ast
from collections.abc import Iterable, Mapping
from copy import deepcopy
from difflib import get_close_matches
from inspect import signature
from typing import Any

import fastnn

MODELS = [name for name in fastnn.__all__ if name[0].isupper() and not name.endswith("Error")]
COMPONENTS = [*MODELS, "RandomAffine"]
WORDS = {"true": True, "false": False, "none": None}


def class_named(name: str) -> Any:
    return getattr(fastnn if name in MODELS else fastnn.augment, name)


def refuse_unknown(names: Iterable[str], known: Iterable[str], complaint: str) -> None:
    """`complaint` is what comes before the name, such as "There is no model"."""
    choices = list(known)
    for name in names:
        if name not in choices:
            by_lower = {choice.lower(): choice for choice in choices}
            close = get_close_matches(str(name).lower(), by_lower, 1)
            if close:
                raise ValueError(f"{complaint} {name!r}. Did you mean {by_lower[close[0]]}?")
            raise ValueError(f"{complaint} {name!r}. Choose from {', '.join(choices)}.")


def build_model(name: str, settings: Mapping[str, Any]) -> Any:
    """A setting named like estimator__alpha goes to the nested model."""
    refuse_unknown([name], MODELS, "There is no model")
    own = {key: value for key, value in settings.items() if "__" not in key}
    parameters = signature(cls := class_named(name)).parameters
    refuse_unknown(own, parameters, f"{name} has no parameter")
    nested = {key: value for key, value in settings.items() if key not in own}
    if "estimator" in parameters and nested and own.get("estimator") is None:
        own["estimator"] = fastnn.UpPropagation()
    model = cls(**deepcopy(own))
    refuse_unknown(nested, model.get_params() if nested else (), f"{name} has no parameter")
    return model.set_params(**nested)


def parse_value(text: str) -> Any:
    """A Python literal, a bare word, or a call such as RandomAffine((8, 8)). Nothing is run."""
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        return text
    try:
        return _value_of(tree)
    except TypeError as error:
        raise ValueError(f"{text} cannot be built: {error}") from error


def _value_of(node: ast.expr) -> Any:
    match node:
        case ast.Name(word):
            return WORDS.get(word.lower(), word)
        case ast.Tuple(items):
            return tuple(map(_value_of, items))
        case ast.List(items):
            return list(map(_value_of, items))
        case ast.Call(ast.Name(name), arguments, keywords):
            refuse_unknown([name], COMPONENTS, "There is no class")
            named = {str(keyword.arg): _value_of(keyword.value) for keyword in keywords}
            return class_named(name)(*map(_value_of, arguments), **named)
    try:
        return ast.literal_eval(node)
    except ValueError:
        return ast.unparse(node)

"""Rules for constructor parameters, each with the words that explain a refusal."""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            vast = isinstance(value, Integral) and int(value) > sys.maxsize
            found = "a number too large to count to" if vast else repr(value)
            raise ValueError(f"{name} must be {self.description}; got {found}.")


def one_of(*choices: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, choices)),
        lambda value: isinstance(value, str | None) and value in choices,
    )


def integer(least: int, most: float = sys.maxsize) -> Rule:
    """By default the most is what a kernel can count to."""
    return Rule(
        f"an integer from {least} to {most}"
        if most < sys.maxsize
        else f"an integer of {least} or more",
        lambda value: (
            _is_number(value) and isinstance(value, Integral) and least <= int(value) <= most
        ),
    )


def number(low: float, high: float = math.inf, *, ends: str = "[]") -> Rule:
    """A finite number in an interval; a round bracket in `ends` excludes that end."""
    excluded = [end for end, bracket in zip((low, high), ends, strict=True) if bracket in "()"]
    return Rule(
        f"a number in {ends[0]}{low}, {high}{')' if math.isinf(high) else ends[1]}",
        lambda value: _is_number(value) and low <= value <= high and value not in excluded,
    )


def sequence_of(item: Rule, length: int | None = None) -> Rule:
    return Rule(
        f"a sequence{f' of {length}' if length else ''}, each {item.description}",
        lambda value: (
            (isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim == 1))
            and length in (None, len(value))
            and all(map(item.accepts, value))
        ),
    )


def instance_of(description: str, *types: type) -> Rule:
    return Rule(description, lambda value: isinstance(value, types))


def _is_number(value: Any) -> bool:
    if isinstance(value, int):
        return not isinstance(value, bool) and abs(value) <= sys.float_info.max
    return isinstance(value, Real) and math.isfinite(value)


NONE = one_of(None)
AUTO = one_of("auto")
BOOLEAN = instance_of("True or False", bool, np.bool_)
POSITIVE = number(0, ends="(]")
NON_NEGATIVE = number(0)
WEIGHTS = instance_of("the starting weights", tuple, list, np.ndarray)

COMMON_RULES = {
    "max_iter": integer(0),
    "tol": NON_NEGATIVE,
    "shuffle": BOOLEAN,
    "warm_start": BOOLEAN,
    "verbose": BOOLEAN | integer(0),
    "n_threads": NONE | integer(1),
    "callback": NONE | Rule("a function of (estimator, epoch)", callable),
    "random_state": NONE
    | integer(0, math.inf)
    | instance_of("a NumPy generator", np.random.Generator, np.random.RandomState),
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Apply `rules`, and the common rules for those parameters that the estimator has."""
    values = vars(estimator)
    for name, rule in {**COMMON_RULES, **rules}.items():
        if name in values:
            rule.check(name, values[name])

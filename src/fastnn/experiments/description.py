"""Reading and checking the description of an experiment."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from fastnn._core import parameters as rule
from fastnn._core.catalog import build_model, parse_value, refuse_unknown
from fastnn.experiments.scores import check_scores
from fastnn.tables import Format, roles

BUILTIN = ("digits", "iris", "wine", "breast_cancer", "diabetes", "usps")
ANYTHING = rule.Rule("anything", lambda value: True)
TEXT, TABLE = rule.instance_of("text", str), rule.instance_of("a table", Mapping)
PATH = rule.instance_of("a path", str, Path)
COLUMN = TEXT | rule.integer(1)
COLUMNS = rule.Rule("a column, or a list of them", (COLUMN | rule.sequence_of(COLUMN)).accepts)
SCORES = rule.sequence_of(TEXT)
TOP_KEYS = {
    "data": TABLE,
    "split": TABLE,
    "models": rule.Rule("tables headed [[models]]", rule.sequence_of(TABLE).accepts),
    "seeds": rule.integer(1) | rule.sequence_of(rule.integer(0)),
    "scores": SCORES,
}
FILE_KEYS = {"path": PATH, "test_path": PATH, "target": COLUMNS, "drop": COLUMNS}
FILE_KEYS |= {field.name: ANYTHING for field in fields(Format)}
DATA_KEYS = {
    "path": FILE_KEYS,
    "builtin": {"builtin": rule.one_of(*BUILTIN)},
    "X": {"X": ANYTHING, "y": ANYTHING},
}
SPLIT_KEYS = {
    "folds": rule.integer(2),
    "test_fraction": rule.number(0, 1, ends="[)"),
    "shuffle": rule.BOOLEAN,
    "seed": rule.integer(0, 2**32 - 1),
}
MODEL_KEYS = {"model": TEXT, "name": TEXT, "set": TABLE, "grid": TABLE, "scores": SCORES}
RESERVED = {"random_state": "seeds", "n_threads": "jobs"}
MOST_RUNS = 10**6


class Candidate(NamedTuple):
    """A model at one point of its grid."""

    name: str
    settings: dict[str, Any]  # as they were written
    varied: list[str]
    model: Any
    scores: list[str]


class Description(NamedTuple):
    name: str
    data: dict[str, Any]
    split: dict[str, Any]
    seeds: list[int]
    candidates: list[Candidate]

    @property
    def files(self) -> list[Path]:
        return [self.data[key] for key in ("path", "test_path") if key in self.data]


def describe(experiment: Any) -> Description:
    if isinstance(experiment, Mapping):
        return _checked(experiment, Path("experiment"))
    path = Path(experiment)
    try:
        return _checked(tomllib.loads(text := path.read_text("utf-8-sig")), path)
    except UnicodeError as error:
        raise ValueError(f"{path} is not in UTF-8, as TOML must be. Save it as such.") from error
    except tomllib.TOMLDecodeError as error:  # quoting the line shows what the eye cannot see
        place = re.search(r"line (\d+)", str(error))
        line = text.rstrip().split("\n")[int(place[1]) - 1 if place else -1 :][:1]
        raise ValueError(f"{path}: {error}: {''.join(line)[:80]!r}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _checked(top: Mapping[str, Any], path: Path) -> Description:
    _check_keys(top, TOP_KEYS, "The experiment", "data", "models")
    data, split = dict(top["data"]), dict(top.get("split", {}))
    sources = [key for key in DATA_KEYS if key in data]
    _check_keys(
        data, DATA_KEYS[sources[0]] if sources else FILE_KEYS, "[data]", *sources or ["path"]
    )
    for key in {"path", "test_path"} & set(data):
        data[key] = path.parent / Path(data[key]).expanduser()
    _check_keys(split, SPLIT_KEYS, "[split]")
    if sum(["folds" in split, "test_fraction" in split, "test_path" in data]) > 1:
        raise ValueError("Give only one of folds, test_fraction and test_path.")

    seeds = top.get("seeds", 1)
    seeds = range(seeds) if rule.integer(1).accepts(seeds) else seeds
    if not 0 < len(seeds) <= MOST_RUNS or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be from 1 to {MOST_RUNS:,} different numbers.")
    room = MOST_RUNS // len(seeds) // split.get("folds", 1)
    candidates = [c for entry in top["models"] for c in _grid(entry, top.get("scores"), room)]
    labels = {(each.name, repr(sorted(each.settings.items()))) for each in candidates}
    if len(labels) < len(candidates):
        raise ValueError("A model is listed twice with the same settings.")
    return Description(path.stem, data, split, list(map(int, seeds)), candidates)


def _check_keys(
    table: Mapping[str, Any], rules: Mapping[str, rule.Rule], where: str, *required: str
) -> None:
    refuse_unknown(table, rules, f"{where} has no key")
    for key, value in table.items():
        rules[key].check(key, value)
    for key in required:
        if key not in table or (isinstance(table[key], list) and not table[key]):
            raise ValueError(f"{where} needs the key {key!r}.")


def _grid(entry: Mapping[str, Any], scores: list[str] | None, room: int) -> Iterator[Candidate]:
    _check_keys(entry, MODEL_KEYS, "[[models]]", "model")
    fixed, grid, kind = entry.get("set", {}), entry.get("grid", {}), entry["model"]
    for name, values in grid.items():
        if not rule.sequence_of(ANYTHING).accepts(values) or not len(values):
            raise ValueError(f"In the grid, {name} must be a list of values; got {values!r}.")
        if name in fixed:
            raise ValueError(f"{name} is both in set and in grid.")
        room //= len(values)
    if not room:
        raise ValueError(f"The grid of {kind} comes to more than {MOST_RUNS:,} runs.")
    for name in [*fixed, *grid]:
        if key := RESERVED.get(name.rpartition("__")[2]):
            raise ValueError(f"{name} is not for a model to set: {key} decides it.")

    scores = list(entry.get("scores", scores) or ["score"])
    for point in product(*grid.values()):
        settings = {**fixed, **dict(zip(grid, point, strict=True))}
        model = build_model(kind, {name: _value(value) for name, value in settings.items()})
        if roles.is_filter(model):
            raise ValueError(f"{kind} runs on signals, which an experiment cannot split and score.")
        check_scores(model, scores)
        yield Candidate(entry.get("name", kind), settings, list(grid), model, scores)


def _value(value: Any) -> Any:
    """TOML has no None and no objects, so these are written as text."""
    is_code = isinstance(value, str) and re.fullmatch(r"(?i)none|\w+\(.*\)|\{.*\}", value)
    return parse_value(value) if is_code else value

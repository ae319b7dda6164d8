"""From Arrow's columns of cells to numbers and labels."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastnn._core.types import Array

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "?")
# Under any convention: which one the file follows is settled afterwards.
NUMBER = re.compile(r"[-+\u2212]?[.,]?\d([\d.,\s']*\d)?\.?(e[-+]?\d+)?|true|false", re.IGNORECASE)
PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+]0[0-9])?)?")
WORDS = {**dict.fromkeys(map(str.lower, MISSING), "nan"), "true": "1", "false": "0"}
REMEDIES = {  # by whether the cell is a number under some other convention
    True: "Say how the file is written, with --decimal, --thousands or --sep.",
    False: "Mend the cell. If the column holds no numbers, give it as --target or --drop it; "
    "if the row is not data, delete it or --skip it.",
}


class Request(NamedTuple):
    """The columns to read. The targets are numbers, unless they are one column of `labels`."""

    features: Sequence[int]
    targets: Sequence[int]
    labels: bool


class Chunk(NamedTuple):
    rows: Sequence[int]  # counted from 1 at the top of the file
    X: Array
    y: Any  # numbers, or Arrow's column of labels, or None


class CellError(ValueError):
    """Its arguments are the row, the column and the fault."""


def note(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}.", stacklevel=1)


def tidy(text: str) -> str:
    """Without what the eye cannot see: outer spaces, NULs, and two ways to store an accent."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def folded(name: str) -> str:
    return tidy(name).casefold()


def to_chunk(
    cells: pa.Table,
    rows: Sequence[int],
    request: Request,
    decimal: str = ".",
    thousands: str | None = None,
) -> Chunk:
    """`cells` has the features and then the targets. Numbers are float32 only if all are such."""
    [batch], width = cells.combine_chunks().to_batches(), len(request.features)

    def numbers(first: int, columns: Sequence[int]) -> Array:
        part = batch.select(range(first, first + len(columns)))
        kinds = part.schema.types
        if kinds[0] not in (pa.float32(), pa.float64()) or kinds.count(kinds[0]) < len(kinds):
            plain = [
                _as_floats(column, _number_reader(decimal, thousands), rows, j)
                for column, j in zip(part.columns, columns, strict=True)
            ]
            part = pa.RecordBatch.from_arrays(plain, part.schema.names)
        return part.to_tensor(null_to_nan=True).to_numpy()

    X = numbers(0, request.features)
    if not request.targets:
        return Chunk(rows, X, None)
    if request.labels and pa.types.is_nested(kind := batch[width].type):
        fault = f"a {kind} is not a label. Give --target a column of words or numbers."
        raise CellError(rows[0], request.targets[0], fault)
    return Chunk(rows, X, batch[width] if request.labels else numbers(width, request.targets))


@cache
def _number_reader(decimal: str, thousands: str | None) -> Callable[[str], float]:
    marks = str.maketrans({".": "!", "_": "!", decimal: ".", "\u2212": "-"})  # float refuses "!"
    gap = r"\s" if thousands == " " else re.escape(thousands or "")
    grouping = re.compile(rf"(?<=\d){gap}(?=(\d\d{gap})*\d{{3}}(?!\d))")  # 1,000 or 1,00,000

    def read(text: str) -> float:
        digits = grouping.sub("", text) if thousands else text
        return float(WORDS.get(text.lower()) or digits.translate(marks))

    return read


def _as_floats(
    cells: pa.Array, read: Callable[[str], float], rows: Sequence[int], j: int
) -> pa.Array:
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return cells.cast(pa.float64(), safe=False)
    if pa.types.is_nested(cells.type):
        raise CellError(rows[0], j, f"a {cells.type} is not a number. {REMEDIES[False]}")
    coded, values = cells.cast(pa.large_string()).dictionary_encode(), []
    for code, text in enumerate(map(str.strip, coded.dictionary.to_pylist())):
        try:
            values.append(read(text))
        except ValueError:
            remedy = REMEDIES[all(map(NUMBER.fullmatch, text.split()))]
            fault = f"{text[:40]!r} is not a number. {remedy}"
            raise CellError(rows[coded.indices.index(code).as_py()], j, fault) from None
    return pa.array(values, pa.float64()).take(coded.indices)


def to_labels(
    cells: pa.Array, text_of: Callable[[Any], str], decimal: str
) -> tuple[Array, Array, Array]:
    """The distinct labels, each row's place among them, and whether a row has none.

    Labels are whole numbers if all are written as such, or else text: 007 is not 7.
    """
    coded = cells.dictionary_encode(null_encoding="encode")
    names = ["" if name is None else text_of(name) for name in coded.dictionary.to_pylist()]
    points, codes = [name.replace(decimal, ".") for name in names], coded.indices.to_numpy()
    # Among words, NA is one more: North America, say.
    if not all(PLAIN_NUMBER.fullmatch(name) or name in MISSING for name in points):
        return np.array(names, object), codes, np.isin(names, "")[codes]
    missing = np.isin(names, MISSING)
    whole = not missing.any() and all(float(name).is_integer() for name in points)
    labels = np.array(points, float).astype(np.int64) if whole else np.array(points, object)
    return labels, codes, missing[codes]

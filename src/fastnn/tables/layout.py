"""Finding the table of numbers in a file's first rows: its start, header and decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastnn._core.parameters import BOOLEAN, NONE, Rule, integer

CHARACTER = Rule("one character", lambda text: isinstance(text, str) and len(text) == 1)
Row = Sequence[str]
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "?")
# Under any convention: which one the file follows is settled afterwards.
NUMBER = re.compile(r"[-+\u2212]?[.,]?\d([\d.,\s']*\d)?\.?(e[-+]?\d+)?|true|false", re.IGNORECASE)
DECIMAL = re.compile(r"[-+]?[\d.,\s]*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


@dataclass
class Format:
    """What the user says of a text file. Whatever is None is found from the file."""

    encoding: str | None = None
    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip: int | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.sep in ("tab", r"\t"):
            self.sep = "\t"
        for name in ("sep", "decimal", "thousands"):
            (NONE | CHARACTER).check(name, getattr(self, name))
        (NONE | integer(0)).check("skip", self.skip)
        (NONE | BOOLEAN).check("header", self.header)


class Layout(NamedTuple):
    title: str  # the first thing that is written above the table
    header: Row  # empty if there is none
    start: int  # the first row of data
    width: int  # up to the last column in use
    vacant: list[int]  # columns with neither a name nor a value
    decimal: str


def tidy(text: str) -> str:
    """Without what the eye cannot see: outer spaces, NULs, and two ways to store an accent."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def folded(name: str) -> str:
    return tidy(name).casefold()


def find_layout(rows: Sequence[Row], sep: str, given: Format, known: Collection[str]) -> Layout:
    """`known` holds names that the header is expected to have."""
    rows, known = [list(map(str.strip, row)) for row in rows], set(map(folded, known))
    filled = [i for i in range(given.skip or 0, len(rows)) if any(rows[i])]
    if not filled:
        raise ValueError("the file holds no table.")
    body = [rows[i] for i in filled if any(map(NUMBER.fullmatch, rows[i]))]
    body = body[len(body) // 2 :] or [rows[filled[-1]]]
    numeric = _numeric_columns(body[:20])
    top = filled[0] if given.skip is not None else _top(rows, filled, body, numeric, known)
    below = [rows[i] for i in filled if i > top]
    has_header = given.header
    if has_header is None:
        has_header = _is_header(rows[top], top, below, numeric, known)

    title = sep.join(filter(None, rows[filled[0]]))[:60] if filled[0] < top else ""
    if title and not has_header and given.header is None:
        raise ValueError(
            f"row {filled[0] + 1} ({title!r}) is either a title or a header that lacks names. "
            f"Give --skip {top} if it is a title. Or check --sep: a single column with decimal "
            f"commas needs --sep ';'."
        )
    header, data = (rows[top], below) if has_header else ([], [rows[top], *below])
    used = _used_columns(data) | _used_columns([header])
    width = max(used) + 1
    if has_header and len(header) < width:
        raise ValueError(
            f"the header in row {top + 1} has {len(header)} cells, but the rows have {width}. "
            f"Add the missing name (row names need one too), or check --sep."
        )
    vacant = [j for j in range(width) if j not in used and has_header]
    decimal = given.decimal or {".": ",", ",": "."}.get(given.thousands or "")
    decimal = decimal or _decimal_mark(data, sep)
    return Layout(title, header[:width], top + has_header, width, vacant, decimal)


def _used_columns(rows: Sequence[Row]) -> set[int]:
    """Those with a value in some row of the usual length."""
    lengths = Counter(map(len, rows))
    usual = max(lengths, key=lengths.__getitem__, default=0)
    columns = zip(*(row for row in rows if len(row) == usual), strict=True)
    return {j for j, cells in enumerate(columns) if any(cells)}


def _numeric_columns(body: Sequence[Row]) -> set[int]:
    votes: Counter[int] = Counter()
    for row in body:
        for j, cell in enumerate(row):
            if cell not in MISSING:
                votes[j] += 1 if NUMBER.fullmatch(cell) else -1
    return {j for j, count in votes.items() if count >= 0}


def _count(row: Row, numeric: set[int]) -> tuple[int, int]:
    """The numbers and the words that a row has in the columns of numbers."""
    cells = [cell for j, cell in enumerate(row) if j in numeric and cell not in MISSING]
    n_numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
    return n_numbers, len(cells) - n_numbers


def _top(
    rows: Sequence[Row], filled: list[int], body: Sequence[Row], numeric: set[int], known: set[str]
) -> int:
    """The table's first row. Above it is only what is too narrow, or set off by a blank row."""
    used = _used_columns(body)
    enough = min(len(used), max(2, 3 * len(used) // 4, len(used) - 3))  # an index may lack a name
    wide: list[int] = []  # the last run of wide rows that are not data
    sparse: list[int] = []  # data with many gaps, or else details such as "Rows,150,,,"
    for i in filled:
        n_numbers, n_words = _count(rows[i], numeric)
        is_wide = sum(bool(cell) for j, cell in enumerate(rows[i]) if j in used) >= enough
        if n_numbers > n_words:
            if is_wide or wide:
                all_words = [k for k in wide if not _count(rows[k], numeric)[0]]
                named = [k for k in all_words if known & set(map(folded, rows[k]))]
                return (named or all_words or wide or sparse or [i])[0]
            sparse += [i] * (len(rows[i]) > max(used, default=0))
        elif is_wide:
            wide = [*wide, i] if wide and wide[-1] == i - 1 else [i]
    return (wide or sparse or filled)[0]


def _is_header(
    row: Row, index: int, below: Sequence[Row], numeric: set[int], known: set[str]
) -> bool:
    n_numbers, n_words = _count(row, numeric)
    names = known & set(map(folded, row))
    is_named = not all(map(NUMBER.fullmatch, names)) or len(names) >= max(n_numbers, 3)
    if n_words > n_numbers or not numeric or is_named:
        return True
    counts = list(filter(None, row)) == ["0", "1"] and not set(chain(*below)) <= {"0", "1"}
    is_scale = below and _is_scale(row, numeric) and not _is_scale(below[0], numeric)
    if n_words or counts or is_scale:
        raise ValueError(
            f"row {index + 1} ({', '.join(row[:4])}{', ...' * (len(row) > 4)}) may be the "
            f"columns' names or their first values. Give --header or --no-header."
        )
    return False


def _is_scale(row: Row, numeric: set[int]) -> bool:
    """Columns are often named 0, 1, 2, or by years or wavelengths."""
    cells = [cell.replace(",", ".") for j, cell in enumerate(row) if j in numeric and cell]
    steps = np.diff(pd.to_numeric(cells, errors="coerce").astype(float))
    if len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(steps) > 6 or np.allclose(steps, steps[0] if len(steps) > 2 else abs(steps[0]))


def _decimal_mark(rows: Sequence[Row], sep: str) -> str:
    marked = list(islice(filter(None, map(DECIMAL.fullmatch, chain(*rows))), 1000))
    usual = "," if sep == ";" else "."
    doubtful = [match for match in marked if MAYBE_THOUSANDS.fullmatch(match[0])]
    if sure := Counter(m[1] for m in set(marked) - set(doubtful) if m[0].count(m[1]) == 1):
        return max(usual + ".,", key=sure.__getitem__)
    for cell, mark in (match.group(0, 1) for match in doubtful if match[1] != usual):
        advice = f"Give --decimal {mark} or --thousands {mark}"
        raise ValueError(f"the {mark!r} in {cell!r} may mark decimals or thousands. {advice}")
    return usual if any(match[1] == usual for match in marked) else "."

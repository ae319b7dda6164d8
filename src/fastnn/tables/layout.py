"""Finding the table of numbers in a file's first rows: its start, header and decimal mark."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fastnn._core.parameters import BOOLEAN, NONE, Rule, integer
from fastnn.tables.cells import MISSING, NUMBER, folded

CHARACTER = Rule("one character", lambda text: isinstance(text, str) and len(text) == 1)
Row = Sequence[str]
DECIMAL = re.compile(r"[-+]?[\d.,\s]*([.,])\d+(e[-+]?\d+)?", re.IGNORECASE)
PLAIN = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+")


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
    width: int
    vacant: list[int]  # columns with neither a name nor a value
    decimal: str


def find_layout(rows: Sequence[Row], sep: str, given: Format, known: Collection[str]) -> Layout:
    """`known` holds names that the header is expected to have."""
    rows, known = [list(map(str.strip, row)) for row in rows], set(map(folded, known))
    filled = [i for i in range(given.skip or 0, len(rows)) if any(rows[i])]
    if not filled:
        raise ValueError("the file holds no table.")
    body = [rows[i] for i in filled if any(map(NUMBER.fullmatch, rows[i]))] or [rows[filled[-1]]]
    body = body[len(body) // 2 :]  # clear of the title
    lengths = list(map(len, body))
    width = max(sorted(set(lengths), reverse=True), key=lengths.count)
    # A few rows and columns tell names from numbers as well as all would.
    sample, used = [row for row in body if len(row) == width][:5], _used_columns(body, width)
    order = [width - 1, *range(width)]  # the last column is often the one that has a name
    numeric = set(islice((j for j in order if sum(_vote(row[j]) for row in sample) >= 0), 21))
    top = filled[0] if given.skip is not None else _top(rows, filled, used, numeric, known)
    below, has_header = [rows[i] for i in filled if i > top], given.header
    if has_header is None:
        has_header = _is_header(rows[top], top, below, numeric, known)
    header, data = (rows[top], below) if has_header else ([], [rows[top], *below])

    title = sep.join(filter(None, rows[filled[0]]))[:60] if filled[0] < top else ""
    if title and not has_header and given.header is None:
        raise ValueError(
            f"row {filled[0] + 1} ({title!r}) is either a title or a header that lacks names. "
            f"Give --skip {top} if it is a title, or --decimal , if it heads a single column with "
            f"decimal commas."
        )
    # A second column that is asked for, by number or by name, shows that there are two.
    if sep == "," and not (header or given.sep or given.decimal or "2" in known or len(known) > 1):
        split = [",".join(row) for row in data if len(row) == 2]
        if split and all(PLAIN.fullmatch(",".join(row)) for row in data):
            advice = "Give --sep , for two or --decimal , for one."
            fault = "may be two cells, or one number with a decimal comma"
            raise ValueError(f"{split[0]!r} {fault}. {advice}")
    used = _used_columns(data, width) | {j for j, name in enumerate(header) if name}
    end = max(used, default=0) + 1
    if 0 < len(header) < end:
        raise ValueError(
            f"the header in row {top + 1} has {len(header)} cells, but the rows have {end}. "
            f"Add the missing name (row names need one too), or check --sep."
        )
    vacant = [j for j in range(0 if header else end, width) if j not in used]
    decimal = given.decimal or {".": ",", ",": "."}.get(given.thousands or "")
    start, width = top + has_header, max(width, end)
    return Layout(title, header[:end], start, width, vacant, decimal or _decimal_mark(data, sep))


def _used_columns(rows: Sequence[Row], width: int) -> set[int]:
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    return {j for j, cells in enumerate(columns) if any(cells)}


def _vote(cell: str) -> int:
    """1 for a number, -1 for a word, and 0 for a missing value."""
    return 0 if cell in MISSING else 1 if NUMBER.fullmatch(cell) else -1


def _count(row: Row, numeric: set[int]) -> tuple[int, int]:
    """The numbers and the words that a row has in the columns of numbers."""
    votes = [_vote(row[j]) for j in numeric if j < len(row)]
    return votes.count(1), votes.count(-1)


def _top(
    rows: Sequence[Row], filled: list[int], used: set[int], numeric: set[int], known: set[str]
) -> int:
    """The table's first row. Above it is only what is too narrow, or set off by a blank row."""
    enough = min(len(used), max(2, 3 * len(used) // 4, len(used) - 3))  # an index may lack a name
    wide: list[int] = []  # the last run of wide rows that are not data
    sparse: list[int] = []  # data with many gaps, or else details such as "Rows,150,,,"
    for i in filled:
        n_numbers, n_words = _count(rows[i], numeric)
        is_wide = len(used & _used_columns([rows[i]], len(rows[i]))) >= enough
        if n_numbers > n_words and (is_wide or wide):
            all_words = [k for k in wide if not _count(rows[k], numeric)[0]]
            named = [k for k in all_words if known & set(map(folded, rows[k]))]
            return (named or all_words or wide or sparse or [i])[0]
        if n_numbers > n_words:
            sparse += [i] * (len(rows[i]) > max(used, default=0))
        elif is_wide:
            wide = [*wide, i] if wide and wide[-1] == i - 1 else [i]
    return (wide or sparse or filled)[0]


def _is_header(
    row: Row, index: int, below: Sequence[Row], numeric: set[int], known: set[str]
) -> bool:
    n_numbers, n_words = _count(row, numeric)
    if n_words > n_numbers or not numeric:
        return True
    names = known & set(map(folded, row))
    if not all(map(NUMBER.fullmatch, names)) or len(names) >= max(len(row) - 1, 3):
        return True
    if n_words or _stands_apart(row, below, numeric):
        raise ValueError(
            f"row {index + 1} ({', '.join(row[:4])}{', ...' * (len(row) > 4)}) may be the "
            f"columns' names or their first values. Give --header or --no-header."
        )
    return False


def _stands_apart(row: Row, below: Sequence[Row], numeric: set[int]) -> bool:
    """Whether a row of numbers may be names, such as 0, 1, 2, or years, or wavelengths.

    A trait that no other row has is rarely that of the first by chance, however the data lie.
    """
    columns = [j for j in sorted(numeric) if j < len(row) and PLAIN.fullmatch(row[j])][:20]
    rows = [[each[j] for j in columns] for each in [row, *below] if len(each) >= len(row)]
    plain = islice((each for each in rows if all(map(PLAIN.fullmatch, each))), 100)
    values = np.array([[float(cell.replace(",", ".")) for cell in each] for each in plain])
    first, rest, steps = values[0], values[1:], np.diff(values)
    if not rest.size or len(set(first)) < len(first):
        return False
    ordered = (np.abs(np.sign(steps).sum(axis=1)) == len(first) - 1) & (len(first) > 2)
    even = np.isclose(steps, steps[:, :1] if len(first) > 3 else np.abs(steps[:, :1])).all(axis=1)
    is_scale = ordered & (even | (len(first) > 7))
    counts = first.tolist() == [0, 1] and not np.isin(rest, (0, 1)).all()
    if counts or (is_scale[0] and not is_scale[1]):
        return True
    is_far = np.abs(first - rest.mean(axis=0)) > 3 * np.ptp(rest, axis=0)
    traits = [ordered, (values == values.round()).all(axis=1)] * (len(rest) > 4)
    return (len(rest) > 1 and is_far.all()) or any(has[0] and not has[1:].any() for has in traits)


def _decimal_mark(rows: Sequence[Row], sep: str) -> str:
    """The commonest among the first fractions, or else the one that goes with the separator."""
    usual, cells = "," if sep == ";" else ".", chain(*rows)
    marked = list(islice(filter(None, map(DECIMAL.fullmatch, cells)), 100))
    if sure := [m[1] for m in marked if m[0].count(m[1]) == 1 and not THOUSANDS.fullmatch(m[0])]:
        return max(usual + ".,", key=sure.count)
    for cell, mark in (m.group(0, 1) for m in marked if THOUSANDS.fullmatch(m[0])):
        if mark != usual:
            advice = f"Give --decimal {mark} or --thousands {mark}"
            raise ValueError(f"the {mark!r} in {cell!r} may mark decimals or thousands. {advice}")
    return usual

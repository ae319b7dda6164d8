"""Finding the table of numbers in a file's first rows: its start, header and decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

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
    titles: list[int]  # the rows above the table that hold something, from 0
    header: Row | None
    start: int  # the first row of data
    width: int  # up to the last column in use
    decimal: str


def tidy(text: str) -> str:
    """Without what the eye cannot see: outer spaces, NULs, and two ways to store an accent."""
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def folded(name: str) -> str:
    return tidy(name).casefold()


def find_layout(rows: Sequence[Row], sep: str, given: Format, known: Collection[str]) -> Layout:
    """`known` holds names that the header is expected to have."""
    rows = [[tidy(cell) for cell in row] for row in rows]
    filled = [i for i in range(given.skip or 0, len(rows)) if any(rows[i])]
    if not filled:
        raise ValueError("the file holds no table.")
    body = [rows[i] for i in filled if any(map(NUMBER.fullmatch, rows[i]))]
    body = body[len(body) // 2 :] or [rows[filled[-1]]]
    numeric = _numeric_columns(body)
    top = filled[0] if given.skip is not None else _top(rows, filled, body, numeric)
    below = [rows[i] for i in filled if i > top]
    has_header = given.header
    if has_header is None:
        has_header = _is_header(rows[top], top, below, numeric, known)

    titles = [i for i in filled if i < top]
    if titles and not has_header and given.header is None:
        raise ValueError(
            f"row {titles[-1] + 1} ({sep.join(rows[titles[-1]])!r:.60}) is either a title or a "
            f"header that lacks names. Give --skip {top} if it is a title. Or check --sep: a "
            f"single column with decimal commas needs --sep ';'."
        )
    data = below if has_header else [rows[top], *below]
    width = _extent(rows[top]) if has_header else 0
    width = max([width, *(j + 1 for j in used_columns(data))])
    if has_header and len(rows[top]) < width:
        raise ValueError(
            f"the header in row {top + 1} has {len(rows[top])} cells, but the rows have {width}. "
            f"Add the missing name (row names need one too), or check --sep."
        )
    decimal = given.decimal or {".": ",", ",": "."}.get(given.thousands or "")
    decimal = decimal or _decimal_mark([cell for row in data for cell in row], sep)
    return Layout(
        titles, rows[top][:width] if has_header else None, top + has_header, width, decimal
    )


def _extent(row: Row) -> int:
    return max((j + 1 for j, cell in enumerate(row) if cell), default=0)


def used_columns(rows: Sequence[Row]) -> set[int]:
    """Those with a value in some row of the usual length."""
    lengths = Counter(len(row) for row in rows if row)
    usual = max(lengths, key=lengths.__getitem__, default=0)
    return {j for row in rows if len(row) == usual for j, cell in enumerate(row) if cell}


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


def _top(rows: Sequence[Row], filled: list[int], body: Sequence[Row], numeric: set[int]) -> int:
    """The table's first row. Above it is only what is too narrow, or set off by a blank row."""
    used = used_columns(body)
    enough = min(len(used), max(2, 3 * len(used) // 4, len(used) - 3))  # an index may lack a name
    wide: list[int] = []  # the last run of wide rows that are not data
    sparse: list[int] = []  # data with many gaps, or else details such as "Rows,150,,,"
    for i in filled:
        n_numbers, n_words = _count(rows[i], numeric)
        is_wide = sum(bool(cell) for j, cell in enumerate(rows[i]) if j in used) >= enough
        if n_numbers > n_words:
            if is_wide or wide:
                all_words = [k for k in wide if not _count(rows[k], numeric)[0]]
                return (all_words or wide or sparse or [i])[0]
            sparse += [i] * (len(rows[i]) > max(used, default=0))
        elif is_wide:
            wide = [*wide, i] if wide and wide[-1] == i - 1 else [i]
    return (wide or sparse or filled)[0]


def _is_header(
    row: Row, index: int, below: Sequence[Row], numeric: set[int], known: Collection[str]
) -> bool:
    n_numbers, n_words = _count(row, numeric)
    names = set(map(folded, known)) & set(map(folded, row))
    is_named = not all(map(NUMBER.fullmatch, names)) or len(names) >= max(n_numbers, 3)
    if n_words > n_numbers or not numeric or is_named:
        return True
    if n_words or (below and _looks_like_names(row, below[0], numeric)):
        raise ValueError(
            f"row {index + 1} ({', '.join(row[:4])}{', ...' * (len(row) > 4)}) may be the "
            f"columns' names or their first values. Give --header or --no-header."
        )
    return False


def _looks_like_names(row: Row, next_row: Row, numeric: set[int]) -> bool:
    """Columns are often named 0, 1, 2, or by years or wavelengths."""

    def rises_evenly(cells: Row) -> bool:
        values = [int(cell) for cell in cells if cell.isdecimal()]
        steps = {b - a for a, b in pairwise(values)}
        enough = len(values) > 2 or values == [0, 1]
        return enough and len(values) == len(cells) and len(steps) == 1 and min(steps) > 0

    first, second = ([c for j, c in enumerate(r) if j in numeric and c] for r in (row, next_row))
    binary = {*first, *second} <= {"0", "1"}
    return rises_evenly(first) and not rises_evenly(second) and not binary


def _decimal_mark(cells: Sequence[str], sep: str) -> str:
    marked = [match for match in map(DECIMAL.fullmatch, cells) if match]
    sure = Counter(
        match[1]
        for match in marked
        if match[0].count(match[1]) == 1 and not MAYBE_THOUSANDS.fullmatch(match[0])
    )
    if sure:
        return sure.most_common(1)[0][0]
    usual = "," if sep == ";" else "."
    if doubtful := next(
        (m for m in marked if m[1] != usual and MAYBE_THOUSANDS.fullmatch(m[0])), None
    ):
        raise ValueError(
            f"the {doubtful[1]!r} in {doubtful[0]!r} may mark decimals or thousands. "
            f"Give --decimal {doubtful[1]} or --thousands {doubtful[1]}"
        )
    return usual if any(match[1] == usual for match in marked) else "."

"""CSV and TSV files, as chunks of cells."""

import codecs
import csv
import gzip
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any

import pandas as pd
from charset_normalizer import from_bytes
from pandas.errors import ParserError, ParserWarning

from fastnn.tables.layout import MISSING, Format, find_layout

SEPARATORS = "\t;|,"  # a comma comes last, because it may be the decimal mark
# Among more candidates, the few letters in a table of numbers are often misread.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
HEAD_CHARACTERS = 2**16


class TextSource:
    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands, skip = path, given.thousands, given.skip or 0
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rb") as file:
            encoding = codecs.lookup(given.encoding or _encoding(file)).name
        if encoding == "cp1252" and not given.encoding:
            note(path, "read as Windows-1252; give --encoding if that is wrong")
        encoding = "utf-8-sig" if encoding == "utf-8" else encoding
        self._open = partial(opener, path, "rt", encoding=encoding)
        with self._open() as text:
            lines = [*islice(text, skip + 12), *text.readlines(HEAD_CHARACTERS)]
        self.sep = given.sep or _separator(lines[skip:])
        rows = list(self._rows(lines))
        self.columns = range(max(map(len, rows), default=0) + 1)  # a spare catches a cell too many
        layout = find_layout(rows, self.sep, given, known)
        title, self.header, self.start, self.width, self.vacant, self.decimal = layout
        if title:
            note(path, f"the table starts in row {self.start + (not self.header)}, below {title!r}")

    def chunks(self, size: int, text_columns: Collection[int]) -> Iterator[pd.DataFrame]:
        """Columns are numbered from 0, and rows from 1 as in a spreadsheet."""
        last, end, all_whole = self.width - 1, 0, False
        blank_rows: list[int] = []
        for chunk in self._parsed(size, text_columns):
            chunk.index += self.start + 1
            if chunk[last].hasnans:
                empty = chunk[0][chunk.iloc[:, 1:].isna().to_numpy().all(axis=1)]
                blank = [row for row, cell in empty.items() if pd.isna(cell) or str(cell).isspace()]
                chunk = chunk.drop(blank)
                blank_rows += blank
            # pandas fills up a short row without a word.
            beyond = any(chunk[j].count() for j in self.columns[self.width :])
            if not all_whole and (beyond or chunk[last].hasnans):
                self._check_lengths()
                all_whole = True
            for j in self.vacant:
                if row := chunk[j].first_valid_index():
                    raise ValueError(f"row {row} fills column {j + 1}, which needs a name.")
            # A stray quotation mark swallows the rows up to the next one.
            for _, cells in chunk.select_dtypes(exclude=["number", "bool"]).items():
                if (broken := cells.astype(str).str.contains("\n", regex=False)).any():
                    note(self.path, f"a cell in row {broken.idxmax()} runs over several lines")
            if len(chunk):
                end = chunk.index[-1]
                yield chunk
        if inner := [row for row in blank_rows if row < end]:
            more = f" and {len(inner) - 1} more" * (len(inner) > 1)
            note(self.path, f"skipped blank row {inner[0]}{more}")

    def _parsed(self, size: int, text_columns: Collection[int]) -> Iterator[pd.DataFrame]:
        # The first column keeps its "NA", which tells a row of missing values from a blank one.
        numeric = set(range(1, self.width)) - set(text_columns)
        with self._open() as text:
            list(islice(self._rows(text), self.start))
            try:
                reader = pd.read_csv(
                    text,
                    sep=self.sep,
                    decimal=self.decimal,
                    thousands=self.thousands,
                    header=None,
                    names=self.columns,
                    index_col=False,
                    dtype=dict.fromkeys(text_columns, object) or None,  # a dict slows wide tables
                    na_values={j: list(MISSING) if j in numeric else [""] for j in self.columns},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=size,
                )
                while True:
                    with warnings.catch_warnings(action="error", category=ParserWarning):
                        chunk = next(reader, None)
                    if chunk is None:
                        return
                    yield chunk
            except (ParserError, ParserWarning) as error:
                self._check_lengths()
                raise ValueError(f"the rows cannot be parsed: {error}") from error

    def _check_lengths(self) -> None:
        with self._open() as text:
            for number, row in islice(enumerate(self._rows(text), 1), self.start, None):
                wrong = len(row) < self.width or any(map(str.strip, row[self.width :]))
                if wrong and any(map(str.strip, row)):
                    raise ValueError(
                        f"row {number} ({self.sep.join(row)[:40]!r}) has {len(row)} cell"
                        f"{'s' * (len(row) > 1)}, but the table has {self.width} columns. "
                        f"Mend or delete that row, or check --sep."
                    )

    def _rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.sep, skipinitialspace=True)


def note(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}.", stacklevel=1)


def _encoding(file: IO[bytes]) -> str:
    blocks = iter(lambda: file.read(2**20) + file.readline().removesuffix(b"\n"), b"")
    sample = next(filterfalse(bytes.isascii, blocks), b"")
    if match := from_bytes(sample, cp_isolation=ENCODINGS, threshold=1).best():
        return match.encoding
    raise UnicodeError("this is not text in UTF-8, UTF-16 or Windows-1252")


def _separator(lines: list[str]) -> str:
    body = [line for line in lines if any(map(str.isdigit, line))] or lines
    middle = body[len(body) // 2 : -1] or body[-1:]  # clear of titles and footnotes
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff("".join(middle[:10]), SEPARATORS).delimiter
    except csv.Error:  # a single column
        return ","

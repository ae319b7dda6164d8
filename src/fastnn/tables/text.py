"""CSV and TSV files, as chunks of cells."""

import csv
import gzip
import io
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pandas as pd
from charset_normalizer import from_bytes
from pandas.errors import ParserError, ParserWarning
from tqdm import tqdm

from fastnn.tables.layout import MISSING, Format, find_layout, used_columns

SEPARATORS = "\t;|,"  # a comma comes last, because it may be the decimal mark
# Among more candidates, the few letters in a table of numbers are often misread.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
HEAD_CHARACTERS = 2**17
CHUNK_CELLS = 2**20


class TextSource:
    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands = path, given.thousands
        self.encoding = given.encoding or self._find_encoding()
        with self._text() as text:
            lines = [*islice(text, (given.skip or 0) + 12), *text.readlines(HEAD_CHARACTERS)]
        self.sep = given.sep or _find_separator(lines[given.skip or 0 :])
        rows = list(self._rows(lines))
        layout = find_layout(rows, self.sep, given, known)
        titles, self.header, self.start, self.width, self.decimal = layout
        unnamed = (j for j, name in enumerate(self.header or ()) if not name)
        used = used_columns(rows[self.start :])
        self.vacant = [j for j in unnamed if j not in used]
        self.columns = range(max(map(len, rows)) + 1)  # a spare one catches a cell too many
        if titles:
            shown = repr(lines[titles[0]].strip().strip(self.sep)[:60])
            first_row = self.start + (self.header is None)
            warnings.warn(
                f"{path}: the table starts in row {first_row}, below {shown}.", stacklevel=1
            )

    def chunks(self, text_columns: Collection[int], progress: bool) -> Iterator[pd.DataFrame]:
        """Columns are numbered from 0, and rows from 1 as in a spreadsheet."""
        last, blank_rows, all_whole = self.width - 1, [], False
        for chunk in self._parsed(text_columns, progress):
            chunk.index += self.start + 1
            if len(unsure := chunk[chunk[last].isna() | _is_blank(chunk[0])]):
                blank = unsure.index[unsure.apply(_is_blank).all(axis=1)]
                chunk = chunk.drop(blank)
                blank_rows += blank.tolist()
            # pandas fills up a short row without a word.
            beyond = chunk.iloc[:, self.width :].notna().to_numpy()
            if not all_whole and (chunk[last].isna().any() or beyond.any()):
                self._check_lengths()
                all_whole = True
            for j in self.vacant:
                if len(rows := chunk.index[~_is_blank(chunk[j])]):
                    raise ValueError(f"row {rows[0]} fills column {j + 1}, which needs a name.")
            self._note_line_breaks(chunk)
            if len(chunk):
                if inner := [row for row in blank_rows if row < chunk.index[-1]]:
                    blank_rows = blank_rows[len(inner) :]
                    more = f" and {len(inner) - 1} more" * (len(inner) > 1)
                    warnings.warn(f"{self.path}: skipped blank row {inner[0]}{more}.", stacklevel=1)
                yield chunk

    def _parsed(self, text_columns: Collection[int], progress: bool) -> Iterator[pd.DataFrame]:
        # The first column keeps its "NA", which tells a row of missing values from a blank one.
        missing = {j: list(MISSING) for j in range(1, self.width) if j not in text_columns}
        with (
            self._text() as text,
            tqdm(desc="Reading", unit=" rows", disable=not progress, leave=False, delay=1) as bar,
        ):
            for _ in islice(self._rows(text), self.start):
                pass
            try:
                reader = pd.read_csv(
                    text,
                    sep=self.sep,
                    decimal=self.decimal,
                    thousands=self.thousands,
                    header=None,
                    names=self.columns,
                    index_col=False,
                    dtype=dict.fromkeys(text_columns, object),
                    na_values={j: missing.get(j, [""]) for j in self.columns},
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=max(CHUNK_CELLS // self.width, 1000),
                )
                while (chunk := _strictly_next(reader)) is not None:
                    bar.update(len(chunk))
                    yield chunk
            except (ParserError, ParserWarning) as error:
                self._check_lengths()
                raise ValueError(f"the rows cannot be parsed: {error}") from error

    def _note_line_breaks(self, chunk: pd.DataFrame) -> None:
        """A stray quotation mark swallows the rows up to the next one."""
        for _, cells in chunk.select_dtypes(exclude=["number", "bool"]).items():
            if (broken := cells.astype(str).str.contains("\n", regex=False)).any():
                warnings.warn(
                    f"{self.path}: a quoted cell in row {broken.idxmax()} runs over several "
                    f"lines, which count as one row.",
                    stacklevel=1,
                )

    def _check_lengths(self) -> None:
        with self._text() as text:
            for number, row in islice(enumerate(self._rows(text), 1), self.start, None):
                wrong = len(row) < self.width or any(map(str.strip, row[self.width :]))
                if wrong and any(map(str.strip, row)):
                    raise ValueError(
                        f"row {number} ({self.sep.join(row)[:40]!r}) has {len(row)} cell"
                        f"{'s' * (len(row) > 1)}, but the table has {self.width} columns. "
                        f"Mend or delete that row, or check --sep."
                    )

    def _rows(self, lines: Any) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.sep, skipinitialspace=True)

    def _bytes(self) -> Any:
        return (gzip.open if self.path.suffix.lower() == ".gz" else open)(self.path, "rb")

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        with self._bytes() as file:
            yield io.TextIOWrapper(file, self.encoding)

    def _find_encoding(self) -> str:
        with self._bytes() as file:
            blocks = iter(lambda: file.read(2**20) + file.readline().removesuffix(b"\n"), b"")
            sample = next((block for block in blocks if not block.isascii()), b"")
        match = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1).best()
        if match is None:
            raise ValueError(
                "this is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8, "
                "or give --encoding."
            )
        if match.encoding == "cp1252":
            advice = "give --encoding if that is wrong"
            warnings.warn(f"{self.path}: read as Windows-1252; {advice}.", stacklevel=1)
        return match.encoding.replace("utf_8", "utf_8_sig")


def _find_separator(lines: list[str]) -> str:
    body = [line for line in lines if any(map(str.isdigit, line))] or lines
    middle = body[len(body) // 2 : -1] or body[-1:]  # clear of titles and footnotes
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    with suppress(csv.Error):
        return sniffer.sniff("".join(middle[:10]), SEPARATORS).delimiter
    return ","


def _strictly_next(reader: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
    with warnings.catch_warnings(action="error", category=ParserWarning):
        return next(reader, None)


def _is_blank(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna()
    return cells.isna() | (cells.astype(str).str.strip() == "")

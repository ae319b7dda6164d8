"""CSV and TSV files, as chunks of numbers."""

import csv
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fastnn._core.threads import threaded_map
from fastnn._core.types import Array
from fastnn.tables.cells import MISSING, NUMBER, Chunk, Request, note, to_chunk
from fastnn.tables.layout import Format, find_layout

HEAD_CHARACTERS, BLOCK_BYTES, MOST_LINES_IN_A_CELL = 2**14, 2**20, 1000
ENCODING_BYTES = 2**24  # to look through all of a gzip file would unpack it twice
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # a table has too few letters to choose among more
SEPARATORS = "\t;|,"  # a comma comes last, because it may be the decimal mark
QUOTED = re.compile(r'"(?<![^\s;|,]")[^"]*(""[^"]*)*"')
NOISE = dict.fromkeys(b"123456789.-'\"")


class TextSource:
    """Arrow parses blocks of lines. One that is not a clean table goes through the csv module."""

    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands, skip = path, given.thousands, given.skip or 0
        encoding = given.encoding or _encoding(path)
        if encoding == "cp1252" and not given.encoding:
            note(path, "read as Windows-1252; give --encoding if that is wrong")
        with TextIOWrapper(_as_utf8(path, encoding), "utf-8", "surrogateescape", "") as file:
            head = [*islice(file, skip + 12), *file.readlines(HEAD_CHARACTERS)]
        lines = [line.removeprefix("\ufeff") for line in head[:1]] + head[1:]
        self.sep = given.sep or _separator(_checked("".join(lines), 1), given)
        self._dialect: dict[str, Any] = {"delimiter": self.sep, "skipinitialspace": True}
        layout = find_layout(self._rows(lines, 1), self.sep, given, known)
        title, self.header, self.start, self.width, self.vacant, self.decimal = layout
        list(islice(above := csv.reader(lines, **self._dialect), self.start))
        self.offset = len("".join(head).encode()) - len("".join(lines[above.line_num :]).encode())
        cr_only = lines[0].endswith("\r") and "\r\n" not in lines
        self._open = partial(_as_utf8, path, encoding, cr_only)
        self.n_rows = path.stat().st_size * len(head) // sum(map(len, head))  # roughly
        if title:
            note(path, f"the table starts in row {self.start + (not self.header)}, below {title!r}")

    def chunks(self, request: Request) -> Iterator[Chunk]:
        first, blank, tall = self.start + 1, [], []
        for found in threaded_map(partial(self._parse_if_clean, request), self._blocks()):
            if isinstance(found, Chunk):
                yield found._replace(rows=range(first, first + len(found.X)))
                first += len(found.X)
                continue
            text = _checked(found.decode(errors="surrogateescape"), first)
            kept, (*rows, end) = {}, self._rows([*StringIO(text, None), "\n"], first)
            if end:
                raise ValueError(f"a quotation mark in row {first + len(rows)} is never closed.")
            for number, row in enumerate(rows, first):
                if (joined := "".join(row)).strip():
                    kept[number] = self._fitted(number, row)
                    tall += [number] * ("\n" in joined)
                else:
                    blank.append((number, row))
            first += len(rows)
            if kept:
                csv.writer(plain := StringIO()).writerows(kept.values())
                yield self._parse(request, plain.getvalue().encode(), ",", list(kept))
        while blank and blank[-1] == (first - 1, []):  # empty lines at the end are no rows
            first, _ = blank.pop()
        self._note_rows("skipped blank row", [number for number, _ in blank])
        self._note_rows("a cell runs over several lines in row", tall)

    def _note_rows(self, message: str, rows: list[int]) -> None:
        if rows:
            note(self.path, f"{message} {rows[0]}" + f" and {len(rows) - 1} more" * (len(rows) > 1))

    def _blocks(self) -> Iterator[bytes]:
        size = BLOCK_BYTES * max(self.width // 250, 1)  # each column of each block has a cost
        with self._open() as file:
            file.read(self.offset)
            while block := file.read(size) + file.readline():
                is_in_a_cell = b'"' in block and len(_places(block, '"')) % 2
                for line in islice(file, MOST_LINES_IN_A_CELL * is_in_a_cell):
                    block += line
                    if line.count(b'"') % 2:
                        break
                yield block

    def _parse_if_clean(self, request: Request, block: bytes) -> Chunk | bytes:
        with suppress(ValueError):  # the fault is met again in order, where its row is known
            if _is_clean(block, (chunk := self._parse(request, block, self.sep)).X):
                return chunk
        return block

    def _parse(self, request: Request, block: bytes, sep: str, rows: Sequence[int] = ()) -> Chunk:
        names = list(map(str, range(self.width)))
        wanted = [names[j] for j in (*request.features, *request.targets, *self.vacant)]
        fixed = {names[j]: pa.null() for j in self.vacant}
        fixed |= {names[j]: pa.string() for j in request.targets if request.labels}
        reading = ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names)
        parsing = ParseOptions(delimiter=sep, newlines_in_values=True, ignore_empty_lines=False)
        options = ConvertOptions(null_values=MISSING, decimal_point=self.decimal)
        options.include_columns = wanted
        try:
            options.column_types = dict.fromkeys(wanted, pa.float64()) | fixed
            cells = read_csv(pa.py_buffer(block), reading, parsing, options)
        except pa.ArrowInvalid:  # some column has truth values, thousands, or a fault
            options.column_types = fixed
            cells = read_csv(pa.py_buffer(block), reading, parsing, options)
        return to_chunk(cells, rows or range(len(cells)), request, self.decimal, self.thousands)

    def _rows(self, lines: list[str], first: int) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(csv.reader(lines, **self._dialect))
        except csv.Error:
            raise ValueError(
                f"a quotation mark in row {first + len(rows)} is never closed, or a cell there "
                f"has over {csv.field_size_limit():,} characters."
            ) from None
        return rows

    def _fitted(self, number: int, row: list[str]) -> list[str]:
        """The row at the table's width, if no value is lost or made up by that."""
        text, absent = self.sep.join(row), range(len(row), self.width)
        full = (line for line in text.split("\n") if line.count(self.sep) >= self.width - 1)
        if "\n" in text and sum(_has_number(line, self.sep) for line in full) > 1:
            fault = "makes one cell of the rows below. Close or delete it."
            raise ValueError(f"a quotation mark in row {number} {fault}")
        if "".join(row[self.width :]).strip() or not set(absent) <= set(self.vacant):
            raise ValueError(
                f"row {number} ({text[:40]!r}) has {len(row)} cell{'s' * (len(row) > 1)}, but the "
                f"table has {self.width} columns. Mend or delete that row, or check --sep."
            )
        row = row[: self.width] + [""] * len(absent)
        for j in self.vacant:
            if row[j].strip():
                raise ValueError(f"row {number} fills column {j + 1}, which needs a name.")
            row[j] = ""
        return row


def _as_utf8(path: Path, encoding: str = "utf-8", cr_to_lf: bool = False) -> BufferedReader:
    packing = "gzip" if path.suffix.lower() == ".gz" else None
    file = pa.input_stream(pa.OSFile(os.fsencode(path)), packing)
    file = pa.transcoding_input_stream(file, encoding, "utf-8")
    if cr_to_lf:
        file = pa.TransformInputStream(file, lambda data: bytes(data).replace(b"\r", b"\n"))
    return BufferedReader(file)


def _encoding(path: Path) -> str:
    """The sample is the first stretch that is not ASCII, up to the end of a character."""
    with _as_utf8(path) as file:
        stretches = islice(iter(partial(file.read, 2**16), b""), ENCODING_BYTES // 2**16)
        sample = next(filterfalse(bytes.isascii, stretches), b"")
        while not sample[-2:].isascii() and (more := file.read(2)):
            sample += more
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    possible = {name for match in matches for name in match.could_be_from_charset}
    return min(possible, key=ENCODINGS.index, default="utf_8")


def _checked(text: str, first: int) -> str:
    if text.count("\0") > len(text) // 4:
        raise UnicodeError("this is not text, or is utf-16-le or -be without a byte-order mark")
    if wrong := not text.isascii() and re.search("[\udc80-\udcff]", text):
        row = first + text.count("\n", 0, wrong.start())
        raise UnicodeError(f"row {row} is not in UTF-8, or the encoding that was given")
    return text


def _separator(head: str, given: Format) -> str:
    """The sample is from the middle, clear of titles and footnotes."""
    lines = QUOTED.sub("0", head).splitlines()[given.skip :]
    lines = list(filter(re.compile(r"\d").search, lines)) or lines
    sample = lines[len(lines) // 2 : -1][:3] or lines[-1:]
    in_numbers = "," in (given.decimal, given.thousands) and '"' not in head
    sniffer, candidates = csv.Sniffer(), SEPARATORS[:-1] if in_numbers else SEPARATORS
    # A bar or a semicolon inside labels sets off no number.
    sniffer.preferred = [s for s in candidates if any(_has_number(x, s) for x in sample if s in x)]
    try:
        bare = "\n".join(sample).translate(NOISE)
        return sniffer.sniff(bare, "".join(sniffer.preferred) or candidates).delimiter
    except csv.Error:  # a single column
        return candidates[-1]


def _has_number(line: str, sep: str) -> bool:
    return any(NUMBER.fullmatch(cell.strip()) for cell in line.split(sep))


def _is_clean(block: bytes, X: Array) -> bool:
    """No row may be blank, no cell span lines, and no space hide a quotation mark from Arrow."""
    if np.isnan(X[np.isnan(X[:, 0])]).all(axis=1).any():
        return False
    if b'"' not in block:
        return True
    quotes, n_lines = _places(block, '"'), len(_places(block, "\n")) + (block[-1:] != b"\n")
    before = np.frombuffer(block, np.uint8)[quotes[::2] - 1]
    return n_lines == len(X) and not len(quotes) % 2 and ord(" ") not in before


def _places(block: bytes, character: str) -> Array:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == ord(character))

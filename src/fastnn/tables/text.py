"""CSV and TSV files, as chunks of numbers."""

import csv
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fastnn._core.threads import available_cores
from fastnn.tables.cells import MISSING, Chunk, Request, to_chunk
from fastnn.tables.dialect import find_encoding, find_separator, open_as_utf8
from fastnn.tables.layout import Format, find_layout
from fastnn.tables.parallel import threaded_map

HEAD_CHARACTERS, BLOCK_BYTES = 2**16, 2**20
MOST_LINES_IN_A_CELL = 1000


class TextSource:
    """Arrow parses blocks of lines. One that is not a clean table of numbers is tidied first."""

    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands, skip = path, given.thousands, given.skip or 0
        n_bytes, encoding = path.stat().st_size, given.encoding or find_encoding(path)
        if encoding == "cp1252" and not given.encoding:
            note(path, "read as Windows-1252; give --encoding if that is wrong")
        self._open = partial(open_as_utf8, path, encoding)
        with TextIOWrapper(self._open(), "utf-8", newline="") as text:
            head = [*islice(text, skip + 12), *text.readlines(HEAD_CHARACTERS)]
        lines = [line.removeprefix("\ufeff") for line in head[:1]] + head[1:]
        self.sep = given.sep or find_separator("".join(lines[skip:]), given)
        layout = find_layout(list(self._rows(lines)), self.sep, given, known)
        title, self.header, self.start, self.width, self.length, self.vacant, self.decimal = layout
        self.margins = [*self.vacant, *range(self.width, self.length)]
        list(islice(above := self._rows(lines), self.start))
        self.offset = len("".join(head[: above.line_num]).encode())
        self.n_rows = n_bytes * len(head) // sum(map(len, head))  # roughly
        # Each column of each block has a cost. Arrow shares out the columns of a lone block.
        longest = BLOCK_BYTES * max(self.width // 250, 1)
        self.block_bytes = min(longest, n_bytes // 2) if n_bytes > longest else longest
        self.by_columns = n_bytes <= longest and available_cores() > 1
        if title:
            note(path, f"the table starts in row {self.start + (not self.header)}, below {title!r}")

    def chunks(self, request: Request) -> Iterator[Chunk]:
        def parse_if_clean(block: bytes) -> Chunk | bytes:
            with suppress(ValueError):  # the fault is met again in order, where its row is known
                if _is_clean(block, chunk := self._parse(block, self.sep, request)):
                    return chunk
            return block

        first, last_filled = self.start + 1, 0
        blank: list[int] = []
        for found in threaded_map(parse_if_clean, self._blocks()):
            if isinstance(found, Chunk):
                yield found._replace(rows=range(first, first + len(found.X)))
                first += len(found.X)
                last_filled = first - 1
                continue
            block, rows, empty = self._tidy(found, first)
            first, last_filled = first + len(rows) + len(empty), max([last_filled, *rows])
            blank += empty
            if rows:
                yield self._parse(block, ",", request, rows)
        if inner := [row for row in blank if row < last_filled]:
            more = f" and {len(inner) - 1} more" * (len(inner) > 1)
            note(self.path, f"skipped blank row {inner[0]}{more}")

    def _blocks(self) -> Iterator[bytes]:
        with self._open() as file:
            file.read(self.offset)
            while block := file.read(self.block_bytes) + file.readline():
                parts, is_in_a_cell = [block], b'"' in block and _count(block, b'"') % 2
                for line in islice(file, MOST_LINES_IN_A_CELL * is_in_a_cell):
                    parts.append(line)
                    if line.count(b'"') % 2:
                        break
                yield b"".join(parts)

    def _parse(self, block: bytes, sep: str, request: Request, rows: Sequence[int] = ()) -> Chunk:
        names = list(map(str, range(self.length)))
        wanted = [names[j] for j in (*request.features, *request.targets)]
        fixed = {names[j]: pa.null() for j in self.margins}
        fixed |= {names[j]: pa.string() for j in request.targets if request.labels}
        parse = partial(
            read_csv,
            pa.py_buffer(block),
            ReadOptions(use_threads=self.by_columns, block_size=len(block) + 1, column_names=names),
            ParseOptions(delimiter=sep, newlines_in_values=True, ignore_empty_lines=False),
        )
        options = ConvertOptions(
            include_columns=wanted + [names[j] for j in self.margins],
            column_types=dict.fromkeys(wanted, pa.float64()) | fixed,
            null_values=MISSING,
            decimal_point=self.decimal,
        )
        try:
            cells = parse(options)
        except pa.ArrowInvalid:  # some column has truth values, thousands, or a fault
            options.column_types = fixed
            cells = parse(options)
        return to_chunk(cells, rows or range(len(cells)), request, self.decimal, self.thousands)

    def _tidy(self, block: bytes, first: int) -> tuple[bytes, list[int], list[int]]:
        """The block as plain CSV, the numbers of its rows, and those of the blank ones left out."""
        kept, blank = {}, []
        *rows, end = self._rows([*StringIO(block.decode(), None), "\n"])
        if end:
            raise ValueError(f"a quotation mark in row {first + len(rows)} is never closed.")
        for number, row in enumerate(rows, first):
            if not (joined := "".join(row)).strip():
                blank.append(number)
                continue
            if len(row) < self.width or "".join(row[self.width :]).strip():
                raise ValueError(
                    f"row {number} ({self.sep.join(row)[:40]!r}) has {len(row)} cell"
                    f"{'s' * (len(row) > 1)}, but the table has {self.width} columns. "
                    f"Mend or delete that row, or check --sep."
                )
            for j in self.vacant:
                if row[j].strip():
                    raise ValueError(f"row {number} fills column {j + 1}, which needs a name.")
                row[j] = ""
            if "\n" in joined:  # a stray quotation mark swallows the rows up to the next one
                note(self.path, f"a cell in row {number} runs over several lines")
            kept[number] = row[: self.width] + [""] * (self.length - self.width)
        csv.writer(plain := StringIO()).writerows(kept.values())
        return plain.getvalue().encode(), list(kept), blank

    def _rows(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self.sep, skipinitialspace=True)


def note(path: Path, message: str) -> None:
    warnings.warn(f"{path}: {message}.", stacklevel=1)


def _is_clean(block: bytes, chunk: Chunk) -> bool:
    """No row may be blank, no cell span lines, and no space hide a quotation mark from Arrow."""
    numbers = chunk.X
    if np.isnan(numbers[np.isnan(numbers[:, 0])]).all(axis=1).any():
        return False
    if b'"' not in block:
        return True
    text = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    n_lines = _count(block, b"\n") + (not block.endswith(b"\n"))
    return n_lines == len(numbers) and not len(quotes) % 2 and ord(" ") not in text[quotes[::2] - 1]


def _count(block: bytes, character: bytes) -> int:
    """Ten times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))

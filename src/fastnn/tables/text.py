"""CSV and TSV files, as chunks of numbers."""

import csv
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fastnn._core.threads import available_cores
from fastnn.tables.cells import MISSING, NUMBER, Chunk, Request, to_chunk
from fastnn.tables.dialect import find_encoding, find_separator, open_as_utf8
from fastnn.tables.layout import Format, decimal_mark, find_layout
from fastnn.tables.parallel import threaded_map

HEAD_CHARACTERS, BLOCK_BYTES = 2**16, 2**20
MOST_LINES_IN_A_CELL = 1000
NO_MARK = "\x7f"  # while the decimal mark is unknown, a block with fractions must fail to parse


class TextSource:
    """Arrow parses blocks of lines. One that is not a clean table of numbers is tidied first."""

    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands, skip = path, given.thousands, given.skip or 0
        n_bytes, encoding = path.stat().st_size, given.encoding or find_encoding(path)
        if encoding == "cp1252" and not given.encoding:
            note(path, "read as Windows-1252; give --encoding if that is wrong")
        with TextIOWrapper(open_as_utf8(path, encoding), "utf-8", newline="") as text:
            head = [*islice(text, skip + 12), *text.readlines(HEAD_CHARACTERS)]
        lines = [line.removeprefix("\ufeff") for line in head[:1]] + head[1:]
        self.sep = given.sep or find_separator("".join(lines[skip:]), given)
        self._reader = partial(csv.reader, delimiter=self.sep, skipinitialspace=True)
        layout = find_layout(self._rows(lines), self.sep, given, known)
        title, self.header, self.start, self.width, self.length, self.vacant, self.decimal = layout
        self.margins = [*self.vacant, *range(self.width, self.length)]
        list(islice(above := self._reader(lines), self.start))
        self.offset = len("".join(head).encode()) - len("".join(lines[above.line_num :]).encode())
        cr_only = lines[0].endswith("\r") and "\r\n" not in lines
        self._open = partial(open_as_utf8, path, encoding, cr_only)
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
                chunk = self._parse(block, self.sep, self.decimal or NO_MARK, request)
                if _is_clean(block, chunk):
                    return chunk
            return block

        first, last_written = self.start + 1, 0
        blank: list[int] = []
        tall: list[int] = []
        for found in threaded_map(parse_if_clean, self._blocks()):
            if isinstance(found, Chunk):
                yield found._replace(rows=range(first, first + len(found.X)))
                first += len(found.X)
                last_written = first - 1
                continue
            kept, rows = {}, self._whole_rows(found, first)
            for number, row in enumerate(rows, first):
                last_written = number if row else last_written
                if not (joined := "".join(row)).strip():
                    blank.append(number)
                    continue
                if "\n" in joined:
                    self._refuse_swallowed_rows(number, row)
                    tall.append(number)
                kept[number] = self._fitted(number, row)
            first += len(rows)
            if not self.decimal:  # there were only whole numbers so far
                cells = [row[j].strip() for row in kept.values() for j in request.numbers]
                self.decimal = decimal_mark([cells], self.sep)
            if kept:
                csv.writer(plain := StringIO()).writerows(kept.values())
                block = plain.getvalue().encode()
                yield self._parse(block, ",", self.decimal or ".", request, list(kept))
        self._note_rows("skipped blank row", [row for row in blank if row <= last_written])
        self._note_rows("a cell runs over several lines in row", tall)

    def _note_rows(self, message: str, rows: list[int]) -> None:
        if rows:
            note(self.path, f"{message} {rows[0]}" + f" and {len(rows) - 1} more" * (len(rows) > 1))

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

    def _parse(
        self, block: bytes, sep: str, decimal: str, request: Request, rows: Sequence[int] = ()
    ) -> Chunk:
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
            decimal_point=decimal,
        )
        try:
            cells = parse(options)
        except pa.ArrowInvalid:  # some column has truth values, thousands, or a fault
            options.column_types = fixed
            cells = parse(options)
        return to_chunk(cells, rows or range(len(cells)), request, decimal, self.thousands)

    def _rows(self, lines: Iterable[str], first: int = 1) -> list[list[str]]:
        rows: list[list[str]] = []
        try:
            rows.extend(self._reader(lines))
        except csv.Error:
            raise ValueError(
                f"a quotation mark in row {first + len(rows)} is never closed, or a cell there "
                f"has over {csv.field_size_limit():,} characters."
            ) from None
        return rows

    def _whole_rows(self, block: bytes, first: int) -> list[list[str]]:
        try:
            *rows, end = self._rows([*StringIO(block.decode(), None), "\n"], first)
        except UnicodeDecodeError as error:
            row = first + block.count(b"\n", 0, error.start)
            raise UnicodeError(f"row {row} is not in UTF-8") from None
        if end:
            raise ValueError(f"a quotation mark in row {first + len(rows)} is never closed.")
        return rows

    def _refuse_swallowed_rows(self, number: int, row: list[str]) -> None:
        """A stray quotation mark makes one cell of all the rows up to the next one."""
        lines = (line.split(self.sep) for line in self.sep.join(row).split("\n"))
        full = (map(str.strip, cells) for cells in lines if len(cells) >= self.width)
        if sum(any(map(NUMBER.fullmatch, cells)) for cells in full) > 1:
            raise ValueError(
                f"a quotation mark in row {number} makes one cell of the rows below. "
                f"Close or delete it."
            )

    def _fitted(self, number: int, row: list[str]) -> list[str]:
        """The row at the table's length, if no value is lost by that."""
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
        return row[: self.width] + [""] * (self.length - self.width)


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

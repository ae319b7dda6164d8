"""CSV and TSV files, as chunks of numbers."""

import codecs
import csv
import gzip
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BufferedReader, StringIO, TextIOWrapper
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fastnn.tables.cells import MISSING, Chunk, Request, to_chunk
from fastnn.tables.layout import Format, find_layout
from fastnn.tables.parallel import threaded_map

SEPARATORS = "\t;|,"  # a comma comes last, because it may be the decimal mark
# In order of trust. The few letters in a table of numbers are too few to choose among more.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
HEAD_CHARACTERS, BLOCK_BYTES = 2**16, 2**20
MOST_LINES_IN_A_CELL = 1000
QUOTED = re.compile(r'"(?<![^\s;|,]")[^"]*(""[^"]*)*"')
NOISE = dict.fromkeys(b"123456789.-'\"")


class TextSource:
    """Arrow parses blocks of lines. One that is not a clean table of numbers is tidied first."""

    def __init__(self, path: Path, given: Format, known: Collection[str]) -> None:
        self.path, self.thousands, skip = path, given.thousands, given.skip or 0
        self._open_raw: Any = partial(
            gzip.open if path.suffix.lower() == ".gz" else open, path, "rb"
        )
        with self._open_raw() as file:
            self.encoding = codecs.lookup(given.encoding or _encoding(file)).name
        if self.encoding == "cp1252" and not given.encoding:
            note(path, "read as Windows-1252; give --encoding if that is wrong")
        with self._open() as file, TextIOWrapper(file, "utf-8", newline="") as text:
            head = [*islice(text, skip + 12), *text.readlines(HEAD_CHARACTERS)]
        lines = [line.removeprefix("\ufeff") for line in head[:1]] + head[1:]
        self.sep = given.sep or _separator("".join(lines[skip:]), given)
        layout = find_layout(list(self._rows(lines)), self.sep, given, known)
        title, self.header, self.start, self.width, self.length, self.vacant, self.decimal = layout
        self.margins = [*self.vacant, *range(self.width, self.length)]
        list(islice(above := self._rows(lines), self.start))
        self.offset = len("".join(head[: above.line_num]).encode())
        self.n_rows = path.stat().st_size * len(head) // sum(map(len, head))  # roughly
        if title:
            note(path, f"the table starts in row {self.start + (not self.header)}, below {title!r}")

    def chunks(self, request: Request) -> Iterator[Chunk]:
        def attempt(block: bytes) -> tuple[bytes, Chunk | None]:
            try:
                chunk = self._parse(block, self.sep, request)
            except ValueError:
                return block, None
            return block, chunk if _is_clean(block, chunk) else None

        first, last_filled = self.start + 1, 0
        blank: list[int] = []
        for block, chunk in threaded_map(attempt, self._blocks()):
            rows: Sequence[int] = range(first, first + (len(chunk.rows) if chunk else 0))
            if not chunk:
                block, rows, empty = self._tidy(block, first)
                chunk = self._parse(block, ",", request, rows) if rows else None
                first, blank = first + len(empty), blank + empty
            if chunk:
                first, last_filled = first + len(rows), rows[-1]
                yield chunk._replace(rows=rows)
        if inner := [row for row in blank if row < last_filled]:
            more = f" and {len(inner) - 1} more" * (len(inner) > 1)
            note(self.path, f"skipped blank row {inner[0]}{more}")

    @contextmanager
    def _open(self) -> Iterator[Any]:
        """The file's bytes, in UTF-8."""
        with self._open_raw() as file:
            if self.encoding == "utf-8":
                yield file
            else:
                stream = pa.PythonFile(file, "r")
                yield BufferedReader(pa.transcoding_input_stream(stream, self.encoding, "utf-8"))

    def _blocks(self) -> Iterator[bytes]:
        """Whole rows. Arrow's cost for each column calls for long blocks if the table is wide."""
        size = max(BLOCK_BYTES, BLOCK_BYTES * self.width // 500)
        size = min(size, max(self.path.stat().st_size // 2, size // 8))
        with self._open() as file:
            file.read(self.offset)
            while block := file.read(size) + file.readline():
                for _ in range(MOST_LINES_IN_A_CELL * (b'"' in block and _count(block, b'"') % 2)):
                    block += (line := file.readline())
                    if not line or line.count(b'"') % 2:
                        break
                yield block

    def _parse(self, block: bytes, sep: str, request: Request, rows: Sequence[int] = ()) -> Chunk:
        names = list(map(str, range(self.length)))
        wanted = [names[j] for j in (*request.features, *request.targets)]
        fixed = {names[j]: pa.null() for j in self.margins}
        fixed |= {names[j]: pa.string() for j in request.targets if request.labels}
        parse = partial(
            read_csv,
            pa.py_buffer(block),
            ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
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


def _encoding(file: IO[bytes]) -> str:
    sample = next(filterfalse(bytes.isascii, iter(partial(file.read, 2**16), b"")), b"")
    sample += file.readline().removesuffix(b"\n")  # so that it ends with a whole character
    possible = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    for encoding in ENCODINGS:
        if any(encoding in match.could_be_from_charset for match in possible):
            return encoding
    raise UnicodeError("this is not text in UTF-8, UTF-16 or Windows-1252")


def _separator(head: str, given: Format) -> str:
    """The sniffer is shown little but separators: quoted cells mislead it, and digits slow it."""
    lines = QUOTED.sub("0", head).splitlines()[-40:]
    body = [line for line in lines if any(map(str.isdigit, line))] or lines
    middle = body[len(body) // 2 : -1] or body[-1:]  # clear of titles and footnotes
    sample = "\n".join(middle[: 10 if len("".join(middle[:1])) < 2000 else 2]).translate(NOISE)
    has_commas = "," in (given.decimal, given.thousands) and '"' not in head
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS.rstrip("," * has_commas))
    try:
        return sniffer.sniff(sample, "".join(sniffer.preferred)).delimiter
    except csv.Error:  # a single column
        return sniffer.preferred[-1]

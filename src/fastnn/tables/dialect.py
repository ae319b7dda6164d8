"""A text file's encoding and separator, each found by a library from a sample."""

import csv
import os
import re
from functools import partial
from io import BufferedReader
from itertools import filterfalse
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes

from fastnn.tables.cells import NUMBER
from fastnn.tables.layout import Format

# In order of trust. A table of numbers has too few letters to choose among more.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SEPARATORS = "\t;|,"  # a comma comes last, because it may be the decimal mark
QUOTED = re.compile(r'"(?<![^\s;|,]")[^"]*(""[^"]*)*"')
NOISE = dict.fromkeys(b"123456789.-'\"")


def open_as_utf8(path: Path, encoding: str = "utf-8", cr_to_lf: bool = False) -> BufferedReader:
    packing = "gzip" if path.suffix.lower() == ".gz" else None
    file = pa.input_stream(pa.OSFile(os.fsencode(path)), packing)
    file = pa.transcoding_input_stream(file, encoding, "utf-8")
    if cr_to_lf:
        file = pa.TransformInputStream(file, lambda data: bytes(data).replace(b"\r", b"\n"))
    return BufferedReader(file)


def find_encoding(path: Path) -> str:
    """The sample is the first stretch that is not ASCII, up to the end of a character."""
    with open_as_utf8(path) as file:
        sample = next(filterfalse(bytes.isascii, iter(partial(file.read, 2**16), b"")), b"")
        while not sample[-2:].isascii() and (more := file.read(2)):
            sample += more
    possible = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    for encoding in ENCODINGS:
        if any(encoding in match.could_be_from_charset for match in possible):
            return encoding
    raise UnicodeError("this is not text in UTF-8, UTF-16 or Windows-1252")


def find_separator(head: str, given: Format) -> str:
    """The sample is little but separators: quoted cells mislead the sniffer, and digits slow it."""
    lines = QUOTED.sub("0", head).splitlines()[-40:]
    body = [line for line in lines if any(map(str.isdigit, line))] or lines
    middle = body[len(body) // 2 : -1] or body[-1:]  # clear of titles and footnotes
    sample = middle[: 10 if len("".join(middle[:1])) < 1000 else 2]
    numbers_have_commas = "," in (given.decimal, given.thousands) and '"' not in head
    candidates = SEPARATORS[:-1] if numbers_have_commas else SEPARATORS
    sniffer = csv.Sniffer()
    sniffer.preferred = [sep for sep in candidates if _sets_off_a_number(sep, sample)]
    try:
        bare = "\n".join(sample).translate(NOISE)
        return sniffer.sniff(bare, "".join(sniffer.preferred) or candidates).delimiter
    except csv.Error:  # a single column
        return candidates[-1]


def _sets_off_a_number(sep: str, lines: list[str]) -> bool:
    """A bar or a semicolon inside labels does not."""
    cells = (cell.strip() for line in lines if sep in line for cell in line.split(sep))
    return any(map(NUMBER.fullmatch, cells))

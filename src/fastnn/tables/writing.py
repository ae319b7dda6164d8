"""Writing a table, so that a spreadsheet neither runs nor alters its text."""

import codecs
import gzip
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from fastnn._core.files import replacing
from fastnn._core.threads import threaded_map

PARQUET = (".parquet", ".pq")
BLOCK_CELLS = 2**15
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
# What a spreadsheet takes for a formula, a number or a date, whatever the quotes around it.
REINTERPRETED = re.compile(
    r"'*(\s*[-+=@].*|[\t\r].*|[($€£]?\.?\d[\d.,:/%e+ -]*([)€]|[ap]m)?"
    rf"|\d\d?[-/ ]?{MONTH}[-/ \d]*|{MONTH}[-/ ]?\d[-/, \d]*)",
    re.DOTALL | re.IGNORECASE,
)
# A lone sign is no formula, and a plain number means the same as a number.
HARMLESS = re.compile(r"[-+]|-?(0|[1-9]\d{0,10})(\.0|\.\d{0,8}[1-9])?(e-\d\d)?")


def guarded(text: str) -> str:
    risky = REINTERPRETED.fullmatch(text) and not HARMLESS.fullmatch(text)
    return f"'{text}" if risky else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and guarded(text[1:]) == text else text


def write_table(names: Sequence[str], parts: Sequence[Any], path: Path | None) -> None:
    """Each part is a column or a table. The format is that of the suffix, and by default CSV.

    None is the standard output.
    """
    suffix = path.suffix.lower() if path else ""
    sep = "\t" if path and path.name.lower().endswith((".tsv", ".tsv.gz")) else ","
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path is None else None
        if path:
            file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        if suffix == ".npy":
            array = np.column_stack(parts) if len(parts) > 1 else parts[0].reshape(-1, len(names))
            np.save(file, array.astype(str) if array.dtype == object else array)
            return
        # One array for each part, since Arrow takes long to convert a column.
        flat = [pa.array(part.T.ravel() if part.ndim == 2 else part) for part in parts]
        if suffix in PARQUET:  # a dictionary only slows down the writing of measurements
            parquet.write_table(_table(names, flat), file, use_dictionary=False)
            return
        texts = [*names]
        for i, cells in enumerate(flat):
            if cells.type in (pa.string(), pa.large_string()):
                coded = pa.chunked_array(cells).combine_chunks().dictionary_encode()
                texts += (words := coded.dictionary.to_pylist())
                flat[i] = pa.array(map(guarded, words), pa.string()).take(coded.indices)
        table = _table(list(map(guarded, names)), flat)
        needs_mark = path and not "".join(texts).isascii()  # without it Excel garbles text
        size = max(BLOCK_CELLS // len(names), 200)

        def block(start: int) -> Any:
            stream = pa.BufferOutputStream()
            stream.write(codecs.BOM_UTF8 if needs_mark and not start else b"")
            options = csv.WriteOptions(include_header=not start, delimiter=sep)
            csv.write_csv(table.slice(start, size), stream, options)
            # A series of gzip files is a gzip file. Digits gain little from harder packing.
            return gzip.compress(stream.getvalue(), 1) if suffix == ".gz" else stream.getvalue()

        file.writelines(threaded_map(block, range(0, len(table) or 1, size)))
        file.flush()


def _table(names: Sequence[str], flat: Sequence[pa.Array]) -> pa.Table:
    """Each array holds one or more columns, end to end."""
    n = sum(map(len, flat)) // len(names)
    columns = [cells.slice(start, n) for cells in flat for start in range(0, len(cells), n or 1)]
    return pa.Table.from_arrays(columns or [flat[0]] * len(names), list(names))

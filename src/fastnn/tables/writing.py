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

from fastnn._core.files import replacing, threaded_map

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
        columns = [column for part in parts for column in (part.T if part.ndim == 2 else [part])]
        table = pa.Table.from_arrays(list(map(pa.array, columns)), list(names))
        if suffix in PARQUET:  # a dictionary only slows down the writing of measurements
            parquet.write_table(table, file, use_dictionary=False)
            return
        table, is_ascii = _guard(table)
        mark = b"" if is_ascii or not path else codecs.BOM_UTF8  # without it Excel garbles text
        size = max(BLOCK_CELLS // len(names), 200)

        def block(start: int) -> Any:
            stream = pa.BufferOutputStream()
            stream.write(b"" if start else mark)
            options = csv.WriteOptions(include_header=not start, delimiter=sep)
            csv.write_csv(table.slice(start, size), stream, options)
            # A series of gzip files is a gzip file. Digits gain little from harder packing.
            return gzip.compress(stream.getvalue(), 1) if suffix == ".gz" else stream.getvalue()

        file.writelines(threaded_map(block, range(0, len(table) or 1, size)))
        file.flush()


def _guard(table: pa.Table) -> tuple[pa.Table, bool]:
    """The table with its text guarded, and whether all that text is ASCII."""
    texts, columns = list(table.column_names), []
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            coded = column.combine_chunks().dictionary_encode()
            words = coded.dictionary.to_pylist()
            texts += words
            column = pa.array(map(guarded, words), pa.string()).take(coded.indices)
        columns.append(column)
    names = [guarded(name) for name in table.column_names]
    return pa.Table.from_arrays(columns, names), all(map(str.isascii, texts))

"""Writing a table, so that a spreadsheet neither runs nor alters its text."""

import codecs
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from fastnn._core.files import replacing

PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xls", ".ods", ".numbers")
# What a spreadsheet takes for a formula, a number or a date, whatever the quotes around it.
REINTERPRETED = re.compile(r"'*(\s*[-+=@].*|[\t\r].*|\.?\d[\d.,:/%eE+-]*)", re.DOTALL)
# A lone sign is no formula, and a plain number means the same as a number.
HARMLESS = re.compile(r"[-+]|-?(0|[1-9]\d{0,10})(\.0|\.\d{0,8}[1-9])?(e-\d\d)?")


def guarded(text: str) -> str:
    risky = REINTERPRETED.fullmatch(text) and not HARMLESS.fullmatch(text)
    return f"'{text}" if risky else text


def unguarded(text: str) -> str:
    return text[1:] if guarded(text[1:]) == text != text[1:] else text


def write_table(names: Sequence[str], columns: Sequence[Any], path: Path | None) -> None:
    """In the format that the suffix names; by default CSV. None is the standard output."""
    suffixes = [suffix.lower() for suffix in path.suffixes] if path else []
    suffix = "".join(suffixes[-1:])
    with replacing(path) if path else nullcontext() as draft:
        if suffix == ".npy":
            array = np.column_stack(columns)
            with pa.output_stream(draft, None) as stream:
                np.save(stream, array.astype(str) if array.dtype == object else array)
            return
        table = pa.Table.from_arrays([pa.array(column) for column in columns], list(names))
        if suffix in PARQUET:  # a dictionary only slows down the writing of measurements
            parquet.write_table(table, draft, use_dictionary=False)
            return
        table, is_ascii = _guard(table)
        if path is None:
            csv.write_csv(table, sys.stdout.buffer)
            sys.stdout.buffer.flush()
            return
        with pa.output_stream(draft, "gzip" if suffix == ".gz" else None) as stream:
            stream.write(b"" if is_ascii else codecs.BOM_UTF8)  # without it Excel garbles text
            csv.write_csv(
                table, stream, csv.WriteOptions(delimiter="\t" if ".tsv" in suffixes[-2:] else ",")
            )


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

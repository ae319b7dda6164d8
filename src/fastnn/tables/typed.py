"""Parquet and .npy files, whose cells have types already."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fastnn._core.conversion import as_rows
from fastnn._core.threads import thread_team, threaded_map
from fastnn._core.types import Array
from fastnn.tables.cells import Chunk, Request, to_chunk

CHUNK_CELLS = 2**18


class TypedSource:
    """`cells` is an array of numbers, or an Arrow table."""

    decimal, vacant = ".", ()

    def __init__(self, path: Path) -> None:
        self.cells: Any = (_read_npy if path.suffix.lower() == ".npy" else _read_parquet)(path)
        self.header = getattr(self.cells, "column_names", ())
        self.n_rows, self.width = self.cells.shape

    def chunks(self, request: Request) -> Iterator[Chunk]:
        rows, (features, targets, labels) = range(1, self.n_rows + 1), request
        if isinstance(self.cells, np.ndarray):
            y = None
            if targets:
                y = pa.array(self.cells[:, targets[0]]) if labels else self._take(targets)
            return iter([Chunk(rows, self._take(features), y)] if rows else [])
        chosen = self.cells.select([*features, *targets])
        for j, field in enumerate(chosen.schema):
            if pa.types.is_dictionary(field.type):  # each row group may have other categories
                chosen = chosen.set_column(j, field.name, chosen[j].cast(field.type.value_type))
        size = max(CHUNK_CELLS // len(features), 1000)
        return threaded_map(
            lambda i: to_chunk(chosen.slice(i, size), rows[i : i + size], request),
            range(0, self.n_rows, size),
        )

    def _take(self, columns: Sequence[int]) -> Array:
        is_whole = list(columns) == list(range(self.width))
        numbers = self.cells if is_whole else self.cells[:, columns]
        with thread_team(None) as team:
            return as_rows(numbers, numbers.dtype, team)


def _read_npy(path: Path) -> Array:
    with path.open("rb") as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        found = f"this holds {array.dtype} in the shape {array.shape}, not a table of numbers."
        raise ValueError(f"{found} Names and text need CSV or Parquet.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array if array.ndim == 2 else array[:, None]


def _read_parquet(path: Path) -> pa.Table:
    with pa.OSFile(os.fsencode(path)) as file:
        table = parquet.ParquetFile(file).read()
    # pandas stores its index last. It counts as first if it has a name, and else not at all.
    index, names = (table.schema.pandas_metadata or {}).get("index_columns", []), table.column_names
    order = sorted(range(len(names)), key=lambda j: names[j] not in index)
    return table.select([j for j in order if not names[j].startswith("__index_level_")])

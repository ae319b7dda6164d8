"""Parquet and .npy files, whose cells have types already."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from fastnn._core.conversion import as_rows
from fastnn._core.threads import thread_team
from fastnn._core.types import Array
from fastnn.tables.cells import Chunk, Request, to_chunk
from fastnn.tables.parallel import threaded_map

CHUNK_CELLS = 2**18


class TypedSource:
    """`cells` is an array if they are all numbers of one type, or else an Arrow table."""

    decimal, vacant = ".", ()

    def __init__(self, path: Path) -> None:
        self.header: Sequence[str]
        self.cells: Any
        if path.suffix.lower() == ".npy":
            self._open_npy(path)
        else:
            self._open_parquet(path)
        self.n_rows, self.width = self.cells.shape

    def _open_npy(self, path: Path) -> None:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        if array.ndim not in (1, 2):
            raise ValueError(f"a table has two dimensions, but the shape is {array.shape}.")
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        self.header = array.dtype.names or ()
        self.cells = array if array.ndim == 2 else array[:, None]
        if array.dtype.kind not in "biuf" or not array.size:
            columns = [array[name] for name in self.header] or list(self.cells.T)
            columns = [each if each.dtype.kind in "biuf" else each.astype(str) for each in columns]
            self.cells = pa.table(columns, names=list(map(str, range(len(columns)))))

    def _open_parquet(self, path: Path) -> None:
        with pa.OSFile(os.fsencode(path)) as file:
            table = parquet.ParquetFile(file).read()
        # pandas stores its index last. It counts as first if it has a name, and else not at all.
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        names = table.schema.names
        order = sorted(range(len(names)), key=lambda j: names[j] not in index)
        self.cells = table.select([j for j in order if not names[j].startswith("__index_level_")])
        self.header = self.cells.schema.names

    def chunks(self, request: Request) -> Iterator[Chunk]:
        rows, (features, targets, labels) = range(1, self.n_rows + 1), request
        if isinstance(self.cells, np.ndarray):
            y = None
            if targets:
                y = pa.array(self.cells[:, targets[0]]) if labels else self._take(targets)
            return iter([Chunk(rows, self._take(features), y)])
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

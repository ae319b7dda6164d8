"""A table in any of the formats: choosing its columns, and reading them as numbers or labels."""

import csv
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastnn._core.types import Array
from fastnn.tables.layout import MISSING, NUMBER, Format, folded, tidy
from fastnn.tables.text import CHUNK_CELLS, TextSource
from fastnn.tables.writing import unguarded

WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.0+)?")
WORDS = {**dict.fromkeys(map(str.lower, MISSING), "nan"), "true": "1", "false": "0"}
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


class Examples(NamedTuple):
    X: Array
    y: Array | None = None
    names: list[str] | None = None

    @property
    def inputs(self) -> Any:
        """X with its names, if it has any. Nothing is copied."""
        return self.X if self.names is None else pd.DataFrame(self.X, None, self.names, copy=False)


class ArraySource:
    """A Parquet or .npy file, whose cells have types already."""

    decimal, thousands, vacant = ".", None, ()

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() == ".npy":
            array = np.lib.format.open_memmap(path, "r")
            if array.ndim not in (1, 2):
                raise ValueError(f"a table has two dimensions, but the shape is {array.shape}.")
            self.frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("="), copy=False))
        else:
            self.frame = pd.read_parquet(path)
            if any(self.frame.index.names):
                self.frame = self.frame.reset_index()
        self.width = self.frame.shape[1]
        unnamed = isinstance(self.frame.columns, pd.RangeIndex) and path.suffix.lower() == ".npy"
        self.header = None if unnamed else list(self.frame.columns)
        self.frame.index, self.frame.columns = range(1, len(self.frame) + 1), range(self.width)

    def chunks(self, text_columns: Collection[int], progress: bool) -> Iterator[pd.DataFrame]:
        size = max(CHUNK_CELLS // max(self.width, 1), 1000)
        return (self.frame.iloc[i : i + size] for i in range(0, len(self.frame), size))


class Table:
    """`known` holds names that the header is expected to have. Columns count from 0 here."""

    def __init__(
        self, path: Path, given: Format, known: Collection[str] = (), progress: bool = False
    ) -> None:
        self.path, self.progress, suffix = path, progress, path.suffix.lower()
        with self._blamed():
            if path.exists() and not path.is_file():
                raise ValueError("this is not a plain file, which can be read more than once.")
            if suffix in SPREADSHEETS:
                raise ValueError("workbooks are not read. Save the sheet as CSV.")
            typed = suffix in (".npy", ".parquet", ".pq")
            self.source = ArraySource(path) if typed else TextSource(path, given, known)
        self.width = self.source.width
        self.names = [self._text(name) for name in self.source.header or ()]
        self._by_name: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            self._by_name.setdefault(folded(name), []).append(j)

    def find(self, column: str) -> int:
        """A column, by its name in any letter case or else by its number from 1."""
        found = self.named(column)
        if found is None and column.isdecimal() and 1 <= int(column) <= self.width:
            return int(column) - 1
        if found is None:
            raise ValueError(f"{self.path}: there is no column {column!r}. {self.listing()}")
        return found

    def named(self, name: str, dropped: Collection[int] = ()) -> int | None:
        alike = [j for j in self._by_name.get(folded(name), []) if j not in dropped]
        found = [j for j in alike if self.names[j] == name] or alike
        if len(found) > 1:
            raise ValueError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. "
                f"Rename one, or --drop it by its number."
            )
        return found[0] if found else None

    def listing(self) -> str:
        if not self.names:
            return f"The table has no header, so its columns are numbered from 1 to {self.width}."
        return f"The columns are {self.titles(range(self.width))}."

    def titles(self, columns: Sequence[int]) -> str:
        shown = [repr(self.names[j]) if self.names and self.names[j] else j + 1 for j in columns]
        return ", ".join(map(str, shown[:12])) + f" and {len(shown) - 12} more" * (len(shown) > 12)

    def others(self, left_out: Collection[int]) -> list[int]:
        """Columns with neither a name nor a value are margins, and do not count."""
        return [j for j in range(self.width) if j not in left_out and j not in self.source.vacant]

    def features(self, left_out: Collection[int]) -> list[int]:
        """The other columns, for training: with a header, each must have a name of its own."""
        columns = self.others(left_out)
        if not columns:
            raise ValueError(f"{self.path}: no column is left to learn from. {self.listing()}")
        names = {j: self.names[j] for j in columns} if self.names else {}
        counts = Counter(names.values())
        for j, name in names.items():
            if not name or name.startswith("Unnamed: ") or counts[name] > 1:
                fault = f"shares the name {name!r}" if name and counts[name] > 1 else "has no name"
                handle = repr(name) if str(j + 1) in self.names else j + 1
                raise ValueError(
                    f"{self.path}: column {j + 1} {fault} in the header; it may be an index. "
                    f"Leave it out with --drop {handle}, or give it a name."
                )
        return columns

    def read(
        self,
        features: Sequence[int],
        targets: Sequence[int] = (),
        *,
        labels: bool = False,
        allow_nan: bool = False,
    ) -> Examples:
        """The targets are numbers, or a single column of `labels`."""
        if labels and len(targets) > 1:
            raise ValueError(f"Labels come from one column, not from {self.titles(targets)}.")
        # A buffer grows in place, so the numbers are never held twice.
        buffer, parts = bytearray(), []
        with self._blamed():
            for chunk in self.source.chunks(targets if labels else (), self.progress):
                block = self._numbers(chunk, features, allow_nan)
                buffer += block.data
                if labels and targets:
                    parts.append(chunk[targets[0]])
                elif targets:
                    parts.append(self._numbers(chunk, targets, False))
            if not buffer:
                raise ValueError("the table has no rows of data.")
            y = None
            if parts:
                y = self._labels(pd.concat(parts), targets[0]) if labels else np.concatenate(parts)
        X = np.frombuffer(buffer, block.dtype).reshape(-1, len(features))
        y = y[:, 0] if y is not None and y.shape[1:] == (1,) else y
        return Examples(X, y, [self.names[j] for j in features] if self.names else None)

    def refuse_empty(self, X: Array, features: Sequence[int]) -> None:
        for k in np.flatnonzero(np.isnan(X[0])).tolist():
            if np.isnan(X[:, k]).all():
                column = self.titles([features[k]])
                raise ValueError(f"{self.path}: column {column} has no values. --drop it.")

    def _numbers(self, chunk: pd.DataFrame, columns: Sequence[int], allow_nan: bool) -> Array:
        cells = chunk[list(columns)]
        dtype = np.float32 if (cells.dtypes == np.float32).all() else np.float64
        for j, kind in cells.dtypes.items():
            if kind.kind not in "biuf":
                cells = cells.copy(deep=False)
                cells[j] = self._parse(cells[j], j)
        block = np.ascontiguousarray(cells.to_numpy(dtype, na_value=np.nan))
        if (bad := np.isinf(block) if allow_nan else ~np.isfinite(block)).any():
            i, k = np.argwhere(bad)[0]
            fault = "is infinite" if np.isinf(block[i, k]) else "is missing"
            raise ValueError(
                f"{self._place(chunk.index[i], columns[k])}: the value {fault}, which this model "
                f"cannot take. Mend the cell, delete the row or --drop the column."
            )
        return block

    def _parse(self, cells: pd.Series, column: int) -> Array:
        """A column in which the parser met something other than plain numbers."""
        decimal, thousands = self.source.decimal, self.source.thousands
        marks = {".": "!", "_": "!", decimal: ".", "\u2212": "-"}  # "!" makes float() refuse
        marks |= dict.fromkeys(" \xa0\u202f" if thousands == " " else thousands or "", "")
        plain, values = str.maketrans(marks), []
        for row, cell in cells.astype(object).where(cells.notna(), "").items():
            text = str(cell).strip()
            try:
                values.append(float(WORDS.get(text.lower()) or text.translate(plain)))
            except ValueError:
                raise ValueError(
                    f"{self._place(row, column)}: {text[:40]!r} is not a number. {_remedy(text)}"
                ) from None
        return np.array(values)

    def _labels(self, cells: pd.Series, column: int) -> Array:
        """Whole numbers if all are written as such, or else text: 007 is not 7."""
        codes, found = pd.factorize(cells)
        names = [self._text(name) for name in found]
        if (empty := np.array([*(not name for name in names), True])[codes]).any():
            raise ValueError(
                f"{self._place(cells.index[empty.argmax()], column)}: the label is missing. "
                f"Fill it in, or delete the row."
            )
        if all(map(WHOLE_NUMBER.fullmatch, names)):
            return np.array([int(float(name)) for name in names])[codes]
        first: dict[str, str] = {}
        for name in names:
            alike = first.setdefault(folded(unicodedata.normalize("NFKC", name)).rstrip("."), name)
            if alike != name and len(name) > 1:
                warnings.warn(
                    f"{self.path}: {alike!r} and {name!r} are taken as two labels.", stacklevel=1
                )
        return np.array(names, object)[codes]

    def _text(self, cell: Any) -> str:
        text = tidy(str(cell))
        return unguarded(text) if isinstance(self.source, TextSource) else text

    def _place(self, row: Any, column: int) -> str:
        return f"row {row}, column {self.titles([column])}"

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise ValueError(f"{self.path}: {error}. Give the right --encoding.") from error
        except (ValueError, EOFError, BadGzipFile, zlib.error, csv.Error) as error:
            raise ValueError(f"{self.path}: {error}") from error


def _remedy(text: str) -> str:
    if NUMBER.fullmatch(text):
        return (
            "Say how the file writes numbers, with --decimal or --thousands, or --drop the column."
        )
    return (
        "Mend the cell. If the column holds no numbers, give it as --target or --drop it; "
        "if the row is not data, delete it or --skip it."
    )

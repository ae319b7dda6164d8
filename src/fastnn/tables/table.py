"""A table in any of the formats: choosing its columns, and reading them as numbers or labels."""

import csv
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from fastnn._core.types import Array
from fastnn.tables.layout import MISSING, NUMBER, Format, folded, tidy
from fastnn.tables.text import TextSource, note
from fastnn.tables.writing import PARQUET, WORKBOOKS, unguarded

CHUNK_CELLS = 2**18
PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})(\.[0-9]+([eE][-+]0[0-9])?)?")
WORDS = {**dict.fromkeys(map(str.lower, MISSING), "nan"), "true": "1", "false": "0"}
REMEDIES = {  # by whether the cell is a number under some other convention
    True: "Say how the file is written, with --decimal, --thousands or --sep.",
    False: "Mend the cell. If the column holds no numbers, give it as --target or --drop it; "
    "if the row is not data, delete it or --skip it.",
}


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
        self.header = [] if unnamed else list(self.frame.columns)
        self.frame.index, self.frame.columns = range(1, len(self.frame) + 1), range(self.width)

    def chunks(self, size: int, text_columns: Collection[int]) -> Iterator[pd.DataFrame]:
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
            if suffix in WORKBOOKS:
                raise ValueError("workbooks are not read. Save the sheet as CSV.")
            typed = suffix in (".npy", *PARQUET)
            self.source = ArraySource(path) if typed else TextSource(path, given, known)
        self.width = self.source.width
        self.names = [self._text(name) for name in self.source.header]
        self._by_name: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            self._by_name.setdefault(folded(name), []).append(j)

    def find(self, column: str) -> int:
        """A column, by its name in any letter case or else by its number from 1."""
        found = self.named(column)
        if found is None and column.isdecimal() and 1 <= int(column) <= self.width:
            return int(column) - 1
        if found is None:
            raise self.error(f"there is no column {column!r}. {self.listing()}")
        return found

    def named(self, name: str, dropped: Collection[int] = ()) -> int | None:
        alike = [j for j in self._by_name.get(folded(name), []) if j not in dropped]
        found = [j for j in alike if self.names[j] == name] or alike
        if len(found) > 1:
            which = f"column {found[1] + 1} shares the name {name!r} with column {found[0] + 1}"
            raise self.error(f"{which}. Rename one, or --drop it by its number.")
        return found[0] if found else None

    def choose(self, targets: Iterable[str], drop: Iterable[str]) -> tuple[list[int], list[int]]:
        """The features and targets for training. With a header, each needs a name of its own."""
        found = list(map(self.find, targets))
        left_out = {*found, *map(self.find, drop)}
        if not (features := self.others(left_out)):
            raise self.error(f"no column is left to learn from. {self.listing()}")
        for j in features if self.names else ():
            if not (name := self.names[j]) or name.startswith("Unnamed: "):
                handle = repr(name) if str(j + 1) in self.names else j + 1
                advice = f"Leave it out with --drop {handle}, or give it a name."
                raise self.error(f"column {j + 1} has no name; it may be an index. {advice}")
            self.named(name, left_out)
        return features, found

    def match(
        self, names: Sequence[str], dropped: Collection[int] = (), spare: Iterable[str] = ()
    ) -> list[int]:
        """The columns of these names. A note tells of any other that is not dropped or spare."""
        found = []
        for name in names:
            if (j := self.named(name, dropped)) is None:
                raise self.error(f"the model needs the column {name!r}. {self.listing()}")
            found.append(j)
        if len(set(found)) < len(found):
            raise self.error("the model's names differ only in case: match them.")
        if unused := self.others({*found, *dropped, *map(self.named, spare)}):
            note(self.path, f"the model does not use column {self.titles(unused)}")
        return found

    def error(self, message: object) -> ValueError:
        return ValueError(f"{self.path}: {message}")

    def listing(self) -> str:
        if not self.names:
            return f"The table has no header, so its columns are numbered from 1 to {self.width}."
        return f"The columns are {self.titles(range(self.width))}."

    def titles(self, columns: Sequence[int]) -> str:
        shown = [repr(self.names[j]) if self.names and self.names[j] else j + 1 for j in columns]
        return ", ".join(map(str, shown[:12])) + f" and {len(shown) - 12} more" * (len(shown) > 12)

    def others(self, left_out: Collection[int | None]) -> list[int]:
        """Columns with neither a name nor a value are margins, and do not count."""
        return [j for j in range(self.width) if j not in left_out and j not in self.source.vacant]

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
        size = max(CHUNK_CELLS // max(self.width, 1), 1000)
        bar = tqdm(desc="Reading", unit=" rows", disable=not self.progress, leave=False, delay=1)
        with self._blamed(), bar:
            for chunk in self.source.chunks(size, targets if labels else ()):
                bar.update(len(chunk))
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
                raise self.error(f"column {self.titles([features[k]])} has no values. --drop it.")

    def _numbers(self, chunk: pd.DataFrame, columns: Sequence[int], allow_nan: bool) -> Array:
        cells = chunk.take(columns, axis=1)
        kinds = cells.dtypes.tolist()
        dtype = np.float32 if set(kinds) == {np.dtype("float32")} else np.float64
        for j, kind in zip(columns, kinds, strict=True):
            if kind.kind not in "biuf":
                cells[j] = self._parse(chunk[j], j)
        block = np.ascontiguousarray(cells.to_numpy(dtype, na_value=np.nan))
        if (bad := np.isinf(block) if allow_nan else ~np.isfinite(block)).any():
            i, k = np.argwhere(bad)[0]
            fault = "infinite" if np.isinf(block[i, k]) else "missing"
            advice = "which this model cannot take. Mend the cell, or delete the row."
            raise self._at(chunk.index[i], columns[k], f"the value is {fault}, {advice}")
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
                fault = f"{text[:40]!r} is not a number. {REMEDIES[bool(NUMBER.fullmatch(text))]}"
                raise self._at(row, column, fault) from None
        return np.array(values)

    def _labels(self, cells: pd.Series, column: int) -> Array:
        """Whole numbers if all are written as such, or else text: 007 is not 7."""
        codes, found = pd.factorize(cells)
        names = [self._text(name) for name in found]
        points = [name.replace(self.source.decimal, ".") for name in names]
        # Among words, NA is one more: North America, say.
        numbers = all(PLAIN_NUMBER.fullmatch(name) or name in MISSING for name in points)
        if (empty := np.append(np.isin(names, MISSING if numbers else ""), True)[codes]).any():
            fault = "the label is missing. Fill it in, or delete the row."
            raise self._at(cells.index[empty.argmax()], column, fault)
        names = points if numbers else names
        if numbers and all(float(name).is_integer() for name in names):
            return np.array(names, float).astype(np.int64)[codes]
        first: dict[str, str] = {}
        for name in names:
            alike = first.setdefault(folded(name), name)
            if alike != name and len(name) > 1:
                note(self.path, f"{alike!r} and {name!r} are taken as two labels")
        return np.array(names, object)[codes]

    def _text(self, cell: Any) -> str:
        text = tidy(str(cell))
        return unguarded(text) if isinstance(self.source, TextSource) else text

    def _at(self, row: Any, column: int, message: str) -> ValueError:
        return ValueError(f"row {row}, column {self.titles([column])}: {message}")

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise self.error(f"{error}. Give the right --encoding.") from error
        except (ValueError, EOFError, BadGzipFile, zlib.error, csv.Error) as error:
            raise self.error(error) from error

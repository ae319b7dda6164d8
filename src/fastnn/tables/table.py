"""A table in any of the formats: choosing its columns, and reading them as numbers or labels."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from fastnn._core.types import Array
from fastnn.tables.cells import CellError, Request, folded, note, tidy, to_labels
from fastnn.tables.layout import Format
from fastnn.tables.text import TextSource
from fastnn.tables.typed import TypedSource
from fastnn.tables.writing import PARQUET, unguarded

# How a file begins, the suffixes that go with that, and the complaint if it has another.
SIGNATURES = {
    b"\x1f\x8b": ((".gz",), "gzipped. Unpack it, or if it holds CSV, end its name with .gz"),
    b"PAR1\x15": (PARQUET, "a Parquet file. End its name with .parquet"),
    b"\x93NUMPY": ((".npy",), "a NumPy array. End its name with .npy"),
    b"PK\3\4": ((), "a workbook or a zip archive. Save the sheet as CSV, or unpack it"),
    b"\xd0\xcf\x11\xe0": ((), "a workbook. Save the sheet as CSV"),
}


class Examples(NamedTuple):
    X: Array
    y: Array | None = None


class Table:
    """`known` holds names that the header is expected to have. Columns count from 0 here."""

    def __init__(
        self, path: Path, given: Format, known: Collection[str] = (), progress: bool = False
    ) -> None:
        self.path, self.progress, suffix = path, progress, path.suffix.lower()
        with self._blamed():
            if path.exists() and not path.is_file():
                raise ValueError("this is not a plain file, which can be read more than once.")
            with path.open("rb") as file:
                start = file.read(8)
            for signature, (suffixes, complaint) in SIGNATURES.items():
                if start.startswith(signature) and suffix not in suffixes:
                    raise ValueError(f"this is {complaint}.")
            typed = suffix in (".npy", *PARQUET)
            self.source = TypedSource(path) if typed else TextSource(path, given, known)
        self.width = 1 + max({*range(self.source.width)} - {*self.source.vacant}, default=-1)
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
        X, n, rows, parts = np.empty(0), 0, [], []
        with self._blamed():
            chunks: Any = self.source.chunks(Request(features, targets, labels))
            if self.progress:
                chunks = tqdm(chunks, desc="Reading", unit=" blocks", leave=False, delay=1)
            for chunk in chunks:
                _check_finite(chunk.X, chunk.rows, features, allow_nan)
                if targets and not labels:
                    _check_finite(chunk.y, chunk.rows, targets, False)
                X, n = _extended(X, n, chunk.X, self.source.n_rows), n + len(chunk.X)
                rows.append(chunk.rows)
                parts.append(chunk.y)
            if not n:
                raise ValueError("the table has no rows of data.")
            if targets and labels:
                return Examples(X[:n], self._labels(pa.concat_arrays(parts), rows, targets[0]))
        y = np.concatenate(parts) if targets else None
        return Examples(X[:n], y[:, 0] if y is not None and len(targets) == 1 else y)

    def refuse_empty(self, X: Array, features: Sequence[int]) -> None:
        for k in np.flatnonzero(np.isnan(X[0])).tolist():
            if np.isnan(X[:, k]).all():
                raise self.error(f"column {self.titles([features[k]])} has no values. --drop it.")

    def _labels(self, cells: pa.Array, rows: list[Sequence[int]], column: int) -> Array:
        labels, codes, missing = to_labels(cells, self._text, self.source.decimal)
        if missing.any():
            row = next(islice(chain(*rows), int(missing.argmax()), None))
            raise CellError(row, column, "the label is missing. Fill it in, or delete the row.")
        first: dict[str, str] = {}
        for name in labels if labels.dtype == object else ():
            alike = first.setdefault(folded(name), name)
            if alike != name and len(name) > 1:
                note(self.path, f"{alike!r} and {name!r} are taken as two labels")
        return labels[codes]

    def _text(self, cell: Any) -> str:
        text = tidy(cell.decode() if isinstance(cell, bytes) else str(cell))
        return unguarded(text) if isinstance(self.source, TextSource) else text

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            row, column, fault = error.args
            raise self.error(f"row {row}, column {self.titles([column])}: {fault}") from None
        except UnicodeError as error:
            raise self.error(f"{error}. Give the right --encoding.") from error
        except (ValueError, OSError, pa.ArrowException) as error:
            raise self.error(getattr(error, "strerror", None) or error) from error


def _extended(X: Array, n: int, block: Array, n_expected: int) -> Array:
    """X with a block below its first n rows. Spare rows take no memory until they are written."""
    if not n:
        return block
    if n + len(block) > len(X):
        old, doubled = X, 2 * n + len(block)
        try:
            X = np.empty((max(5 * n_expected // 4, doubled), X.shape[1]), X.dtype)
        except MemoryError:  # short first rows can make the estimate far too high
            X = np.empty((doubled, X.shape[1]), X.dtype)
        X[:n] = old[:n]
    X[n : n + len(block)] = block
    return X


def _check_finite(
    block: Array, rows: Sequence[int], columns: Sequence[int], allow_nan: bool
) -> None:
    if (faulty := np.isinf(block) if allow_nan else ~np.isfinite(block)).any():
        i, k = np.argwhere(faulty)[0]
        fault = "infinite" if np.isinf(block[i, k]) else "missing"
        advice = "which this model cannot take. Mend the cell, or delete the row."
        raise CellError(rows[i], columns[k], f"the value is {fault}, {advice}")

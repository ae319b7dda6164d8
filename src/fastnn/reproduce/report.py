"""Writing an experiment's tables and figures."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastnn._core.extras import import_extra

Rows = Sequence[Mapping[str, Any]]


def new_figure(width: float, height: float) -> Any:
    """A figure that needs no screen; sizes are in inches."""
    figure_module = import_extra("matplotlib.figure", "plot")
    return figure_module.Figure((width, height), dpi=110, layout="constrained")


def save_figure(figure: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"Wrote {path}")


def save_table(rows: Rows, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, _column_names(rows))
        writer.writeheader()
        writer.writerows(rows)
    print(f"Wrote {path}")


def print_table(rows: Rows) -> None:
    names = _column_names(rows)
    lines = [names, *([_cell(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _column_names(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)

"""The table of runs, its summary and their picture."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fastnn._core.extras import import_extra
from fastnn._core.files import replacing
from fastnn.experiments.runs import Run
from fastnn.reproduce.report import new_figure
from fastnn.tables import write_table

OUTPUTS = RUNS, SUMMARY, PICTURE = "results.csv", "summary.csv", "summary.png"
DETAILS = ["fit_seconds", "score_seconds", "n_iter", "stop_reason", "error", "n_threads"]
MOST_DRAWN = 60


@dataclass(repr=False)
class Results:
    """What an experiment found. Printing it shows the summary.

    Attributes
    ----------
    runs : pandas.DataFrame
        One row for each run: model, settings, seed, fold, scores, times, error and versions.
    summary : pandas.DataFrame
        One row for each model and its settings: the numbers of runs and failures, and the mean
        and standard deviation of each score and of the time to fit, over seeds and folds.
    n_new : int
        How many runs this call did. The others were stored already.
    folder : Path
        Holds both tables as CSV, and the picture.
    """

    runs: pd.DataFrame
    summary: pd.DataFrame
    n_new: int
    folder: Path
    _labels: list[str]
    _measures: list[str]

    @classmethod
    def gather(
        cls, runs: Sequence[Run], records: Sequence[Mapping[str, Any]], n_new: int, folder: Path
    ) -> Self:
        candidates = list({id(run.candidate): run.candidate for run in runs}.values())
        names = list(dict.fromkeys(name for each in candidates for name in each.settings))
        scores = list(dict.fromkeys(name for each in candidates for name in each.scores))
        settings = pd.DataFrame({"model": [each.name for each in candidates]})
        for name in names:
            settings[name] = _column([each.settings.get(name, np.nan) for each in candidates])

        n_each, measures = len(runs) // len(candidates), [*scores, "fit_seconds"]
        table = settings.loc[settings.index.repeat(n_each)].reset_index(drop=True)
        table[["seed", "fold"]] = [(run.seed, run.fold) for run in runs]
        found = pd.DataFrame(records).reindex(columns=[*scores, *DETAILS, "kernels", "versions"])
        table = table.join(found.astype({"n_iter": "Int64", "n_threads": "Int64"}))

        groups = table.groupby(table.index // n_each)
        summary = settings.assign(runs=n_each, failed=groups["error"].count())
        for name in measures:
            summary[f"{name}_mean"], summary[f"{name}_std"] = (
                groups[name].mean(),
                groups[name].std(),
            )

        labels = []
        for each in candidates:
            twins = [other.settings for other in candidates if other.name == each.name]
            shown = [
                f"{name}={_text(value)[:40]}"
                for name, value in each.settings.items()
                if name in each.varied or any(_text(t.get(name)) != _text(value) for t in twins)
            ]
            labels.append(" ".join([each.name, *shown]))
        return cls(table, summary, n_new, folder, labels, measures)

    def __repr__(self) -> str:
        shown = pd.DataFrame(index=self._labels)
        for name in self._measures:
            shown[name] = [
                f"{mean:.4g}" * (mean == mean) + f" +- {spread:.2g}" * (spread == spread)
                for mean, spread in zip(*self._spread(name), strict=True)
            ]
        if self.summary["failed"].any():
            shown["failed"] = self.summary["failed"].to_numpy()
        return (
            f"{shown.to_string()}\n{len(self.runs):,} runs, {self.n_new:,} of them new. "
            f"Wrote {', '.join(OUTPUTS)} in {self.folder}"
        )

    def write(self) -> None:
        """Write the tables and the picture into `folder`."""
        for name, table in ((RUNS, self.runs), (SUMMARY, self.summary)):
            write_table(list(table), [table[column] for column in table], self.folder / name)
        with replacing(self.folder / PICTURE) as draft:
            self.plot().savefig(draft, format="png")

    def plot(self) -> Any:
        """A Matplotlib figure of each run, mean and standard deviation, for up to 60 settings."""
        labels = self._labels[:MOST_DRAWN]
        width = 0.075 * max(map(len, labels)) + 2.8 * len(self._measures)
        places = np.arange(len(self.runs)) // self.summary["runs"][0]
        with import_extra("matplotlib", "plot").rc_context({"text.parse_math": False}):
            figure = new_figure(width, 1 + 0.28 * len(labels))
            [axes] = figure.subplots(1, len(self._measures), sharey=True, squeeze=False)
            for ax, name in zip(axes, self._measures, strict=True):
                means, spreads = self._spread(name)
                ax.plot(self.runs[name], places, "|", color="0.6")
                ax.errorbar(means, range(len(means)), xerr=spreads, fmt="o", markersize=4)
                ax.set_xlabel(name)
                ax.locator_params("x", nbins=4)
                ax.grid(axis="x", color="0.92")
            axes[0].set_yticks(range(len(labels)), labels)
            axes[0].set_ylim(len(labels) - 0.5, -0.5)
            if len(labels) < len(self._labels):
                figure.suptitle(f"The first {len(labels)} of {len(self._labels)} settings")
        return figure

    def _spread(self, name: str) -> tuple[pd.Series, pd.Series]:
        return self.summary[f"{name}_mean"], self.summary[f"{name}_std"]


def _column(values: list[Any]) -> Any:
    """Numbers or truth values if all are such, or else text. NaN: the model has no such setting."""
    kind = pd.api.types.infer_dtype(pd.Series(values, dtype=object).dropna())
    if kind in ("integer", "floating", "mixed-integer-float", "boolean") and None not in values:
        return pd.array(values, {"integer": "Int64", "boolean": "boolean"}.get(kind, float))
    return [None if value is np.nan else _text(value) for value in values]


def _text(value: Any) -> str:
    return " ".join(str(value).split())

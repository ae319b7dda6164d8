"""Running models over a grid of settings, seeds and splits, with every result kept as it ends."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fastnn._core.files import replacing
from fastnn._core.parameters import NONE, integer
from fastnn.experiments.description import describe
from fastnn.experiments.results import OUTPUTS, Results
from fastnn.experiments.runs import plan
from fastnn.experiments.workers import on_cluster, on_this_machine

__all__ = ["Results", "run"]


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    folder: str | os.PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: Any = None,
    retry_failed: bool = False,
    progress: bool = False,
) -> Results:
    """Do the runs of an experiment that `folder` does not hold yet, and tabulate them all.

    Parameters
    ----------
    experiment : path or dict
        A TOML file, or a dict of the same form. In a dict, ``data`` may hold the arrays ``X`` and
        ``y`` in place of a path.
    folder : path, optional
        For the results. By default ``results/`` and the name of the file, or ``experiment``.
    jobs : int, optional
        Runs at a time, among which the cores are shared out. By default, and at most, one a core.
    scheduler : str or dask.distributed.Client, optional
        The cluster to run on, in place of this machine.
    retry_failed : bool, default=False
        Repeat the runs that are recorded as failed.
    progress : bool, default=False
        Show a progress bar.

    Returns
    -------
    Results
        A failed run raises no error: it has its message in the column ``error``.
    """
    (NONE | integer(1)).check("jobs", jobs)
    description = describe(experiment)
    data, runs = plan(description)
    folder = Path("results", description.name) if folder is None else Path(folder)
    store = folder / "runs"
    store.mkdir(parents=True, exist_ok=True)

    records = {each.key: _stored(store / f"{each.key}.json", retry_failed) for each in runs}
    pending = list({each.key: each for each in runs if records[each.key] is None}.values())
    for output in (folder / name for name in OUTPUTS):
        if output.exists() and any(map(output.samefile, description.files)):
            raise ValueError(f"{output} is the data, and would be overwritten.")
    if pending:
        for name in OUTPUTS:  # an interruption must not leave the tables of other settings
            (folder / name).unlink(missing_ok=True)
        outcomes = (
            on_this_machine(pending, data, jobs)
            if scheduler is None
            else on_cluster(pending, data, scheduler)
        )
        n_done = len(records) - len(pending)
        bar = tqdm(total=len(records), initial=n_done, unit="run", disable=not progress)
        with bar, closing(outcomes):
            for key, record in outcomes:
                with replacing(store / f"{key}.json") as draft:
                    draft.write_text(json.dumps(record))
                records[key] = record
                bar.update()

    results = Results.gather(runs, [records[each.key] or {} for each in runs], len(pending), folder)
    results.write()
    return results


def _stored(path: Path, retry_failed: bool) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_text())
    except (FileNotFoundError, ValueError):  # a power cut can leave an empty file
        return None
    return None if retry_failed and record["error"] else record

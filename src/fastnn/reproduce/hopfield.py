"""The capacity of a Hopfield network under Hebb's rule, simulated beside the theory."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from fastnn._core.types import Array
from fastnn.associative import Hopfield, UnstablePatternWarning, critical_load, max_load
from fastnn.reproduce.report import new_figure, print_table, save_figure, save_table

BIT_ERRORS = (0.001, 0.0036, 0.01, 0.05, 0.1)
LOADS = np.arange(5, 23) / 100
N_PROBES = 50
DIGIT_NOISE = 0.1


def run(folder: Path, full: bool) -> None:
    """Write the table of errors per bit, the collapse of recall, and digits being recalled."""
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnstablePatternWarning)  # overloading is the point
        errors = bit_errors(4000 if full else 1000, rng)
        sizes = (500, 2000, 8000) if full else (500, 2000)
        overlaps = [row for n in sizes for row in collapse(n, 3 if full else 1, rng)]
        digits, pictures = recall_digits(rng)
    for name, rows in [("bit_errors", errors), ("collapse", overlaps), ("digits", digits)]:
        print_table(rows)
        save_table(rows, folder / f"hopfield_{name}.csv")
    save_figure(_draw_collapse(overlaps), folder / "hopfield_collapse.png")
    save_figure(_draw_digits(pictures), folder / "hopfield_digits.png")


def bit_errors(n: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """How often one update flips a stored bit, at the loads for which theory gives BIT_ERRORS."""
    rows = []
    for theory in BIT_ERRORS:
        load = float(max_load(theory))
        patterns = _random_patterns(load, n, rng)
        memory = Hopfield("hebb", update="sync").fit(patterns)
        simulated = (memory.recall(patterns, max_iter=1).states != patterns).mean()
        rows.append({"neurons": n, "load": load, "theory": theory, "simulated": float(simulated)})
    return rows


def collapse(n: int, n_networks: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Where the network ends when it starts on a stored pattern."""
    rows = []
    for load in LOADS.tolist():
        overlaps: list[float] = []
        for _ in range(n_networks):
            patterns = _random_patterns(load, n, rng)
            memory = Hopfield("hebb", random_state=rng).fit(patterns)
            overlaps.extend(memory.overlaps(memory.predict(patterns[:N_PROBES])).diagonal())
        mean, recalled = float(np.mean(overlaps)), float(np.mean(np.array(overlaps) > 0.9))
        theory = mean_field_overlap(load)
        rows.append(
            {"neurons": n, "load": load, "theory": theory, "overlap": mean, "recalled": recalled}
        )
    return rows


def mean_field_overlap(load: float) -> float:
    """That of an infinite network, from the equation given under `critical_load`."""
    if load > critical_load():
        return 0.0
    y = 1 / math.sqrt(2 * load)
    for _ in range(1000):
        y = math.erf(y) / (math.sqrt(2 * load) + 2 * math.exp(-y * y) / math.sqrt(math.pi))
    return math.erf(y)


def recall_digits(rng: np.random.Generator) -> tuple[list[dict[str, Any]], dict[str, Array]]:
    """Each rule's success on the ten digits, and the first probe of each with its answers."""
    stored = load_digits().data[:10] > 7
    originals = np.tile(stored, (200, 1))
    probes = originals ^ (rng.random(originals.shape) < DIGIT_NOISE)
    rows, pictures = [], {"stored": stored, "probe": probes[:10]}
    for rule in ("hebb", "storkey", "projection"):
        memory = Hopfield(rule, random_state=0).fit(stored)
        answers = memory.predict(probes)
        exact = float((answers == originals).all(axis=1).mean())
        rows.append({"rule": rule, "stable": int(memory.stable_.sum()), "recalled exactly": exact})
        pictures[rule] = answers[:10]
    return rows, pictures


def _random_patterns(load: float, n: int, rng: np.random.Generator) -> Array:
    return rng.integers(2, size=(round(load * n), n), dtype=bool)


def _draw_collapse(rows: list[dict[str, Any]]) -> Any:
    figure = new_figure(6, 3.4)
    ax = figure.subplots()
    for n in dict.fromkeys(row["neurons"] for row in rows):
        overlaps = [row["overlap"] for row in rows if row["neurons"] == n]
        ax.plot(LOADS, overlaps, "o-", markersize=3, label=f"{n:,} neurons")
    loads = np.linspace(LOADS[0], critical_load())
    theory = [*map(mean_field_overlap, loads), 0, 0]
    ax.plot([*loads, loads[-1], LOADS[-1]], theory, "k--", label="theory, infinite network")
    ax.set(xlabel="load (patterns per neuron)", ylabel="final overlap with the pattern")
    ax.legend(loc="lower left")
    return figure


def _draw_digits(pictures: dict[str, Array]) -> Any:
    figure = new_figure(6.4, 3.2)
    for axes, (name, images) in zip(figure.subplots(5, 10), pictures.items(), strict=True):
        for ax, image in zip(axes, images, strict=True):
            ax.imshow(image.reshape(8, 8), cmap="binary", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
        axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure

"""The backpropagation experiments of Hagan, Demuth and Beale, *Neural Network Design*.

Networks of one logistic layer fit g(p) = 1 + sin(i pi p / 4) on [-2, 2]: how many units that takes,
how often training stalls, and when a large network strays between the points. Then the solvers
race on the book's error surface.
"""

from pathlib import Path
from typing import Any

import numpy as np

from fastnn._core.types import Array
from fastnn.feedforward.multilayer import MLPRegressor
from fastnn.feedforward.multilayer.surface import Surface
from fastnn.reproduce.report import Rows, new_figure, print_table, save_figure, save_table

DENSE = np.linspace(-2, 2, 401)[:, None]
# The experiment, i, hidden units, training points, and the largest starting weight.
CASES = [
    *[("harder target", i, 3, 81, 0.5) for i in (1, 2, 4, 8)],
    *[("larger network", 6, units, 81, 0.5) for units in (2, 3, 4, 5)],
    *[("local minima", 4, 3, 81, reach) for reach in (0.5, 5)],
    *[("generalisation", 1, units, 11, reach) for reach in (10, 0.5) for units in (2, 9)],
]
TWO_WEIGHTS, LAPS, GOAL = ((0, 0, 0), (1, 0, 0)), 3000, 1e-6
STARTS = [(first, second) for first in (-4, 4, 12) for second in (-4, 4, 12)]
RACERS: dict[str, dict[str, Any]] = {
    "steepest descent": {"solver": "sgd", "learning_rate": 40},
    "momentum": {"solver": "sgd", "learning_rate": 400, "momentum": 0.8},
    "variable rate": {"solver": "vlbp", "learning_rate": 40},
    "Rprop": {"solver": "rprop"},
    "conjugate gradient": {"solver": "cg", "line_search": "golden"},
    "scaled CG": {"solver": "scg"},
    "L-BFGS": {"solver": "lbfgs"},
    "Adam": {"solver": "adam", "learning_rate": 0.3},
    "Newton": {"solver": "newton"},
    "Levenberg-Marquardt": {"solver": "lm"},
}


def run(folder: Path, full: bool) -> None:
    """Twenty starts for each fit, or a hundred if `full`."""
    fits = fit_curves(100 if full else 20, folder / "backprop_fits.png")
    race = race_solvers(folder / "backprop_race.png")
    for rows, name in (fits, "fits"), (race, "race"):
        print_table(rows)
        save_table(rows, folder / f"backprop_{name}.csv")


def target(i: int, p: Array) -> Array:
    return 1 + np.sin(i * np.pi * p[:, 0] / 4)


def fit_from_starts(i: int, units: int, n_points: int, reach: float, n_starts: int) -> list[Any]:
    """Networks after 200 Levenberg-Marquardt steps, from the best fit to the worst."""
    p, rng, models = np.linspace(-2, 2, n_points)[:, None], np.random.default_rng(0), []
    for _ in range(n_starts):
        shapes = [(1, units), (units, 1)], [units, 1]
        coefs, intercepts = ([rng.uniform(-reach, reach, s) for s in part] for part in shapes)
        model = MLPRegressor(
            units,
            activation="logistic",
            solver="lm",
            init=(coefs, intercepts),
            standardize=False,
            max_iter=200,
            tol=0,
        )
        models.append(model.fit(p, target(i, p)))
    return sorted(models, key=lambda model: model.loss_curve_[-1])


def fit_curves(n_starts: int, picture: Path) -> Rows:
    figure, rows = new_figure(11, 9), []
    axes = figure.subplots(4, 4, sharex=True, sharey=True).ravel()
    for unused in axes[10:12]:
        unused.remove()
    for ax, (name, i, units, n_points, reach) in zip(np.delete(axes, [10, 11]), CASES, strict=True):
        models = fit_from_starts(i, units, n_points, reach, n_starts)
        losses = np.array([model.loss_curve_[-1] for model in models])
        curves = np.array([model.predict(DENSE) for model in models])
        rows.append(
            {
                "experiment": name,
                "i": i,
                "network": f"1-{units}-1",
                "starts within": reach,
                "best MSE": float(losses[0]),
                "share below 1e-3": float(np.mean(losses < 1e-3)),
                "median MSE between points": float(
                    np.median(np.mean((curves - target(i, DENSE)) ** 2, axis=1))
                ),
            }
        )
        p = np.linspace(-2, 2, n_points)[:, None]
        ax.plot(DENSE, curves[1:].T, color="tab:orange", alpha=0.3, linewidth=0.8)
        ax.plot(DENSE, curves[0], color="tab:blue")
        ax.plot(p, target(i, p), "k.", markersize=2 if n_points > 20 else 6)
        ax.set_title(f"{name}\ni = {i}, 1-{units}-1, from ±{reach}", fontsize="medium")
    axes[0].set_ylim(-0.4, 2.4)
    figure.suptitle("The training points, the best fit (blue), and the fits from other starts")
    save_figure(figure, picture)
    return rows


def nominal_network() -> tuple[MLPRegressor, Array, Array]:
    """The book's 1-2-1 network, and its own outputs as targets."""
    p = np.linspace(-2, 2, 41)[:, None]
    model = MLPRegressor(
        2,
        activation="logistic",
        output_activation="logistic",
        init=([[[10, 10]], [[1], [1]]], [[-5, 5], [-1]]),
        standardize=False,
        max_iter=0,
    )
    return model, p, model.fit(p, np.zeros(41)).predict(p)


def race_solvers(picture: Path) -> Rows:
    from fastnn.plot.training import error_surface

    problem, figure, rows = nominal_network(), new_figure(12, 5), []
    surface, (left, right) = Surface(*problem, TWO_WEIGHTS), figure.subplots(1, 2)
    limits = [(-5, 15)] * 2
    error_surface(
        *problem, TWO_WEIGHTS, limits=limits, solvers=RACERS, start=STARTS[0], max_iter=300, ax=left
    )
    for label, settings in RACERS.items():
        curves = [surface.losses(surface.path(start, LAPS, **settings)) for start in STARTS]
        epochs = [int(np.argmax(curve < GOAL)) for curve in curves if curve.min() < GOAL]
        rows.append(
            {
                "solver": label,
                f"starts of {len(STARTS)} that reach MSE {GOAL}": len(epochs),
                "their median epochs": float(np.median(epochs)) if epochs else "",
            }
        )
        lowest = np.minimum.accumulate(curves[0])
        right.loglog(np.arange(1, len(lowest)), lowest[1:])
    right.set(xlabel="epoch", ylabel="lowest mean squared error", ylim=(GOAL / 100, 0.3))
    save_figure(figure, picture)
    return rows

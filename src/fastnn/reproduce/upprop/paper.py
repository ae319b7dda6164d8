"""The paper's experiments 1 to 4."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.decomposition import PCA

import fastnn
from fastnn import UpPropagation
from fastnn._core.types import Array
from fastnn.reproduce.report import new_figure, save_figure
from fastnn.reproduce.upprop.digits import Digits, errors

SIZES = (1, 2, 4, 6, 9, 12, 16, 20, 24, 28, 32, 36, 40)
STEPS = (0, 1, 10, 100, 1000)


def run(digits: Digits, folder: Path) -> list[dict[str, Any]]:
    twos, unseen = digits.only(2)
    model = UpPropagation(9, random_state=0).fit(twos)
    save_figure(weights(model, twos), folder / "upprop-1-weights.png")
    save_figure(inversion(model, unseen[:1]), folder / "upprop-2-inversion.png")
    return [*error_against_size(digits, folder), *depth(twos, unseen, folder)]


def weights(model: UpPropagation, twos: Array) -> Any:
    figure = new_figure(7, 3.8)
    left, right = figure.subplots(1, 2)
    fastnn.plot.weight_images(model, ax=left).set_title("Weights of a 256-9 network")
    components = PCA(9, random_state=0).fit(twos).components_
    fastnn.plot.gallery(components, signed=True, ax=right).set_title("Principal components")
    return figure


def inversion(model: UpPropagation, image: Array) -> Any:
    codes = model.inversion_path(image, STEPS[-1], step_size=0.01)[STEPS, 0]
    figure = new_figure(10, 3.6)
    top, bottom = figure.subplots(2, len(STEPS) + 1, sharey="row")
    for step, code, picture, bars in zip(STEPS, codes, top, bottom, strict=False):
        generated = model.inverse_transform(code[None])
        fastnn.plot.gallery(generated, ax=picture).set_title(f"step {step}")
        bars.bar(range(1, len(code) + 1), code)
        bars.set(xticks=[1, 5, 9], xlabel="hidden variable")
    fastnn.plot.gallery(image, ax=top[-1]).set_title("unseen two")
    bottom[-1].set_axis_off()
    return figure


def error_against_size(digits: Digits, folder: Path) -> list[dict[str, Any]]:
    figure, rows = new_figure(6.5, 4.2), []
    ax = figure.subplots()
    methods = {"PCA": PCA(svd_solver="covariance_eigh"), "256-n": UpPropagation(random_state=0)}
    for colour, (name, method) in enumerate(methods.items()):
        curves = [_per_class(clone(method).set_params(n_components=n), digits) for n in SIZES]
        for n, (train, test) in zip(SIZES, curves, strict=True):
            rows.append({"experiment": 3, "model": name, "n": n, "train": train, "test": test})
        for curve, part, style in zip(
            np.transpose(curves), ("train", "test"), (":", "-"), strict=True
        ):
            ax.plot(SIZES, curve, style, color=f"C{colour}", marker=".", label=f"{name}, {part}")
    ax.set(xlabel="hidden variables or components, n", ylabel="squared error per pixel", ylim=0)
    ax.legend()
    ax.grid(alpha=0.3)
    save_figure(figure, folder / "upprop-3-error.png")
    return rows


def _per_class(model: Any, digits: Digits) -> list[float]:
    """The mean training and test error, each image encoded by the model of its own class."""
    train, test = [], []
    for digit in range(10):
        seen, unseen = digits.only(digit)
        train.append(errors(model.fit(seen), seen))
        test.append(errors(model, unseen))
    return [float(np.concatenate(part).mean()) for part in (train, test)]


def depth(twos: Array, unseen: Array, folder: Path) -> list[dict[str, Any]]:
    as_published = {"solver": "armijo", "init": "random", "alpha": 0, "max_iter": 5000, "tol": 0}
    logistic = {"hidden_layer_sizes": (25,), "activation": "logistic"}
    settings: dict[str, dict[str, Any]] = {
        "256-9, Armijo from random": as_published,
        "256-25-9 logistic, Armijo from random": as_published | logistic,
        "256-9": {},
        "256-25-9 logistic": logistic,
        "256-25-9": {"hidden_layer_sizes": (25,)},
    }
    figure, rows = new_figure(7, 4.2), []
    ax = figure.subplots()
    for name, chosen in settings.items():
        model = UpPropagation(9, random_state=0, **chosen).fit(twos)
        train, test = (float(errors(model, X).mean()) for X in (twos, unseen))
        rows.append({"experiment": 4, "model": name, "n": 9, "train": train, "test": test})
        if "activation" in chosen:
            middle = expit(model.embedding_ @ model.coefs_[0] + model.intercepts_[0])
            rows[-1]["saturated middle units"] = float(np.mean(np.abs(middle - 0.5) > 0.45))
        ax.semilogx(np.arange(model.n_iter_) + 1, np.divide(model.loss_curve_, 128), label=name)
    ax.set(xlabel="epoch", ylabel="training error per pixel, on the twos", ylim=(0, 0.2))
    ax.legend()
    ax.grid(alpha=0.3)
    save_figure(figure, folder / "upprop-4-depth.png")
    return rows

"""Compression, recognition, outliers and missing pixels, beside other methods.

Every method that makes one model per digit, and the SVM, learns from the same kind of manufactured
data: each image and seven distorted copies.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC
from tqdm.auto import tqdm

import fastnn
from fastnn import MLPRegressor, UpPropagation, UpPropagationClassifier
from fastnn._core.types import Array
from fastnn.augment import RandomAffine
from fastnn.reproduce.report import new_figure, save_figure
from fastnn.reproduce.upprop.digits import Digits, errors

AUGMENT = RandomAffine((16, 16), n_copies=7)
DEEP = UpPropagation(12, hidden_layer_sizes=(256,), augment=AUGMENT, random_state=0)
# Its rate and penalty were the best of eleven on a held-out part of the training set.
AUTOENCODER = MLPRegressor(
    (256, 12, 256),
    activation=("relu", "identity", "relu"),
    output_activation="logistic",
    standardize=False,
    solver="adam",
    batch_size=128,
    learning_rate=0.0007,
    alpha=0.3,
    max_iter=300,
    tol=0,
    random_state=0,
)
Row = dict[str, Any]


def run(digits: Digits, folder: Path) -> list[Row]:
    save_figure(_pictures(digits), folder / "upprop-manifold.png")
    experiments = generators(digits), classifiers(digits), imputers(digits, folder)
    return list(tqdm((row for rows in experiments for row in rows), unit="model"))


def generators(digits: Digits) -> Iterator[Row]:
    """One model per digit: its test error, recognition by least error, and outlier detection."""
    methods = {
        "PCA, 12": PCA(12),
        "PCA, 36": PCA(36),
        "autoencoder 256-256-12-256-256": AUTOENCODER,
        "up-propagation 256-256-12": DEEP,
    }
    X, y = digits.X_test, digits.y_test
    for name, method in methods.items():
        errors_and_scores = [_explain(clone(method), digits.only(c)[0], X) for c in range(10)]
        error, score = np.transpose(errors_and_scores, (1, 2, 0))
        aurocs = {f"AUROC {c}": float(roc_auc_score(y == c, score[:, c])) for c in range(10)}
        yield {
            "model": name,
            "error per pixel": float(error[np.arange(len(y)), y].mean()),
            "misclassified": float(np.mean(error.argmin(axis=1) != y)),
            "mean AUROC": float(np.mean(list(aurocs.values()))),
            **aurocs,
        }


def _explain(model: Any, seen: Array, X: Array) -> tuple[Array, Array]:
    """Fit, and return the errors and the scores of X."""
    if not isinstance(model, UpPropagation):
        seen = _with_copies(seen)
    if isinstance(model, MLPRegressor):
        error = np.mean((model.fit(seen, seen).predict(X) - X) ** 2, axis=1)
        return error, -error
    return errors(model.fit(seen), X), model.score_samples(X)


def classifiers(digits: Digits) -> Iterator[Row]:
    X, y = digits.X_train, digits.y_train
    methods = {
        "classifier, per class": (UpPropagationClassifier(DEEP), X),
        "classifier, joint": (UpPropagationClassifier(DEEP, strategy="joint"), X),
        "RBF SVM": (SVC(C=10, cache_size=2000), _with_copies(X)),
    }
    for name, (model, rows) in methods.items():
        start = time.perf_counter()
        accuracy = model.fit(rows, np.resize(y, len(rows))).score(digits.X_test, digits.y_test)
        yield {"model": name, "misclassified": 1 - accuracy, "seconds": time.perf_counter() - start}


def imputers(digits: Digits, folder: Path) -> Iterator[Row]:
    """One model for all digits, and half of the test pixels missing at random."""
    missing = np.random.default_rng(0).random(digits.X_test.shape) < 0.5
    holed = np.where(missing, np.nan, digits.X_test)
    methods = {
        "KNNImputer": KNNImputer(),
        "imputing, 256-40": UpPropagation(40, random_state=0),
        "imputing, 256-256-40": clone(DEEP).set_params(n_components=40),
    }
    pictures = {"unseen digits": digits.X_test, "half missing": holed}
    for name, model in methods.items():
        start = time.perf_counter()
        model.fit(digits.X_train)
        pictures[name] = getattr(model, "impute", model.transform)(holed)
        error = float(np.mean((pictures[name] - digits.X_test)[missing] ** 2))
        yield {"model": name, "error per pixel": error, "seconds": time.perf_counter() - start}
    figure = new_figure(10, 5.2)
    for ax, (name, images) in zip(figure.subplots(len(pictures)), pictures.items(), strict=True):
        fastnn.plot.gallery(images[:14], n_columns=14, ax=ax).set_title(name, loc="left")
    save_figure(figure, folder / "upprop-missing.png")


def _with_copies(X: Array) -> Array:
    return np.vstack([X, AUGMENT(X, rng=0)])


def _pictures(digits: Digits) -> Any:
    figure = new_figure(9, 4.8)
    left, right = figure.subplots(1, 2)
    flat = UpPropagation(2, hidden_layer_sizes=(64, 128), random_state=0).fit(digits.X_train)
    fastnn.plot.manifold(flat, size=12, ax=left).set_title("All digits on two hidden variables")
    samples = clone(DEEP).fit(digits.only(2)[0]).sample(144)
    fastnn.plot.gallery(samples, ax=right).set_title("Samples from a model of the twos")
    return figure

"""Input as users have it: data frames, bytes, and labels in words."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier

from bench.sweep.cases import Race, case
from fastnn import AdalineClassifier, CompetitiveLayer, UpPropagation


@case(most_values=5_000_000)
def kinds(X, y, rng):
    frame, words = pd.DataFrame(X).add_prefix("x"), pd.Series(y).map("class {}".format)
    tables = {
        "frame": frame,
        "mixed frame": frame.astype({"x0": int}),
        "bytes": np.uint8(np.clip(10 * X + 128, 0, 255)),
    }
    for kind, table in tables.items():
        options = {"init": np.asarray(table[:8], float), "max_iter": 5, "tol": 0}
        for ours, peer, method in [
            (AdalineClassifier("exact"), RidgeClassifier(1e-6, solver="cholesky"), "predict"),
            (CompetitiveLayer(8, **options), KMeans(8, **options), "predict"),
            (
                UpPropagation(1, standardize=False, output_activation="identity"),
                PCA(1),
                "transform",
            ),
        ]:
            for name, arguments in ("fit", (table, words)), (method, (table,)):
                calls = [partial(getattr(model, name), *arguments) for model in (ours, peer)]
                label = f"{type(ours).__name__} {name} {kind}"
                yield Race(label, calls[0], type(peer).__name__, calls[1], has_reference=False)

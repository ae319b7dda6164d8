"""Input as users have it: data frames, bytes, and labels in words."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier

from bench.sweep.cases import Race, case
from fastnn import AdalineClassifier, CompetitiveLayer, UpPropagation


@case(most_values=2_000_000)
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
            race = partial(Race, peer_name=type(peer).__name__, has_reference=False)
            for name, arguments in ("fit", (table, words)), (method, (table,)):
                models = [clone(model).fit(table[:999], words[:999]) for model in (ours, peer)]
                calls = [partial(getattr(model, name), *arguments) for model in models]
                yield race(f"{type(ours).__name__} {name} {kind}", calls[0], peer=calls[1])

"""A small example of every model, and one way to train and to question each."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor

import fastnn
from fastnn._core.catalog import MODELS
from fastnn.augment import RandomAffine

BINARY = ("ART1", "HammingNetwork", "Hopfield")
ASSOCIATORS = ("HebbAssociator", "Instar", "Outstar")
COLUMNS = [f"pixel {i}" for i in range(12)]
every_model = pytest.mark.parametrize("name", MODELS)


def make(name):
    affine = RandomAffine((3, 4), n_copies=1)
    generative = {"n_components": 2, "max_iter": 5, "random_state": 0}
    model = getattr(fastnn, name)()
    wanted = {
        "SelfOrganizingMap": {"shape": (2, 3), "standardize": True},
        "CompetitiveLayer": {"n_units": 3, "mode": "online", "conscience": 0.01},
        "LVQClassifier": {"rule": "gmlvq"},
        "LMSFilter": {"n_taps": 4},
        "MLPClassifier": {"hidden_layer_sizes": (3,), "solver": "adam", "augment": affine},
        "MLPRegressor": {"hidden_layer_sizes": [3, 2], "solver": "lbfgs"},
        "UpPropagation": {**generative, "hidden_layer_sizes": (4,), "augment": affine},
        "UpPropagationClassifier": {"estimator": fastnn.UpPropagation(**generative)},
    }.get(name, {})
    common = {"max_iter": 5, "random_state": 0}
    return model.set_params(**{k: v for k, v in common.items() if k in model.get_params()} | wanted)


def examples(name, seed=0):
    """Inputs as an array, and whatever else the model learns from."""
    rng = np.random.default_rng(seed)
    X = rng.random((3 if name == "Hopfield" else 30, len(COLUMNS)))
    if name == "LMSFilter":
        return X[:, 0], np.convolve(X[:, 0], [1, -0.5])[:-1]
    model, y = getattr(fastnn, name)(), None
    if is_classifier(model):
        y = np.resize(np.array(["setosa", "Café", "007"], object), len(X))
    elif is_regressor(model) or name in ASSOCIATORS:
        y = (X[:, :2] > 0.5).astype(float)
    return (X > 0.5).astype(float) if name in BINARY else X, y


def named(X):
    return pd.DataFrame(X, columns=COLUMNS) if X.ndim == 2 else X


def train(model, X, y, method="fit"):
    if hasattr(model, "process"):
        model.process(X, y)
    elif type(model).__name__ in ASSOCIATORS:
        getattr(model, method)(X, unconditioned=y)
    else:
        getattr(model, method)(X, y)
    return model


def fitted(name):
    X, y = examples(name)
    return train(make(name), named(X), y)


def train_on(model):
    """More training on new rows, in each way that the model offers."""
    X, y = examples(type(model).__name__, seed=1)
    if "warm_start" in model.get_params():
        train(model.set_params(warm_start=True), named(X), y)
    if hasattr(model, "partial_fit") or hasattr(model, "process"):
        if getattr(model, "solver", None) == "lbfgs":
            model.set_params(solver="adam")
        train(model, named(X), y, "partial_fit")
    return model


def answers(model):
    """What each of the model's methods says of some new rows."""
    X, y = examples(type(model).__name__, seed=2)
    if hasattr(model, "process"):
        return {"process": copy.deepcopy(model).process(X, y, adapt=False)[0]}
    methods = ("predict", "predict_proba", "decision_function", "transform")
    return {name: getattr(model, name)(named(X)) for name in methods if hasattr(model, name)}

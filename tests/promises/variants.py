"""Every model in each of its main modes, with data of any size and all its public methods."""

import copy
import inspect
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor

import fastnn
from fastnn._core.catalog import MODELS, build_model
from fastnn.feedforward.multilayer.solvers import SOLVERS
from tests.zoo import ASSOCIATORS, BINARY, train

LOGISTIC, DEEP = {"output_activation": "logistic"}, {"hidden_layer_sizes": (5,)}
MAP, ONLINE = {"shape": (2, 4)}, {"mode": "online"}
LVQ_RULES = ("glvq", "lvq1", "lvq2", "lvq2.1", "lvq3", "olvq1", "gmlvq")
TUNED = {"fine_tuning_epochs": 2, "estimator__max_iter": 4}
MODES = {
    "UpPropagation": {
        "logistic": LOGISTIC,
        "pca": {"output_activation": "identity"},
        "deep": {**DEEP, "batch_size": 16, "n_starts": 2},
        "armijo": {**LOGISTIC, "solver": "armijo", "positive": True},
        "online": {**LOGISTIC, "solver": "online"},
    },
    "UpPropagationClassifier": {
        "per_class": {**TUNED, "estimator__output_activation": "logistic"},
        "joint": {**TUNED, "strategy": "joint", "estimator__hidden_layer_sizes": (5,)},
    },
    "MLPRegressor": {"auto": {}} | {name: {**DEEP, "solver": name} for name in SOLVERS},
    "MLPClassifier": {
        "auto": {},
        "noisy": {**DEEP, "solver": "adam", "input_noise": 0.1, "early_stopping": True},
        "restarts": {**DEEP, "solver": "scg", "n_init": 2},
    },
    "Adaline": {"lms": {}, "exact": {"solver": "exact"}},
    "AdalineClassifier": {"lms": {}, "exact": {"solver": "exact"}},
    "LMSFilter": {"normalized": {}, "plain": {"normalized": False, "step_size": 0.001}},
    "Hopfield": {
        "auto": {},
        "sync": {"rule": "hebb", "update": "sync"},
        "storkey": {"rule": "storkey"},
    },
    "LinearAssociator": {"pinv": {}, "hebb": {"rule": "hebb"}},
    "HebbAssociator": {"decay": {"decay": 0.1}},
    "Instar": {"slow": {"learning_rate": 0.5}},
    "Outstar": {"slow": {"learning_rate": 0.01}},
    "CompetitiveLayer": {
        "batch": {},
        "cosine": {"metric": "cosine"},
        "conscience": {**ONLINE, "conscience": 0.01},
        "dot": {**ONLINE, "metric": "dot", "init": "sample"},
    },
    "SelfOrganizingMap": {
        "batch": {},
        "torus": {**MAP, "topology": "hexagonal", "toroidal": True, "standardize": True},
        "online": {**MAP, **ONLINE},
        "bubble": {**MAP, **ONLINE, "neighborhood": "bubble", "metric": "manhattan"},
    },
    "LVQClassifier": {rule: {"rule": rule} for rule in LVQ_RULES},
    "ART1": {"shuffled": {"shuffle": True}},
}
TRAINING = ("fit", "partial_fit", "fit_predict", "process", "reset")
# What the methods take that do not take the rows alone.
ARGUMENTS = {
    "score": lambda model, X, y: (X, y),
    "unit_labels": lambda model, X, y: (X, np.arange(np.shape(X)[0]) % 2),
    "inverse_transform": lambda model, X, y: (model.transform(X),),
    "inversion_path": lambda model, X, y: (X, 2),
    "competition_path": lambda model, X, y: (X if sparse.issparse(X) else X[:1],),
    "sample": lambda model, X, y: (3,),
    "u_matrix": lambda model, X, y: (),
}


class Variant(NamedTuple):
    name: str
    mode: str
    settings: dict

    def __repr__(self):
        return f"{self.name}-{self.mode}"

    def takes(self, *parameters):
        return set(parameters) <= set(inspect.signature(getattr(fastnn, self.name)).parameters)

    def make(self, **changes):
        """Of the `changes`, those that the model has no parameter for are left out."""
        wanted = {"max_iter": 4, "random_state": 0} | self.settings | changes
        kept = {k: v for k, v in wanted.items() if self.takes(k.partition("__")[0])}
        return build_model(self.name, kept)

    def data(self, n_rows=36, n_columns=10, dtype=float, seed=0):
        """Values from 0 to 1 in three loose clusters, and what else the model learns from."""
        rng, groups = np.random.default_rng(seed), np.arange(n_rows) % 3
        X = (rng.random((3, n_columns))[groups] + rng.random((n_rows, n_columns))) / 2
        X, y = (X.round() if self.name in BINARY else X).astype(dtype), None
        model = getattr(fastnn, self.name)()
        if self.name == "LMSFilter":
            y = X - np.roll(X, 1, axis=0)
        elif is_classifier(model):
            y = groups
        elif is_regressor(model) or self.name in ASSOCIATORS:
            y = np.eye(3, 2, dtype=dtype)[groups]
        return X, y

    def fitted(self, **changes):
        return train(self.make(**changes), *self.data())


VARIANTS = [
    Variant(name, *mode) for name in MODELS for mode in MODES.get(name, {"default": {}}).items()
]
MAIN_VARIANTS = [next(v for v in VARIANTS if v.name == name) for name in MODELS]


def every(condition=lambda variant: True, among=VARIANTS):
    return pytest.mark.parametrize("variant", list(filter(condition, among)), ids=repr)


def has_epochs(variant):
    return variant.takes("callback") and variant.mode not in ("pca", "exact")


def questions(model):
    """Each public method that leaves the model as it is, as a function of (X, y)."""
    if hasattr(model, "process"):
        return {"process": lambda X, y: copy.deepcopy(model).process(X, y, adapt=False)}

    def ask(name):
        arguments = ARGUMENTS.get(name, lambda model, X, y: (X,))
        return lambda X, y: getattr(model, name)(*arguments(model, X, y))

    return {
        name: ask(name)
        for name, method in inspect.getmembers(type(model), inspect.isfunction)
        if method.__module__.startswith("fastnn")
        and not name.startswith(("_", "fit", "get_", "set_", "cluster_units", *TRAINING))
        and hasattr(model, name)
    }


def answers(model, X, y):
    return {name: question(X, y) for name, question in questions(model).items()}


def parts(value):
    """A container's items by key, where a model's are its fitted attributes; otherwise None."""
    if isinstance(value, BaseEstimator):
        return {name: part for name, part in vars(value).items() if name.endswith("_")}
    if isinstance(value, np.random.Generator):
        return {"state": str(value.bit_generator.state)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None


def leaves(value, path=()):
    """All the arrays, numbers and strings in a model or an answer, by their paths."""
    if (items := parts(value)) is None:
        return {path: value}
    return {k: v for key, item in items.items() for k, v in leaves(item, (*path, key)).items()}


def assert_same(found, wanted, but=()):
    """Models or answers, bit for bit."""
    found, wanted = (
        {path: leaf for path, leaf in leaves(value).items() if not set(path) & set(but)}
        for value in (found, wanted)
    )
    assert found.keys() == wanted.keys()
    for path, leaf in wanted.items():
        assert np.array_equal(found[path], leaf), path

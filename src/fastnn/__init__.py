"""The classical neural networks, on vectorised and threaded Cython kernels."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, because scikit-learn takes a second to import.
_HOMES = {
    "generative": ["UpPropagation", "UpPropagationClassifier"],
    "feedforward.multilayer": ["MLPClassifier", "MLPRegressor"],
    "feedforward.adaline": ["Adaline", "AdalineClassifier"],
    "feedforward.perceptron": ["Perceptron"],
    "feedforward.lms_filter": ["LMSFilter"],
    "associative": ["HebbAssociator", "Hopfield", "Instar", "LinearAssociator", "Outstar"],
    "competitive.layer": ["CompetitiveLayer"],
    "competitive.som": ["SelfOrganizingMap"],
    "competitive.hamming": ["HammingNetwork"],
    "competitive.lvq": ["LVQClassifier"],
    "competitive.art": ["ART1"],
    "model_files": ["load", "save"],
    "_core.config": ["show_config"],
    "_core.epochs": ["DivergenceError"],
    "_core.kernels": ["use_kernels"],
}
_MODULES = ("augment", "datasets", "experiments", "plot", "reference")
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"fastnn.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'fastnn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastnn.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]

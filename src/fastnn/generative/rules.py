"""The values that `UpPropagation`'s parameters may take."""

from fastnn._core import parameters as rule
from fastnn._core.manufactured import AUGMENT
from fastnn._core.network import ACTIVATION, LAYER_RULES

INVERSION_RULES = LAYER_RULES | {
    "n_starts": rule.AUTO | rule.integer(1),
    "inversion_max_iter": rule.integer(0),
    "inversion_tol": rule.NON_NEGATIVE,
    "positive": rule.BOOLEAN,
}
RULES = INVERSION_RULES | {
    "n_components": rule.NONE | rule.integer(1),
    "output_activation": rule.AUTO | ACTIVATION,
    "solver": rule.one_of("auto", "adam", "armijo", "online"),
    "alpha": rule.AUTO | rule.NON_NEGATIVE,
    "code_alpha": rule.AUTO | rule.NON_NEGATIVE,
    "standardize": rule.AUTO | rule.BOOLEAN,
    "augment": AUGMENT,
    "init": rule.one_of("pca", "random") | rule.WEIGHTS,
    "learning_rate": rule.AUTO | rule.POSITIVE,
    "batch_size": rule.one_of("auto", None) | rule.integer(1),
    "schedule_epochs": rule.NONE | rule.integer(1),
}

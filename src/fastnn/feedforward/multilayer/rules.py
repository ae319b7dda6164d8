"""The values that each parameter may take."""

from collections.abc import Mapping

from fastnn._core.manufactured import AUGMENT
from fastnn._core.network import LAYER_RULES, OUTPUT_ACTIVATIONS
from fastnn._core.optimizers.conjugate import BETAS
from fastnn._core.parameters import (
    AUTO,
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    WEIGHTS,
    instance_of,
    integer,
    number,
    one_of,
    sequence_of,
)
from fastnn.feedforward.multilayer.solvers import SOLVERS

BELOW_ONE = number(0, 1, ends="[)")
FRACTION = number(0, 1, ends="()")

RULES = {
    **{name: AUTO | rule for name, rule in LAYER_RULES.items()},
    "output_activation": one_of("auto", *OUTPUT_ACTIVATIONS),
    "loss": one_of("squared_error", "cross_entropy"),
    "solver": one_of("auto", *SOLVERS),
    "alpha": AUTO | NON_NEGATIVE,
    "tol": BELOW_ONE,
    "n_iter_no_change": AUTO | integer(1),
    "target_loss": NONE | NON_NEGATIVE,
    "batch_size": AUTO | NONE | integer(1),
    "learning_rate": AUTO | POSITIVE,
    "momentum": AUTO | BELOW_ONE,
    "beta_1": BELOW_ONE,
    "beta_2": BELOW_ONE,
    "rate_increase": number(1),
    "rate_decrease": FRACTION,
    "max_error_increase": NON_NEGATIVE,
    "cg_beta": one_of(*BETAS),
    "line_search": one_of("armijo", "golden"),
    "damping": POSITIVE,
    "damping_factor": number(1.1),
    "standardize": AUTO | BOOLEAN,
    "init": one_of("auto", "uniform", "nguyen_widrow") | sequence_of(WEIGHTS, 2),
    "n_init": integer(1),
    "input_noise": NON_NEGATIVE,
    "augment": AUGMENT,
    "early_stopping": AUTO | BOOLEAN,
    "validation_fraction": FRACTION,
    "class_weight": one_of(None, "balanced") | instance_of("a dict of weights", Mapping),
}

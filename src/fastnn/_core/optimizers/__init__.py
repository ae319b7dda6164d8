"""Full-batch solvers, over a flat vector and an `objective(x, gradient) -> value`.

A solver holds its settings only. What it learns on the way is in its `memory`, a dict of plain
data, so that a run can be stored and resumed.
"""

from fastnn._core.optimizers.adaptive import Rprop, VariableRate
from fastnn._core.optimizers.conjugate import ConjugateGradient, Lbfgs, ScaledConjugateGradient
from fastnn._core.optimizers.damped import BayesianRegularization, Damped
from fastnn._core.optimizers.search import Memory, Search, Solver

__all__ = [
    "BayesianRegularization",
    "ConjugateGradient",
    "Damped",
    "Lbfgs",
    "Memory",
    "Rprop",
    "ScaledConjugateGradient",
    "Search",
    "Solver",
    "VariableRate",
]

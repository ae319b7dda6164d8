"""Associative memories."""

from fastnn.associative.associators import HebbAssociator, Instar, Outstar
from fastnn.associative.capacity import bit_error_probability, critical_load, max_load, max_patterns
from fastnn.associative.hopfield import Hopfield, UnstablePatternWarning
from fastnn.associative.linear_associator import LinearAssociator
from fastnn.associative.recall import Recall

__all__ = [
    "HebbAssociator",
    "Hopfield",
    "Instar",
    "LinearAssociator",
    "Outstar",
    "Recall",
    "UnstablePatternWarning",
    "bit_error_probability",
    "critical_load",
    "max_load",
    "max_patterns",
]

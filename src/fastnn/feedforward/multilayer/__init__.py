"""Multilayer networks, trained by backpropagation."""

from fastnn.feedforward.multilayer.classifier import MLPClassifier
from fastnn.feedforward.multilayer.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]

"""Up-propagation: a generative network that encodes by inverting itself."""

from fastnn.generative.classifier import UpPropagationClassifier
from fastnn.generative.up_propagation import UpPropagation

__all__ = ["UpPropagation", "UpPropagationClassifier"]

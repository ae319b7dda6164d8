"""Names for annotations."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Callback: TypeAlias = Callable[[Any, int], bool | None]
# objective(x, gradient) fills the gradient and returns the value.
Objective: TypeAlias = Callable[[Array, Array], float]

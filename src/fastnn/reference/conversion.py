"""Tables of any type and layout, copied into rows of reals."""

from typing import Any

import numpy as np

from fastnn._core.types import Array


def in_rows(table: Any, team: object) -> Array:
    return np.ascontiguousarray(table)

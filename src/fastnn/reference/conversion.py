"""Tables of any type and layout, copied into rows of reals."""

import numpy as np

from fastnn._core.types import Array


def in_rows(parts: list[Array], dtype: np.dtype, team: object) -> Array:
    return np.ascontiguousarray(np.hstack(parts), dtype)

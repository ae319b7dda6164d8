"""A fit that fails leaves the model as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def all_or_nothing(model: Any) -> Iterator[None]:
    """If the block raises an error, put the model's attributes back. Ctrl-C keeps the progress.

    The block must replace the arrays that it finds on the model, not write into them.
    """
    before = dict(vars(model))
    curve = before.get("loss_curve_", [])
    n_epochs = len(curve)
    try:
        yield
    except BaseException as error:
        if isinstance(error, Exception) or getattr(model, "stop_reason_", None) != "interrupted":
            vars(model).clear()
            vars(model).update(before)
            del curve[n_epochs:]
        raise

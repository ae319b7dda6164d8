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
    curve, rng = before.get("loss_curve_", []), before.get("rng_")
    n_epochs, position = len(curve), rng and rng.bit_generator.state
    if before.get("stop_reason_") == "interrupted":
        model.stop_reason_ = "max_iter"  # an earlier Ctrl-C must not pass for this block's
    try:
        yield
    except BaseException as error:
        if isinstance(error, Exception) or getattr(model, "stop_reason_", None) != "interrupted":
            vars(model).clear()
            vars(model).update(before)
            del curve[n_epochs:]
            if rng:
                rng.bit_generator.state = position
        raise

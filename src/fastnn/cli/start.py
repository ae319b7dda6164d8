"""Shortening the start and the end of the command's own process, which are most of a small job."""

import atexit
import gc
import sys


class WithoutPandas:
    """scikit-learn and Arrow import pandas if they can, which takes a fifth of the start."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command does without pandas", name=name)


def hasten(needs_pandas: bool) -> None:
    # The imports make some 300,000 objects, none of them garbage, and each collection visits all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if not needs_pandas:
        sys.meta_path.insert(0, WithoutPandas)  # type: ignore[arg-type]

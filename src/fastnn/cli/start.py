"""Shortening the start and the end of the command's own process, which are most of a small job."""

import atexit
import gc
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from typing import Any

# These are imported in case of need, mostly by scikit-learn, which takes half of the start.
SELDOM_USED = {"scipy.stats", "scipy.special", "numpy.f2py", "numpy.testing", "pyarrow.parquet"}


class SparingFinder:
    """Runs a seldom used module at its first use, and may hide pandas from those who try for it."""

    def __init__(self, needs_pandas: bool) -> None:
        self.needs_pandas = needs_pandas

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name == "pandas" and not self.needs_pandas:
            raise ModuleNotFoundError("this command does without pandas", name=name)
        spec = PathFinder.find_spec(name, path) if name in SELDOM_USED else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


def hasten(needs_pandas: bool) -> None:
    # The imports make some 100,000 objects, none of them garbage, and each collection visits all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.meta_path.insert(0, SparingFinder(needs_pandas))

"""The choice between the builds of the kernels and their NumPy reference."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from fastnn._kernels.processor import instruction_sets


@cache
def available_kernels() -> tuple[str, ...]:
    """The kernel sets that were built and that this processor runs, slowest first."""
    built = [name for name in instruction_sets() if find_spec(f"fastnn._kernels.columns_{name}_32")]
    if not built:
        raise ImportError("fastnn has no compiled kernels for this processor: reinstall it")
    return ("reference", *built)


def _checked(name: str) -> str:
    if name not in available_kernels():
        raise ValueError(
            f"The kernels {name!r} are not available here; choose from {available_kernels()}."
        )
    return name


_DEFAULT = _checked(os.environ.get("FASTNN_KERNELS") or available_kernels()[-1])
_active = ContextVar("kernels", default=_DEFAULT)


def active_kernels() -> str:
    return _active.get()


@contextmanager
def use_kernels(name: str) -> Iterator[None]:
    """Use the named kernels in this thread, for the length of a ``with`` block.

    Parameters
    ----------
    name : {"reference", "baseline", "avx2", "avx512"}
        The default is the environment variable ``FASTNN_KERNELS`` at import, or else the fastest
        set that the processor runs.
    """
    token = _active.set(_checked(name))
    try:
        yield
    finally:
        _active.reset(token)


def kernels(module: str, dtype: Any) -> ModuleType:
    """The active build of a kernel module, for float32 or float64 arrays."""
    return _load(module, _active.get(), dtype)


@cache
def _load(module: str, kernel_set: str, dtype: Any) -> ModuleType:
    if kernel_set == "reference":
        return import_module(f"fastnn.reference.{module}")
    return import_module(f"fastnn._kernels.{module}_{kernel_set}_{8 * np.dtype(dtype).itemsize}")

"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of fastnn's extras provides, or say how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error.name} is not installed. It comes with fastnn's extra '{extra}': "
            f'run pip install ".[{extra}]" in a clone of fastnn.',
            name=error.name,
        ) from error

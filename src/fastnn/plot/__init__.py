"""Pictures of fitted models. Each function draws on `ax`, or on a new figure, and returns it."""

from importlib import import_module
from pkgutil import iter_modules

from fastnn._core.extras import import_extra

import_extra("matplotlib", "plot")

for _found in iter_modules(__path__):
    _module = import_module(f"{__name__}.{_found.name}")
    globals().update({name: getattr(_module, name) for name in getattr(_module, "__all__", ())})

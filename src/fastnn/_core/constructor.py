"""An estimator's `__init__`, which only stores its parameters, written from their declarations."""

from dataclasses import dataclass, field
from inspect import get_annotations
from typing import Any, ClassVar, TypeVar, dataclass_transform, get_origin

T = TypeVar("T", bound=type)


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def constructor(cls: T) -> T:
    """As `dataclass`, but the class does not become one.

    Dask takes a dataclass for the sum of its fields, and would rebuild a fitted model unfitted.
    """
    declared = {
        name: kind
        for name, kind in get_annotations(cls).items()
        if ClassVar not in (kind, get_origin(kind))
    }
    defaults = {name: vars(cls)[name] for name in declared if name in vars(cls)}
    for name in defaults:
        delattr(cls, name)
    inherited = getattr(cls, "_declared", object)
    twin: Any = dataclass(
        type(cls.__name__, (inherited,), {"__annotations__": declared, **defaults})
    )
    cls._declared, cls.__init__ = twin, twin.__init__  # type: ignore[attr-defined, misc]
    return cls

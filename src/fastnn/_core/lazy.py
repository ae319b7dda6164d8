"""Dask arrays as input: answered block by block, or refused, but never pulled into memory."""

import operator
import pickle
import warnings
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial, wraps
from inspect import isfunction, signature
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastnn._core.types import Array

T = TypeVar("T", bound=type)
ROW_BY_ROW = (
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "inverse_transform",
    "impute",
    "score_samples",
    "reconstruction_error",
)


def is_dask(X: Any) -> bool:
    # An xarray has the method even when it holds a NumPy array.
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


def refuse_dask(model: Any, X: Any) -> None:
    if not is_dask(X):
        return
    method = next((name for name in ("partial_fit", "process") if hasattr(model, name)), None)
    advice = f"Call {method} on each of its blocks, as in `for block in X.blocks: "
    advice += f"model.{method}(block.compute(), ...)`, or pass"
    raise TypeError(
        f"{type(model).__name__} does not take a Dask array here, because that would pull all of "
        f"it into memory. {advice if method else 'It has no partial_fit, so pass'} X.compute() "
        f"if it fits."
    )


def whole_rows(X: Any) -> Any:
    """X with one block across."""
    if not hasattr(X, "rechunk"):
        raise TypeError("Pass a Dask array: a DataFrame's to_dask_array(), or an xarray's data.")
    if X.ndim != 2 or np.isnan(X.shape[1]):
        raise ValueError(f"X must have rows, and a known number of columns; got {X.shape}.")
    return X.rechunk({1: -1})


def lazy_on_dask(cls: T) -> T:
    """Make the row-by-row methods that a class defines answer a Dask array with one."""
    for name in ROW_BY_ROW:
        if isfunction(method := vars(cls).get(name)):
            setattr(cls, name, _lazy(method))
    return cls


def _lazy(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def answer(self: Any, X: Any, *more: Any, **named: Any) -> Any:
        if type(X) is np.ndarray and not more and not named:  # one row takes only microseconds
            return method(self, X)
        if not is_dask(X):
            return method(self, X, *more, **named)
        _, _, *others = signature(method).bind(self, X, *more, **named).args
        return _map_blocks(self, method.__name__, whole_rows(X), others)

    return answer


def _map_blocks(model: Any, method: str, X: Any, others: list[Any]) -> Any:
    """`others` are further arguments with a row for each row of X."""
    import dask.array as da

    tables = [X]
    for other in (da.asarray(other) for other in others if other is not None):
        tables.append((other[:, None] if other.ndim == 1 else other).rechunk((X.chunks[0], -1)))
    # One row shows the result's type and width, and raises now what every block would raise.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        probe = getattr(model, method)(*(np.zeros((1, t.shape[1]), t.dtype) for t in tables))
    empty = np.asarray(probe)[:0]
    return da.map_blocks(
        operator.call,
        shared(partial(_answer_block, _for_tasks(model), method, empty)),
        *tables,
        name=f"{method}-{uuid4().hex}",
        chunks=(X.chunks[0], *empty.shape[1:]),
        drop_axis=[] if empty.ndim == 2 else 1,
        meta=empty,
    )


def shared(function: Callable[..., Any]) -> Any:
    """A function with its data as one task, so that each worker is sent them once.

    They travel pickled, because arrays that Dask carries arrive unaligned, which kernels forbid.
    """
    from cloudpickle import dumps
    from dask import delayed

    return delayed(partial(partial, _call_pickled, dumps(function)))()


def _call_pickled(function: bytes, *arguments: Any) -> Any:
    return pickle.loads(function)(*arguments)


def _for_tasks(model: Any) -> Any:
    """A copy that later training leaves alone. It takes one thread, as Dask runs a task on each."""
    bare = copy(model)
    for name in ("labels_", "embedding_", "feature_names_in_", "_sklearn_output_config"):
        vars(bare).pop(name, None)
    vars(bare).update(
        {k: v for k, v in {"n_threads": 1, "callback": None}.items() if k in vars(bare)}
    )
    if hasattr(bare, "estimators_"):
        bare.estimators_ = [_for_tasks(each) for each in bare.estimators_]
    return deepcopy(bare)


def _answer_block(model: Any, method: str, empty: Array, X: Any, *others: Any) -> Array:
    return np.asarray(getattr(model, method)(X, *others)) if X.shape[0] else empty

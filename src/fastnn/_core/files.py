"""Writing a file whole or not at all, and working on its parts side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from fastnn._core.threads import available_cores

T = TypeVar("T")
MOST_THREADS = 8  # one thread reads or writes the file, and it cannot serve more


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name for a draft, which takes the place of `path` if the block succeeds."""
    if path.is_symlink():  # the link stays, and its target is replaced
        path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a plain file, and is not replaced by one.")
    draft = path.with_name(f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = str(path)
        raise


def threaded_map(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """In order, and only a few items ahead of the caller, which bounds the memory."""
    rest, n_threads = iter(items), min(available_cores(), MOST_THREADS)
    first = list(islice(rest, 2))
    if min(len(first), n_threads) < 2:
        yield from map(function, chain(first, rest))
        return
    with ThreadPoolExecutor(n_threads) as pool:
        futures = (pool.submit(function, item) for item in chain(first, rest))
        pending = deque(islice(futures, 2 * n_threads))
        while pending:
            pending.extend(islice(futures, 1))
            yield pending.popleft().result()

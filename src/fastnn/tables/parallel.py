"""Working on the blocks of a file side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from fastnn._core.threads import available_cores

T = TypeVar("T")
MOST_THREADS = 8  # one thread reads or writes the file, and it cannot serve more


def threaded_map(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """In order, and only a few items ahead of the caller, which bounds the memory."""
    rest, n_threads = iter(items), min(available_cores(), MOST_THREADS)
    first = list(islice(rest, 2))
    if min(len(first), n_threads) < 2:
        yield from map(function, chain(first, rest))
        return
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in chain(first, rest):
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)

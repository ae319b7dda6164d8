"""How many threads to use, and keeping BLAS's own out of their way."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from numbers import Integral
from threading import Lock, Thread
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from fastnn._core.types import Array
from fastnn._kernels.team import Team

__all__ = ["Team", "available_cores", "interruptible", "serial_blas", "thread_team", "threaded_map"]

T = TypeVar("T")
MOST_THREADS = 1024
MOST_FILE_THREADS = 8  # one thread reads or writes the file, and it cannot serve more
LARGE_MATRIX = 500_000  # entries, which take about 0.1 s to decompose


def available_cores() -> int:
    """The cores that affinity, cgroups and ``OMP_NUM_THREADS`` leave to this process."""
    affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    cores = _cores_within_quota(len(affinity))
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@cache
def _cores_within_quota(affinity_size: int) -> int:
    """Reading the cgroup's files is slow, so it is redone only when the affinity changes."""
    return joblib.cpu_count()


def thread_team(n_threads: int | None) -> Team:
    """The threads that kernels run on, to be used in a ``with`` block. None means every core."""
    if n_threads is None:
        return Team(available_cores)
    if not isinstance(n_threads, Integral) or n_threads < 1:
        raise ValueError(f"n_threads must be None or an integer of 1 or more; got {n_threads!r}.")
    return Team(min(int(n_threads), MOST_THREADS))


def threaded_map(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """For a file's parts: in order, and only a few ahead of the caller, which bounds the memory."""
    rest, n_threads = iter(items), min(available_cores(), MOST_FILE_THREADS)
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


class _SerialBlas:
    """BLAS's limit is one for the process, so it holds until the last thread has left."""

    def __init__(self) -> None:
        self.lock, self.users, self.limit = Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limit.enter_context(_blas().limit(limits=1))
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limit.close()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries already loaded)

    return ThreadpoolController().select(user_api="blas")


# Threaded BLAS gives other bits at other thread counts, and spins on our cores after each call.
serial_blas = _SerialBlas()
os.register_at_fork(after_in_child=lambda: setattr(serial_blas, "lock", Lock()))


def interruptible(function: Callable[..., Any], *matrices: Array) -> Any:
    """Call NumPy's linear algebra, which looks for no Ctrl-C, so that the caller still can.

    Large work goes to a thread, which Ctrl-C leaves to run out unheeded. SciPy's functions cannot
    be treated so, because they keep the GIL.
    """
    result: Future[Any] = Future()

    def work() -> None:
        try:
            with serial_blas():
                result.set_result(function(*matrices))
        except Exception as error:
            result.set_exception(error)

    if sum(matrix.size for matrix in matrices) < LARGE_MATRIX:
        with serial_blas():
            return function(*matrices)
    thread = Thread(target=copy_context().run, args=(work,), daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.03)  # the signal may have gone to another thread
    return result.result()

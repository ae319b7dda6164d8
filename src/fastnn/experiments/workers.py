"""Where runs are done: in processes on this machine, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from itertools import islice
from multiprocessing import resource_tracker
from threading import Thread, current_thread, main_thread
from typing import Any, TypeAlias

from joblib.externals import loky
from threadpoolctl import threadpool_limits

import fastnn
from fastnn._core.extras import import_extra
from fastnn._core.threads import available_cores
from fastnn.experiments.data import Data
from fastnn.experiments.runs import Outcome, Run, execute, failure

Outcomes: TypeAlias = Generator[Outcome, None, None]
# A forked worker shares the data, and saves a second of imports. Only Linux forks safely.
FORKS = sys.platform == "linux"
_data: Data  # in a worker


def on_this_machine(runs: Sequence[Run], data: Data, jobs: int | None) -> Outcomes:
    """Each outcome as it comes. A run that kills its process is found by running it alone."""
    cores = available_cores()
    jobs = min(jobs or cores, cores)
    if jobs == 1:
        yield from (execute(run, data, cores) for run in runs)
        return
    jobs = min(jobs, len(runs))
    pending, n_suspects = {run.key: run for run in runs}, 0
    while pending:
        batch = list(pending.values())[: 1 if n_suspects else None]
        n_suspects = max(n_suspects - 1, 0)
        try:
            for key, record in _in_processes(batch, data, min(jobs, len(batch)), cores // jobs):
                del pending[key]
                yield key, record
        except BrokenProcessPool:
            n_suspects = 0 if len(batch) == 1 else 2 * jobs
            if len(batch) == 1:
                cause = ChildProcessError("The run's process died, perhaps for lack of memory.")
                yield failure(pending.pop(batch[0].key), cause)


def _in_processes(runs: Sequence[Run], data: Data, jobs: int, n_threads: int) -> Outcomes:
    """Twice as many runs as workers are under way, so only these can have killed one."""
    context = multiprocessing.get_context("fork") if FORKS else None
    start = {"initializer": _start_worker, "initargs": (os.getpid(), data, n_threads)}
    pool = loky.ProcessPoolExecutor(jobs, context=context, **start)
    futures = (pool.submit(_execute_here, run, n_threads) for run in runs)
    under_way: set[Any] = set()
    try:
        with _ctrl_c_held_back():
            under_way.update(islice(futures, 2 * jobs))
        while under_way:
            ended, under_way = wait(under_way, return_when=FIRST_COMPLETED)
            for future in sorted(ended, key=lambda future: bool(future.exception())):
                yield future.result()
            under_way.update(islice(futures, len(ended)))
    finally:
        # loky prints a traceback if it is stopped with runs that it has not queued yet.
        while not all(future.running() or future.done() for future in under_way):
            time.sleep(0.001)
        pool.shutdown(kill_workers=True)


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """Processes that start meanwhile inherit this, and leave Ctrl-C to their parent."""
    if not FORKS:
        resource_tracker.ensure_running()  # its start would unblock the signal
    caught: list[int] = []
    with ExitStack() as stack:
        # Another thread can still take the signal, and Python ignores what a fork's hooks raise.
        if current_thread() is main_thread():
            handler = signal.signal(signal.SIGINT, lambda sign, _: caught.append(sign))
            stack.callback(signal.signal, signal.SIGINT, handler)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield
    if caught:
        signal.raise_signal(signal.SIGINT)


def _start_worker(parent: int, data: Data, n_threads: int) -> None:
    global _data
    _data = data
    threadpool_limits(n_threads)

    def end_with_the_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    Thread(target=end_with_the_parent, daemon=True).start()


def _execute_here(run: Run, n_threads: int) -> Outcome:
    return execute(run, _data, n_threads)


def on_cluster(runs: Sequence[Run], data: Data, scheduler: Any) -> Outcomes:
    """Dask gives each of a worker's threads a task, so a run takes one thread."""
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            client = stack.enter_context(
                distributed.Client(scheduler, timeout=10, set_as_default=False)
            )
        if others := set(client.run(_version).values()) - {fastnn.__version__}:
            raise ValueError(f"A worker has fastnn {others.pop()}, not {fastnn.__version__}.")
        # Unlike scattered data, a task's result can be made again when its workers are lost.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(Data._make, list(data), pure=False)
        futures = client.map(execute, runs, data=shared, n_threads=1, pure=False)
        stack.callback(client.cancel, futures)
        by_future = dict(zip(futures, runs, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                yield failure(by_future[future], error)
            except CancelledError as error:
                raise ConnectionError(
                    "The cluster was lost. The same command resumes the experiment."
                ) from error


def _version() -> str:
    return fastnn.__version__

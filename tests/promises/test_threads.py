"""Threads change no bit, and leave nothing behind."""

import ctypes
import gc
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Barrier

import numpy as np
import psutil
import pytest

from fastnn import CompetitiveLayer
from fastnn._core import threads
from tests.promises.variants import MAIN_VARIANTS, answers, assert_same, every
from tests.zoo import train

LIBC = ctypes.CDLL(None)
# Rows, columns and settings, for enough work to start threads.
LARGE = {
    "UpPropagation": (1000, 70, {}),
    "UpPropagationClassifier": (600, 40, {}),
    "MLPRegressor": (3000, 30, {"batch_size": 1000}),
    "MLPClassifier": (3000, 60, {"hidden_layer_sizes": 30, "batch_size": 1000}),
    "LMSFilter": (2000, 40, {}),
    "Hopfield": (100, 600, {}),
    "CompetitiveLayer": (3000, 60, {"n_units": 40}),
    "SelfOrganizingMap": (2000, 60, {"shape": (8, 8)}),
    "LVQClassifier": (2000, 60, {"prototypes_per_class": 20}),
}


class MallocStatistics(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


@every()
def test_the_number_of_threads_changes_no_bit(variant, monkeypatch):
    n_rows, n_columns, settings = LARGE.get(variant.name, (3000, 300, {}))
    data, results, asked = variant.data(n_rows, n_columns, np.float32), [], set()
    for n in (1, 2, 5):
        # A team asks how many cores there are only when it has enough work to start a thread.
        monkeypatch.setattr(threads, "available_cores", lambda n=n: asked.add(n) or n)
        model = train(variant.make(max_iter=2, n_threads=None, **settings), *data)
        results.append([model, answers(model, *data)])
        assert_same(results[-1], results[0])
    assert asked == {1, 2, 5}


@every(among=MAIN_VARIANTS)
def test_many_threads_can_question_one_model(variant):
    model, gate = variant.fitted(), Barrier(4)
    tables = [variant.data(300, seed=seed) for seed in range(gate.parties)]

    def ask(data):
        gate.wait()
        return answers(model, *data)

    with ThreadPoolExecutor(gate.parties) as pool:
        assert_same(list(pool.map(ask, tables)), [answers(model, *data) for data in tables])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_models_work_after_fork():
    def work():
        trained = [
            train(v.make(n_threads=2), *data) for v, data in zip(MAIN_VARIANTS, tables, strict=True)
        ]
        return [answers(model, *data) for model, data in zip(trained, tables, strict=True)]

    tables = [variant.data(400, 60) for variant in MAIN_VARIANTS]
    wanted = work()
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(work(), wanted))
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_a_callback_forks_can_leave_the_fit(rng):
    parent, children = os.getpid(), []

    def fork(model, epoch):
        children.append(os.fork())
        return True

    try:
        CompetitiveLayer(40, callback=fork, n_threads=2).fit(rng.random((9000, 60)))
    finally:
        if os.getpid() != parent:
            os._exit(0)
    _, alive = psutil.wait_procs([psutil.Process(children[0])], timeout=60)
    for child in alive:
        child.kill()
    assert not alive


def allocated_bytes():
    """All that malloc has handed out, to NumPy and to the kernels alike."""
    LIBC.mallinfo2.restype = MallocStatistics
    gc.collect(1)
    counts = LIBC.mallinfo2().counts
    return counts[4] + counts[7]  # hblkhd and uordblks


@every(among=MAIN_VARIANTS)
@pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc")
def test_repeated_fits_leak_neither_memory_nor_threads(variant):
    model, data = variant.make(n_threads=3, max_iter=1), variant.data(300, 100)

    def holdings():
        answers(train(model, *data), *data)
        return np.array([allocated_bytes(), psutil.Process().num_threads()])

    # Caches fill for a while, but a leak grows every time.
    growths = (after - before for before, after in pairwise(holdings() for _ in range(30)))
    assert any(n_bytes < 100 and n_threads <= 0 for n_bytes, n_threads in growths)

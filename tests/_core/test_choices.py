"""The choice of kernels and of threads."""

import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import fastnn
from fastnn._core.kernels import active_kernels, available_kernels, kernels
from fastnn._core.threads import available_cores, serial_blas


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_use_kernels_holds_for_its_block():
    before = active_kernels()
    with fastnn.use_kernels("reference"):
        assert kernels("layers", np.float32).__name__ == "fastnn.reference.layers"
    assert active_kernels() == before


def test_unknown_kernels_are_refused():
    with pytest.raises(ValueError, match="choose from"), fastnn.use_kernels("sse9"):
        pass


def test_the_environment_chooses_the_kernels():
    show = "import fastnn; fastnn.show_config()"
    assert f"kernels      {available_kernels()[-1]}" in python(show, FASTNN_KERNELS="").stdout
    assert "kernels      reference" in python(show, FASTNN_KERNELS="reference").stdout
    assert "not available" in python(show, FASTNN_KERNELS="sse9").stderr


def test_importing_loads_no_heavy_library():
    assert python("import sys, fastnn; print('numpy' in sys.modules)").stdout == "False\n"


def test_omp_num_threads_limits_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert available_cores() == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_affinity_limits_the_cores():
    before, cores = os.sched_getaffinity(0), available_cores()
    os.sched_setaffinity(0, [min(before)])
    try:
        assert available_cores() == 1
    finally:
        os.sched_setaffinity(0, before)
    assert available_cores() == cores


def test_blas_gets_its_threads_back_when_the_last_user_leaves():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before, first, second = blas_threads(), serial_blas(), serial_blas()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
    assert blas_threads() == before

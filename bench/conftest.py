"""Times fastnn beside its peers, and reports each peer's time over fastnn's."""

import time
from collections import defaultdict

import pytest

BEST_TIMES = defaultdict(dict)


@pytest.fixture
def race(benchmark):
    """race(workload, contender, function): best of five after a warm-up; returns the result.

    The contender that the others are compared with is named "fastnn". `repeat` calls the function
    that many times in each round, for calls of microseconds.
    """

    def run(workload, contender, function, repeat=1):
        benchmark.group, benchmark.name = workload, contender
        time.sleep(0.2)  # the last contender's threads may still be spinning
        result = benchmark.pedantic(function, rounds=5, warmup_rounds=1, iterations=repeat)
        if benchmark.stats:
            BEST_TIMES[workload][contender] = benchmark.stats.stats.min
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("peer's time over fastnn's")
    for workload, times in sorted(BEST_TIMES.items()):
        ours = times.get("fastnn")
        for peer, seconds in times.items():
            if ours and peer != "fastnn":
                terminalreporter.line(
                    f"{workload:<44}{peer:<24}{seconds * 1e3:10.4g} ms /{ours * 1e3:9.4g} ms"
                    f" = {seconds / ours:5.1f}x"
                )

"""Times fastnn beside its peers, and reports each peer's time over fastnn's."""

import time
from collections import defaultdict
from pathlib import Path

import pytest

from fastnn.reproduce.report import new_figure, save_figure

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


def draw_chart(path):
    """One bar for each workload, against its fastest peer, or the reference if it has none."""
    ratios = {}
    for workload, times in BEST_TIMES.items():
        if "fastnn" in times and len(times) > 1:
            peer = min(
                times.keys() - {"fastnn"}, key=lambda name: (name == "reference", times[name])
            )
            ratios[f"{workload} ({peer})"] = times[peer] / times["fastnn"]
    if ratios:
        figure = new_figure(9, 1 + 0.24 * len(ratios))
        ax = figure.subplots()
        colours = ["C0" if ratio >= 1 else "C3" for ratio in ratios.values()]
        bars = ax.barh(
            list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours
        )
        ax.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=2, fontsize=8)
        ax.axvline(2, color="grey", linestyle=":")
        ax.set(xscale="log", xlabel="fastest peer's time over fastnn's", xlim=(0.4, None))
        ax.margins(y=0.01)
        ax.tick_params(labelsize=8)
        ax.invert_yaxis()
        save_figure(figure, path)


def pytest_terminal_summary(terminalreporter):
    draw_chart(Path("results/benchmarks.png"))
    terminalreporter.section("peer's time over fastnn's")
    for workload, times in sorted(BEST_TIMES.items()):
        ours = times.get("fastnn")
        for peer, seconds in times.items():
            if ours and peer != "fastnn":
                terminalreporter.line(
                    f"{workload:<44}{peer:<24}{seconds * 1e3:10.4g} ms /{ours * 1e3:9.4g} ms"
                    f" = {seconds / ours:5.1f}x"
                )

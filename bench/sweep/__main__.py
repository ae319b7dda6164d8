"""python -m bench.sweep: times the cases, and lists them with the worst ratio first."""

import argparse
import os
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings
import zlib
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from timeit import timeit
from unittest.mock import patch

import numpy as np

import fastnn
from bench.sweep.cases import CASES, draw_shape, make_table
from fastnn.reproduce.report import print_table, save_table

NOTICEABLE, LARGE = 1e-3, 20e-3


class TooSlow(BaseException):
    pass


def give_up(*_):
    raise TooSlow


def best_time(function, limit=0):
    """Best of up to five after a warm-up. A call that passes `limit` seconds counts as that."""
    times = []
    try:
        while len(times) < 2 or (len(times) < 6 and sum(times) < 0.2):
            signal.setitimer(signal.ITIMER_REAL, limit)
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TooSlow:
        return min([limit, *times])
    return min(times)


def threads_gain(function):
    """Of the median times, taken in turns: the best would hide a thread that is often held up."""
    times, end = [], time.perf_counter() + 0.1
    while len(times) < 2 or (len(times) < 30 and time.perf_counter() < end):
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):
            alone = timeit(function, number=1)
        times.append((alone, timeit(function, number=1)))
    return np.divide(*np.median(times, axis=0))


def peak_memory(function):
    """Of Python and NumPy. Kernels add only a few blocks of rows for each thread."""
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def measure(race):
    """The reference is cut off at a ratio of 5, and a peer at 20, if it has had time to compile."""
    ours = best_time(race.ours)
    row = {"ms": 1e3 * ours, "threads gain": threads_gain(race.ours)}
    if race.has_reference:
        with fastnn.use_kernels("reference"):
            row["reference"] = best_time(race.ours, 5 * ours) / ours
    if race.peer:
        row["peer"] = best_time(race.peer, max(8, 20 * ours)) / ours
        row["peer's name"] = race.peer_name
    if race.has_reference or race.peer:
        time.sleep(0.1)  # BLAS's threads spin for a while after a call
    return row


def standing(row):
    """Below 1 misses a goal: the peer's speed, or twice the reference's."""
    if row["ms"] < 1e3 * NOTICEABLE:
        return np.inf
    return min(row.get("peer", np.inf), row.get("reference", np.inf) / 2)


def sweep(options):
    for name, (races, most_values) in CASES.items():
        for draw in range(options.draws if options.k in name else 0):
            seed = [options.seed, draw, zlib.crc32(name.encode())]
            rng = np.random.default_rng(seed)
            n_rows, n_columns = draw_shape(rng, most_values, options.large)
            dtype = rng.choice(["float32", "float64"])
            about = {"shape": f"{n_rows} x {n_columns}", "dtype": dtype}

            def start(n_rows, races=races, n_columns=n_columns, dtype=dtype, seed=seed):
                return races(
                    *make_table(n_rows, n_columns, dtype, seed), np.random.default_rng(seed)
                )

            tenth = {}
            if options.growth and n_rows >= 2000:
                for race in start(n_rows // 10):
                    tenth[race.name] = best_time(race.ours), peak_memory(race.ours)
            for race in start(n_rows):
                row = {"feature": race.name, **about, **measure(race)}
                if race.name in tenth:
                    costs = row["ms"] / 1e3, peak_memory(race.ours)
                    row["10x time"], row["10x memory"] = np.divide(costs, tenth[race.name])
                yield row


def summary(rows):
    def count(column, least, among):
        values = [row[column] for row in among if column in row]
        return f"{sum(value >= least for value in values)} of {len(values)}"

    slow, large = ([row for row in rows if row["ms"] > 1e3 * s] for s in (NOTICEABLE, LARGE))
    return f"""
Of {len(rows)} jobs, {len(slow)} take over a millisecond. Among those,
  {count("peer", 1, slow)} match their peer, and {count("peer", 2, slow)} are twice as fast;
  {count("reference", 2, slow)} are twice as fast as the reference;
  {count("threads gain", 0.9, slow)} lose less than a tenth by threads;
  {count("threads gain", 1.7, large)} over {1e3 * LARGE:.0f} ms gain 1.7x from threads."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3, help="shapes for each case")
    parser.add_argument("-k", default="", help="only the cases with this in family.name")
    parser.add_argument("--large", action="store_true", help="draw up to millions of rows")
    parser.add_argument("--growth", action="store_true", help="also time a tenth of the rows")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    parser.add_argument("--csv", type=Path)
    options = parser.parse_args()

    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, give_up)
    for module in iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            import_module(f"bench.sweep.{module.name}")
    with ExitStack() as stack:
        if options.busy:
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        rows = sorted(sweep(options), key=standing)

    print_table(rows)
    print(summary(rows))
    if options.csv:
        save_table(rows, options.csv)


if __name__ == "__main__":
    main()

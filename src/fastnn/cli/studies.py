"""fastnn run, demo and reproduce."""

import logging
import sys
from argparse import Namespace
from importlib import import_module


def run(arguments: Namespace) -> None:
    # Dask logs a lost connection with tracebacks, before it raises the error that we report.
    logging.getLogger("distributed.utils").disabled = not arguments.traceback
    results = import_module("fastnn.experiments").run(
        arguments.experiment,
        arguments.output,
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        retry_failed=arguments.retry_failed,
        progress=sys.stderr.isatty(),
    )
    print(results)
    errors = results.runs["error"].dropna()
    if len(errors):
        raise ValueError(
            f"{len(errors)} of {len(results.runs)} runs failed; --retry-failed repeats them. "
            f"The first: {errors.iloc[0]}"
        )


def demo(arguments: Namespace) -> None:
    import_module("fastnn.reproduce.demo").run(arguments.output, arguments.data)


def reproduce(arguments: Namespace) -> None:
    import_module(f"fastnn.reproduce.{arguments.topic}").run(arguments.output, arguments.full)

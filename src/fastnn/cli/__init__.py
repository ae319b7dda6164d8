"""The command `fastnn`. Commands import what they need as they run, to keep --help quick."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from fastnn.cli.arguments import make_parser
from fastnn.cli.start import hasten


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 after an error, or 130 after Ctrl-C. A wrong command line exits with 2."""
    arguments = make_parser().parse_args(argv)
    module, _, function = arguments.handler.partition(":")
    if argv is None:  # the process is ours
        hasten(needs_pandas=module == "studies")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = _show_note
            return getattr(import_module(f"fastnn.cli.{module}"), function)(arguments) or 0
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if arguments.traceback:
            raise
        _say(_explain(error))
        return 1
    except KeyboardInterrupt:
        _say("interrupted.")
        return 130


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OSError | ValueError | TypeError | ImportError | MemoryError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}"


def _show_note(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"note: {message}")


def _say(message: object) -> None:
    print("fastnn:", *str(message).split(), file=sys.stderr)

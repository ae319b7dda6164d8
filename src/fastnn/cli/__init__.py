"""The command `fastnn`. Commands import what they need as they run, to keep --help quick."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="fastnn", description="The classical neural networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="learn digits by up-propagation, beside PCA")
    demo.add_argument("--data", choices=["digits", "usps"], default="digits")
    demo.add_argument("-o", "--output", type=Path, default=Path("results"), metavar="FOLDER")
    demo.set_defaults(run=lambda a: import_module("fastnn.reproduce.demo").run(a.output, a.data))

    reproduce = commands.add_parser("reproduce", help="redo published experiments")
    reproduce.add_argument("topic", choices=["upprop", "backprop", "hopfield"])
    reproduce.add_argument("--full", action="store_true", help="add the slow experiments")
    reproduce.add_argument("-o", "--output", type=Path, default=Path("results"), metavar="FOLDER")
    reproduce.set_defaults(
        run=lambda a: import_module(f"fastnn.reproduce.{a.topic}").run(a.output, a.full)
    )

    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (OSError, ValueError, ImportError, MemoryError) as error:
        print(f"fastnn: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

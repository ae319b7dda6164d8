"""The commands' arguments and help."""

import argparse
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import fastnn
from fastnn._core.catalog import MODELS

EXAMPLES = """examples:
  fastnn fit SelfOrganizingMap wine.csv --drop id --set shape=10,10 -o map.npz
  fastnn fit MLPClassifier iris.csv --target species -o model.npz
  fastnn predict model.npz new.csv -o species.csv
  fastnn run experiment.toml"""
METHODS = {
    "predict": "write each row's class, value, winning unit or recalled pattern",
    "transform": "write each row's code, or its distances from the units",
    "impute": "write the rows with their missing values filled in",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


@cache
def make_parser() -> Parser:
    parser = Parser(
        prog="fastnn",
        description="The classical neural networks.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"fastnn {fastnn.__version__}")
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, handler: str, summary: str) -> Any:
        added = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        added.set_defaults(handler=handler, command=name)
        return added

    fit = command("fit", "models:fit", "train a model on a table, and save it")
    fit.add_argument("model", metavar="MODEL", help=", ".join(MODELS))
    _add_data(fit, "the labels, values or unconditioned stimulus to learn")
    fit.add_argument(
        "--set",
        type=_setting,
        metavar="NAME=VALUE",
        help="parameters, such as max_iter=50 shape=10,10 solver=lm; fastnn info MODEL lists them",
        **_many(),
    )
    _add_output(fit, "FILE", "the model file, such as model.npz", required=True)

    for name, summary in METHODS.items():
        use = command(name, "models:apply", summary)
        use.add_argument("model", type=Path, metavar="MODEL_FILE")
        _add_data(use, "a column to ignore")
        _add_output(use, "FILE", ".csv, .tsv, either with .gz, .parquet or .npy (default: stdout)")
        if name == "predict":
            use.add_argument("--proba", action="store_true", help="add each class's probability")

    plot = command("plot", "pictures:plot", "draw a model's map or weights, and its loss")
    plot.add_argument("model", type=Path, metavar="MODEL_FILE")
    _add_output(plot, "FILE", "the picture: .png, .svg or .pdf", required=True)

    info = command("info", "info:info", "describe a model file, a model, or the installation")
    info.add_argument("subject", nargs="?", metavar="MODEL_FILE | MODEL")

    run = command("run", "studies:run", "run an experiment, or resume it")
    run.add_argument("experiment", type=Path, metavar="EXPERIMENT", help="a TOML file")
    _add_output(run, "FOLDER", "for the results (default: results/ and the file's name)")
    where = run.add_mutually_exclusive_group()
    where.add_argument("-j", "--jobs", type=_count, help="runs at a time (default: one per core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="send the runs to this Dask cluster")
    run.add_argument("--retry-failed", action="store_true", help="repeat the runs that failed")

    demo = command("demo", "studies:demo", "learn digits by up-propagation, beside PCA")
    demo.add_argument("--data", choices=["digits", "usps"], default="digits")
    _add_output(demo, "FOLDER", "default: results", default=Path("results"))

    reproduce = command("reproduce", "studies:reproduce", "redo published experiments")
    reproduce.add_argument("topic", choices=["upprop", "backprop", "hopfield"])
    reproduce.add_argument("--full", action="store_true", help="add the slow experiments")
    _add_output(reproduce, "FOLDER", "default: results", default=Path("results"))
    return parser


def _add_data(command: Any, target_help: str) -> None:
    command.add_argument(
        "data", type=Path, metavar="DATA", help="CSV or TSV (also gzipped), Parquet or .npy"
    )
    columns = command.add_argument_group("columns, by name or by number from 1")
    columns.add_argument(
        "--target",
        metavar="COLUMN",
        help=f"{target_help}; repeat it for several",
        action="append",
        default=[],
    )
    columns.add_argument("--drop", metavar="COLUMN", help="columns to leave out", **_many())
    text = command.add_argument_group("the form of a text file, where it is not found by itself")
    text.add_argument("--encoding", help="such as cp1250 or shift_jis")
    text.add_argument("--sep", metavar="CHARACTER", help="between cells; may be the word tab")
    text.add_argument("--decimal", metavar="CHARACTER", help="the decimal mark")
    text.add_argument("--thousands", metavar="CHARACTER", help="the mark between thousands")
    text.add_argument("--skip", type=int, metavar="N", help="the number of rows above the table")
    text.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether its first row holds names"
    )


def _add_output(command: Any, metavar: str, summary: str, **options: Any) -> None:
    command.add_argument("-o", "--output", type=Path, metavar=metavar, help=summary, **options)


def _many() -> dict[str, Any]:
    return {"nargs": "+", "action": "extend", "default": []}


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name.strip(), value


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)

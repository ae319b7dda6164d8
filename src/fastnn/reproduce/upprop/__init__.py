"""Up-propagation on the USPS digits: Oh and Seung's experiments, and what lies beyond them."""

from pathlib import Path

from fastnn.reproduce.report import print_table, save_table
from fastnn.reproduce.upprop import beyond, paper
from fastnn.reproduce.upprop.digits import Digits


def run(folder: Path, full: bool) -> None:
    digits = Digits.fetch()
    rows = paper.run(digits, folder)
    print_table(rows)
    save_table(rows, folder / "upprop.csv")
    if full:
        rows = beyond.run(digits, folder)
        print_table(rows)
        save_table(rows, folder / "upprop-beyond.csv")

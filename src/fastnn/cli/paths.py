"""Checking where a result is to go, before the work is done."""

import os
from pathlib import Path


def prepare_output(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    if output.exists() and not output.is_file():
        raise ValueError(f"{output} is not a plain file. Give -o the name of one.")
    if output.exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is an input, and would be overwritten. Give -o another name.")
    output.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(output.parent, os.W_OK):
        raise PermissionError(f"{output.parent} cannot be written to. Give -o another folder.")

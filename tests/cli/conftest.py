import shlex
from typing import NamedTuple

import pytest

from fastnn.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and insists on its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        outcome = Outcome(main(shlex.split(line)), *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run

"""Save one model of each class, with its answers, for every later version to open.

Run `python -m tests.model_files.make_fixtures` at each release. It writes the folder of the present
version, and leaves those of earlier versions alone.
"""

import json
from pathlib import Path

import fastnn
from fastnn._core.catalog import MODELS
from tests import zoo

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / fastnn.__version__
    folder.mkdir(parents=True, exist_ok=True)
    answers = {}
    for name in MODELS:
        model = zoo.fitted(name)
        fastnn.save(model, folder / f"{name}.npz")
        answers[name] = {method: found[:3].tolist() for method, found in zoo.answers(model).items()}
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")

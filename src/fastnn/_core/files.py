"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name for a draft, which takes the place of `path` if the block succeeds."""
    if path.is_symlink():  # the link stays, and its target is replaced
        path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a plain file, and is not replaced by one.")
    draft = path.with_name(f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
        draft.replace(path)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = str(path)
        raise

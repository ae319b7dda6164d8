"""The USPS handwritten digits.

Scanned from envelopes by the U.S. Postal Service, prepared by LeCun et al. (1990) and distributed
with Hastie, Tibshirani and Friedman's *The Elements of Statistical Learning*.
"""

import gzip
import hashlib
import os
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np

from fastnn._core.files import replacing
from fastnn._core.types import Array

__all__ = ["data_home", "fetch_usps"]

USPS_URL = "https://hastie.su.domains/ElemStatLearn/datasets/"
# Of the decompressed text, because mirrors compress it differently.
USPS_SHA256 = {
    "zip.train.gz": "abc9f5c75b997cabe66b5d01727d5a681c69298e1641a8d37b55433a52129dc0",
    "zip.test.gz": "6bde17b4f1cd68e0630cd2751d6495b5795d9165ab2dc4a0be8b7002b732f4cc",
}


def data_home() -> Path:
    """``$FASTNN_DATA``, or else ``fastnn`` in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("FASTNN_DATA") or cache / "fastnn").expanduser()


def fetch_usps(*, download: bool = True) -> tuple[Array, Array, Array, Array]:
    """Load the USPS digits from ``data_home() / "usps"``, downloading them (2 MB) if absent.

    Returns
    -------
    X_train, y_train, X_test, y_test : ndarray
        7,291 and 2,007 images of 16 x 16 pixels, as float32 rows in [0, 1], and their digits.
    """
    train, test = (_table(data_home() / "usps" / name, download) for name in USPS_SHA256)
    return _pixels(train), train[:, 0].astype(int), _pixels(test), test[:, 0].astype(int)


def _pixels(table: Array) -> Array:
    return ((table[:, 1:] + 1) / 2).astype(np.float32)


def _table(path: Path, download: bool) -> Array:
    advice = f"Put {' and '.join(USPS_SHA256)} from {USPS_URL} in {path.parent}."
    if path.exists():
        text = _verified(path.read_bytes(), path.name, f"{path} is damaged. {advice}")
    elif not download:
        raise FileNotFoundError(f"{path} is missing. {advice}")
    else:
        try:
            with urlopen(USPS_URL + path.name, timeout=30) as response:
                packed = response.read()
        except (OSError, HTTPException) as error:
            raise OSError(f"Could not download {path.name} ({error}). {advice}") from error
        text = _verified(packed, path.name, f"The download of {path.name} is damaged. {advice}")
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(packed)
    return np.loadtxt(text.splitlines())


def _verified(packed: bytes, name: str, complaint: str) -> bytes:
    try:
        text = gzip.decompress(packed)
    except (OSError, EOFError, zlib.error) as error:
        raise OSError(complaint) from error
    if hashlib.sha256(text).hexdigest() != USPS_SHA256[name]:
        raise OSError(complaint)
    return text

"""Model files: one .npz of plain arrays and JSON, from which no code is run."""

import json
import os
import warnings
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import IO, Any, BinaryIO, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy

import fastnn
from fastnn._core.files import replacing
from fastnn._core.threads import threaded_map
from fastnn.model_files.coding import Encoder, decode

FORMAT, VERSION = "fastnn-model", 1
LARGE_FILE = 2**22  # bytes, whose checksums pay for starting threads
# What a broken archive, or JSON of another shape, raises on the way.
DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, MemoryError)
NONSENSE = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


class ModelFileError(ValueError):
    """The file is damaged, inconsistent, from a newer fastnn, or no model file at all."""


class Contents(NamedTuple):
    model: Any
    metadata: dict[str, Any]
    written_by: str


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a model to a file, whole or not at all.

    The file holds the parameters, the weights and all that is needed to train on. Functions are
    left out with a warning: a `callback` loads as None, and a custom `augment` must be set again
    before more training.

    Parameters
    ----------
    model : any fastnn model, fitted or not
    path : str or path
        Taken as it is; the usual suffix is ``.npz``.
    metadata : dict, optional
        Anything that JSON can hold, to be shown by ``fastnn info``.
    """
    encoder = Encoder()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "fastnn": fastnn.__version__,
        "metadata": dict(metadata or {}),
        "model": encoder.model(model, ""),
    }
    try:
        _try_out(model)
    except NONSENSE as error:
        raise ValueError(f"The model is inconsistent, and was not saved: {error}") from error
    for name in encoder.functions:
        warnings.warn(f"{name} is a function, which a model file does not hold.", stacklevel=2)
    with replacing(Path(path)) as draft, draft.open("wb") as file:
        _pack(file, {"header": np.array(json.dumps(header).encode()), **encoder.arrays})
        file.flush()
        os.fsync(file.fileno())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this version or an earlier one. No code is run.

    Raises
    ------
    ValueError
        If the file is cut short, inconsistent, from a newer version, or no model file.
    """
    return read(Path(path)).model


def read(path: Path) -> Contents:
    header, arrays = _unpack(path)
    try:
        model = decode(header["model"], arrays)
        _try_out(model)
        return Contents(model, dict(header["metadata"]), header["fastnn"])
    except NotImplementedError as error:
        raise ModelFileError(
            f"{path} has {error}, which is unknown here. It was written by fastnn "
            f"{header.get('fastnn')}: upgrade to that version."
        ) from error
    except (*NONSENSE, RecursionError, MemoryError) as error:
        cause = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is inconsistent: {cause}") from error


def _pack(file: BinaryIO, arrays: Mapping[str, Any]) -> None:
    """As `np.savez` does, but without a copy of each array."""
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8))


def _unpack(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    foreign = ModelFileError(f"{path} is not a fastnn model file.")
    with path.open("rb") as file:
        if not b"PK\3\4".startswith(file.read(4)):
            raise foreign
        try:
            archive = _archive(file)
            header = _header(archive)
            if header is None:
                raise foreign
            if header["version"] > VERSION:
                raise ModelFileError(
                    f"{path} has format {header['version']}, from fastnn {header.get('fastnn')}, "
                    f"but this version reads up to format {VERSION}. Upgrade fastnn."
                )
            names = [name[:-4] for name in archive.namelist() if name != "header.npy"]
            # Some versions of zipfile cannot open a member while another is being read.
            members = [_member(archive, name) for name in names]
            each: Any = threaded_map if os.fstat(file.fileno()).st_size > LARGE_FILE else map
            return header, dict(zip(names, each(_array, members), strict=True))
        except ModelFileError:
            raise
        except (*DAMAGE, *NONSENSE) as error:
            raise ModelFileError(f"{path} is damaged or cut short ({error}).") from error


def _archive(file: BinaryIO) -> ZipFile:
    archive, size = ZipFile(file), os.fstat(file.fileno()).st_size
    if sum(member.file_size for member in archive.infolist()) > size:
        raise BadZipFile("its members are larger than the file")
    return archive


def _member(archive: ZipFile, name: str) -> IO[bytes]:
    if archive.getinfo(f"{name}.npy").compress_type:
        raise BadZipFile(f"{name} is compressed")
    return archive.open(f"{name}.npy")


def _array(member: IO[bytes]) -> Any:
    array = npy.read_array(member, allow_pickle=False)
    if member.read(1):  # only a member that is read to its end meets its checksum
        raise BadZipFile(f"{member.name} is longer than its array")
    return array


def _header(archive: ZipFile) -> dict[str, Any] | None:
    try:
        header = json.loads(_array(_member(archive, "header")).item())
        return header if header["format"] == FORMAT else None
    except NONSENSE:
        return None


def _try_out(model: Any) -> None:
    """Use a fitted model once. It checks its own attributes against each other as it goes."""
    if hasattr(model, "taps_"):
        silence = np.zeros((0, *np.shape(model.taps_)[:-1]))
        copy(model).process(silence, silence, adapt=False)
    elif any(name.endswith("_") for name in vars(model)):
        model, width = copy(model), model.n_features_in_
        vars(model).pop("_sklearn_output_config", None)  # its library need not be installed
        if len(vars(model).pop("feature_names_in_", range(width))) != width:
            raise ValueError(f"feature_names_in_ must name {width} columns.")
        with warnings.catch_warnings(action="ignore"):
            (model.predict if hasattr(model, "predict") else model.transform)(np.zeros((1, width)))

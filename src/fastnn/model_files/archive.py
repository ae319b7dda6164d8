"""NumPy's .npz, without the copy of each array that `np.savez` and `np.load` make on the way."""

import os
import struct
import zlib
from collections.abc import Mapping
from io import BytesIO
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from fastnn._core.types import Array

# A member's own header in a zip file ends with the lengths of two fields, which follow it.
MEMBER_HEADER = struct.Struct("<26xHH")
LONGEST_NPY_HEADER = 4096


def write_arrays(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """The arrays must be in C order."""
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.ravel().view(np.uint8).data)


def list_members(file: BinaryIO) -> dict[str, ZipInfo]:
    with ZipFile(file) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    if sum(member.compress_size for member in members.values()) > os.fstat(file.fileno()).st_size:
        raise BadZipFile("its members are larger than the file")
    return members


def read_array(file: BinaryIO, member: ZipInfo) -> Array:
    """An array of Python objects raises TypeError, since bytes cannot be viewed as such."""
    file.seek(member.header_offset)
    file.seek(sum(MEMBER_HEADER.unpack(file.read(MEMBER_HEADER.size))), os.SEEK_CUR)
    content = np.empty(member.compress_size, np.uint8)
    if file.readinto(content) < len(content) or zlib.crc32(content.data) != member.CRC:  # type: ignore[attr-defined]
        raise BadZipFile(f"{member.filename} does not match its checksum")
    head = BytesIO(content[:LONGEST_NPY_HEADER].data)
    npy.read_magic(head)
    shape, is_fortran, dtype = npy.read_array_header_1_0(head)
    return content[head.tell() :].view(dtype).reshape(shape, order="F" if is_fortran else "C")

"""Append-only files of checksummed records, so that interrupted work resumes where it stopped."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

_HEADER = struct.Struct("<IQ")
_MAX_BYTES = 1 << 29


def _next(file: BinaryIO) -> bytes | None:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    length, checksum = _HEADER.unpack(header)
    data = file.read(min(length, _MAX_BYTES))
    return data if xxhash.xxh3_64_intdigest(data) == checksum else None


def recover(path: Path) -> list[int]:
    """The offsets of the whole records. Whatever follows them is cut off."""
    path.parent.mkdir(parents=True, exist_ok=True)
    offsets = [0]
    with path.open("a+b") as file:
        file.seek(0)
        while _next(file) is not None:
            offsets.append(file.tell())
        file.truncate(offsets.pop())
    return offsets


def append(path: Path, records: Iterable[bytes]) -> list[int]:
    offsets = []
    with path.open("ab") as file:
        for data in records:
            offsets.append(file.tell())
            file.write(_HEADER.pack(len(data), xxhash.xxh3_64_intdigest(data)) + data)
            file.flush()
        os.fsync(file.fileno())
    return offsets


def nonempty(path: Path, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers of the records that hold any data, given the offsets of all."""
    return np.flatnonzero(np.diff(offsets, append=path.stat().st_size) > _HEADER.size)


def read_all(path: Path) -> Iterator[bytes]:
    """The records as far as the first that is damaged."""
    with path.open("rb") as file:
        yield from iter(lambda: _next(file), None)


def read(path: Path, offset: int) -> bytes | None:
    """None if the record is gone or damaged."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return _next(file)
    except (FileNotFoundError, NotADirectoryError):
        return None

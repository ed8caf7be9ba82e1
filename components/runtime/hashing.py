"""Hashes. A file is known by its content: a copy shares its cache, and a replacement does not."""

import hashlib
import json
import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from reelseek.components.errors import VideoError
from reelseek.components.runtime.cache import cache_root

_DIGITS = 32
# File systems round their clocks, FAT to two seconds. A file written twice within one tick can
# keep its stamp, so the hash of a file this young is not remembered.
_SETTLED_NS = 2_000_000_000


def digest(value: Any) -> str:
    """A hash of JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def content_id(path: str | Path) -> str:
    """A hash of the whole file, read again only when its size or its times change."""
    try:
        return _content_id(Path(path).absolute())
    except FileNotFoundError:
        raise VideoError(
            f"{path} does not exist. Correct the path or download the video; only local files "
            "are read."
        ) from None
    except (OSError, ValueError) as error:
        raise VideoError(
            f"{path} cannot be read ({error}). Check the path and its permissions."
        ) from None


def picture_id(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:_DIGITS]


def remembered_content_id(path: Path) -> str | None:
    """The hash that the file at this absolute path last had, though it may have changed or gone."""
    with suppress(OSError):
        return _memo(path).read_text("ascii", "replace")[-_DIGITS:]
    return None


def forget_content_id(path: Path) -> None:
    _memo(path).unlink(missing_ok=True)


def _memo(path: Path) -> Path:
    name = xxhash.xxh3_128_hexdigest(os.fsencode(path))
    return cache_root() / "ids" / name[:2] / name


def _content_id(path: Path) -> str:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise VideoError(f"{path} is not a regular file. Give the path of a video file.")
    stamp = f"1 {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} "
    memo = _memo(path)
    with suppress(OSError):
        known = memo.read_text("ascii", "replace")
        if known.startswith(stamp) and len(known) == len(stamp) + _DIGITS:
            return known.removeprefix(stamp)
    settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    with path.open("rb") as file:
        found = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    if settled:
        # The memo only saves time, and one that is cut short fails the length test above.
        with suppress(OSError):
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(stamp + found, "ascii")
    return found

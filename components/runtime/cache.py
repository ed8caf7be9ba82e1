"""Where frames and embeddings are kept. All but `replies` can be rebuilt without paying.

videos/ID/source.json        where the video was found; its mtime is the last use
videos/ID/GRID/              one grid for each choice of video settings (see grid.py)
videos/ID/GRID/ENCODER/      that grid's embeddings (see embeddings.py and clip_encoders.py)
queries/ENCODER/             embeddings of search queries and subtitles
encoders/ENCODER/            its towers in 8 bits (see quantized_encoder.py)
registry/KEY/                models downloaded from an MLflow server
features/MODEL/              a vision-language model's features of single frames
models/                      the study base models, which are slow to make and are never pruned
replies/                     hosted models' replies, which were paid for and are never pruned
derived/ID                   the files outside videos/ID that were made from that video
ids/                         remembered hashes: of files (see hashing.py), of pictures and of code
locks/                       empty files, one for each video
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import platformdirs
import xxhash

from reelseek.components.errors import ReelseekError

CACHE_FORMAT = 1
"""Part of every key. Raise it whenever the same settings would give other bytes."""
_KINDS = {
    "videos": "source.json",
    "queries": "*.npy",
    "encoders": "*.weights",
    "features": "*.safetensors",
    "registry": "MLmodel",
}
"""Each kind of entry, and a file that shows a folder to be one."""
_DISCARDED = ".discarded"


def cache_root() -> Path:
    """The folder that REELSEEK_CACHE names, or else the user's cache folder."""
    if named := os.environ.get("REELSEEK_CACHE"):
        return Path(named).expanduser().absolute()
    return platformdirs.user_cache_path("reelseek")


def cache_key(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps([CACHE_FORMAT, *parts]).encode())


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Turns a failed write to the cache into an error that stops the run, and blames no video."""
    try:
        yield
    except OSError as error:
        raise ReelseekError(
            f"The cache in {root} cannot be written ({error.strerror or error}). Make room with "
            "`reelseek cache prune`, or set REELSEEK_CACHE to another folder."
        ) from error


@contextmanager
def locked(root: Path, video_id: str, wait: bool = True) -> Iterator[None]:
    """Holds a video's lock, for building or removing its files. Readers take no lock."""
    from filelock import FileLock

    (root / "locks").mkdir(parents=True, exist_ok=True)
    with FileLock(root / "locks" / video_id, timeout=-1 if wait else 0):
        yield


def note_derived(video_id: str, path: Path) -> None:
    """Records that a file in the cache, outside `videos/ID`, was made from this video.

    `cache forget` removes it with the video. Pruning the video's entry keeps the record.
    """
    root = cache_root()
    with writing(root):
        (root / "derived").mkdir(parents=True, exist_ok=True)
        with (root / "derived" / video_id).open("a", encoding="utf-8") as file:
            file.write(f"{os.path.relpath(path, root)}\n")


@dataclass(frozen=True)
class Entry:
    """The unit of listing and pruning: all that is kept for one video, encoder or model."""

    kind: str
    key: str
    size_bytes: int
    last_used: float
    """Seconds since the epoch. For queries and features, the last write."""
    source: str | None


def entries(root: Path) -> list[Entry]:
    """The cache's entries, most recently used first."""
    found = []
    for kind, sign in _KINDS.items():
        for folder in (root / kind).glob("*/"):
            # REELSEEK_CACHE may name a folder that has a `videos` folder of the user's own.
            if is_key(folder.name) and any(folder.glob(sign)) and not folder.is_symlink():
                with suppress(FileNotFoundError):
                    found.append(_entry(kind, folder))
    return sorted(found, key=lambda entry: (-entry.last_used, entry.key))


def is_key(name: str) -> bool:
    return len(name) == 32 and set(name) <= set("0123456789abcdef")


def _entry(kind: str, folder: Path) -> Entry:
    size, last_used, source = 0, 0.0, None
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                status = Path(parent, name).lstat()
                size, last_used = size + status.st_size, max(last_used, status.st_mtime)
    with suppress(FileNotFoundError, ValueError):
        source = json.loads((folder / "source.json").read_bytes())["path"]
    return Entry(kind, folder.name, size, last_used or folder.stat().st_mtime, source)


def prune(root: Path, max_bytes: float, unused_since: float) -> list[Entry]:
    """Removes entries, least recently used first, and spares any that is being built."""
    found, removed = entries(root), []
    total = sum(entry.size_bytes for entry in found)
    with writing(root):
        for entry in reversed(found):
            if total > max_bytes or entry.last_used < unused_since:
                with suppress(TimeoutError, FileNotFoundError), locked(root, entry.key, wait=False):
                    # Renamed first, so that no reader meets half of an entry.
                    (root / _DISCARDED).mkdir(exist_ok=True)
                    (root / entry.kind / entry.key).rename(root / _DISCARDED / uuid4().hex)
                    total -= entry.size_bytes
                    removed.append(entry)
        for folder in (root / _DISCARDED).glob("*"):
            if is_key(folder.name):
                shutil.rmtree(folder, ignore_errors=True)
    return removed

"""Keeps each track in its video's cache folder, so that removing the video removes it too.

videos/ID/tracks/NAME.jsonl     a finished track
videos/ID/tracks/NAME.journal   the parts that are done, while it is being made
"""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from reelseek.components.errors import VideoError
from reelseek.components.policies.references import HOSTED
from reelseek.components.runtime.cache import cache_root, locked, writing
from reelseek.components.runtime.files import files_under, read_records, write_records, write_text
from reelseek.components.runtime.hashing import content_id

T = TypeVar("T")


def tracks_folder(video_id: str) -> Path:
    return cache_root() / "videos" / video_id / "tracks"


def cached_track(
    video: Path, video_id: str, name: str, kind: type[T], build: Callable[[Path], Iterable[T]]
) -> tuple[T, ...]:
    """The records of the track `name`. If it is not cached, `build` is given a journal's path."""
    root, file = cache_root(), tracks_folder(video_id) / f"{name}.jsonl"
    if not file.exists():
        # Not the video's own lock, which `build` needs if it has to decode frames.
        with writing(root), locked(root, f"{video_id}-{name}"):
            if not file.exists():
                if not (source := file.parents[1] / "source.json").exists():
                    write_text(source, json.dumps({"path": str(video.absolute())}))
                records = list(build(journal := file.with_suffix(".journal")))
                journal.unlink(missing_ok=True)
                if content_id(video) != video_id:
                    raise VideoError(f"{video} changed while in use. Run the command again.")
                write_records(file, records)
    return tuple(read_records(file, kind))


def model_key(reference: str) -> object:
    """What identifies a model in a cache key: a folder's content, or a name and its server."""
    if reference.startswith(HOSTED):
        return reference, os.environ.get("OPENAI_BASE_URL")
    if (folder := Path(reference)).is_dir():
        return [content_id(file) for file in files_under(folder) if file.is_file()]
    return reference

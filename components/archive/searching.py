"""Searches the videos under a folder. Each is indexed when it is first met, by its content."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from reelseek.components.archive import shards
from reelseek.components.config import settings
from reelseek.components.config.resources import resource_names
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Frame
from reelseek.components.video.folders import expand_folders
from reelseek.components.video.library import MAX_COUNT, EmptyWindow, VideoLibrary
from reelseek.components.video.recording_time import recorded_at, time_of_day

logger = logging.getLogger(__name__)
Videos = str | Path | Sequence[str | Path]
"""A file or a folder, or several."""


@dataclass(frozen=True)
class Hit:
    video: str
    frame: Frame
    time_of_day: str | None

    @property
    def score(self) -> float:
        return self.frame.score or 0.0

    @property
    def time_s(self) -> float:
        return self.frame.time_s

    @property
    def index(self) -> int:
        return self.frame.index


@dataclass(frozen=True)
class ArchiveResult:
    hits: list[Hit]
    """Best first."""
    skipped: list[dict[str, str]]
    """The `video` and the `reason` of each file that could not be read."""


def listed(videos: Videos) -> list[Path]:
    return expand_folders([videos] if isinstance(videos, str | Path) else videos)


def skip(path: Path, error: VideoError) -> dict[str, str]:
    logger.warning("Skipped: %s", error)
    return {"video": str(path), "reason": str(error)}


def refuse_if_all_skipped(paths: Sequence[Path], skipped: Sequence[dict[str, str]]) -> None:
    if len(skipped) == len(paths):
        first = skipped[0]["reason"] if skipped else ""
        raise VideoError(f"There is no video here that can be read. {first}".strip())


def shard_path(library: VideoLibrary, video_id: str) -> Path:
    """Inside the video's own folder, so that forgetting or pruning the video removes it."""
    key = _key(library.embedder.key, library.settings.video, library.settings.encoder)
    return cache_root().joinpath("videos", video_id, "archive", f"{key}.faiss")


@lru_cache(maxsize=16)
def _key(space: str, video: settings.Video, encoder: settings.Encoder) -> str:
    grid = video.model_dump(exclude={*resource_names(settings.Video)})
    return cache_key(space, grid, encoder.reuse_duplicates, encoder.coarse_to_fine)


def add_video(library: VideoLibrary, path: Path) -> None:
    video = library.open(path)
    embeddings, grid = library.embeddings(video.id), library.grid(video.id)
    frames = grid.indices[embeddings.positions], grid.times_s[embeddings.positions]
    with writing(cache_root()):
        shards.write_shard(shard_path(library, video.id), embeddings.vectors, *frames)


def search_archive(
    library: VideoLibrary,
    videos: Videos,
    query: str | Sequence[str],
    count: int = 8,
    start_s: float = 0.0,
    end_s: float | None = None,
) -> ArchiveResult:
    """The frames that best match the query, or any of several. A window applies to each video."""
    queries = [text for text in ([query] if isinstance(query, str) else query) if text.strip()]
    if not queries:
        raise ReelseekError("Searching a folder needs a query, such as 'a red car'.")
    if not 1 <= count <= MAX_COUNT:
        raise ReelseekError(f"Ask for 1 to {MAX_COUNT} frames at a time, not {count}.")
    ids, skipped = update_index(library, listed(videos))
    if start_s == 0 and end_s is None:
        scored = _nearest(library, ids, queries, count)
    else:
        scored = _in_window(library, list(ids), queries, count, start_s, end_s)
    best = sorted(scored, key=lambda row: -row[0])[:count]
    starts = {path: recorded_at(path) for path in {path for _, path, _ in best}}
    hits = []
    for score, path, frame in best:
        clock = time_of_day(starts[path], frame.time_s)
        hits.append(Hit(str(path), replace(frame, score=round(score, 4)), clock))
    return ArchiveResult(hits, skipped)


def update_index(
    library: VideoLibrary, paths: Sequence[Path], on_new: Callable[[int], None] = lambda _: None
) -> tuple[dict[Path, str], list[dict[str, str]]]:
    """Gives each video a shard. Returns the readable ones' content hashes, and the others.

    `on_new` is given the place of each video that is about to be indexed.
    """
    ids, skipped = {}, []
    with progress("Indexing", len(paths), "videos") as bar:
        for number, path in enumerate(paths):
            try:
                shard = shard_path(library, video_id := content_id(path))
                if not shard.exists():
                    on_new(number)
                    add_video(library, path)
                ids[path] = video_id
            except VideoError as error:
                skipped.append(skip(path, error))
            else:
                with suppress(OSError):  # `cache prune` goes by the time of the last use.
                    os.utime(shard)
            bar.update()
    refuse_if_all_skipped(paths, skipped)
    return ids, skipped


def _nearest(
    library: VideoLibrary, ids: dict[Path, str], queries: Sequence[str], count: int
) -> Iterable[tuple[float, Path, Frame]]:
    paths, files = list(ids), [shard_path(library, video_id) for video_id in ids.values()]
    vectors = np.stack([library.embedder.query(query) for query in queries])
    for match in shards.nearest(files, vectors, count, lambda at: add_video(library, paths[at])):
        path = paths[match.shard]
        yield match.score, path, Frame(ids[path], match.index, match.time_s)


def _in_window(
    library: VideoLibrary,
    paths: Sequence[Path],
    queries: Sequence[str],
    count: int,
    start_s: float,
    end_s: float | None,
) -> list[tuple[float, Path, Frame]]:
    """Each video is searched for itself, since a shard's frame may stand for others far from it."""
    scored: list[tuple[float, Path, Frame]] = []
    for path in paths:
        with suppress(EmptyWindow):
            scores = (video := library.open(path)).scores(queries, start_s, end_s)
            best = scores.embedded[np.argsort(-scores.cosines[scores.embedded])[:count]]
            frames = library.grid(video.id).frames(scores.indices[best])
            scored += zip(scores.cosines[best].tolist(), [path] * count, frames, strict=False)
    if not scored:
        raise EmptyWindow(f"No video has frames between {start_s:g} s and the end that was given.")
    return scored

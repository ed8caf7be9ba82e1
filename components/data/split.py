"""The held-out videos. A video is its content, so copies always fall on the same side."""

import hashlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from reelseek.components.data.rows import Row
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.progress import progress


@dataclass(frozen=True)
class Contents:
    ids: dict[str, str]
    """By path, for the videos that could be read."""
    errors: dict[str, str]
    """By path, why each of the others could not."""


def identify(videos: Iterable[str]) -> Contents:
    contents = Contents({}, {})
    paths = sorted(set(videos) - {""})
    with progress("Identifying videos", len(paths), "videos") as bar:
        for path in paths:
            try:
                contents.ids[path] = content_id(path)
            except VideoError as error:
                contents.errors[path] = str(error)
            bar.update()
    return contents


def recordings(rows: Iterable[Row], content_ids: Mapping[str, str]) -> dict[str, str]:
    """For each content id, a name that it shares with the other clips of its source video."""
    parents: dict[str, str] = {}

    def top(name: str) -> str:
        while name in parents:
            name = parents[name]
        return name

    for row in rows:
        if row.source_video and (content := content_ids.get(row.sample.video)):
            # "source" sorts after every hash, so that a new clip does not rename its group.
            lower, higher = sorted((top(content), top(f"source {row.source_video}")))
            if lower != higher:
                parents[lower] = higher
    return {content: top(content) for content in content_ids.values()}


def held_out(content_ids: Iterable[str], test_fraction: float, seed: int) -> set[str]:
    """At least one video and never all. Adding a video moves at most one other."""
    ranked = sorted(
        set(content_ids), key=lambda video: hashlib.sha256(f"{seed} {video}".encode()).digest()
    )
    return set(ranked[: min(max(1, round(test_fraction * len(ranked))), len(ranked) - 1)])


def for_validation(videos: Set[str], test: Set[str], fraction: float, seed: int) -> set[str]:
    """A share of all the videos, taken from training, so that the held-out ones stay the same."""
    if not fraction:
        return set()
    rest, count = videos - test, max(1, round(fraction * len(videos)))
    if count >= len(rest):
        raise ReelseekError(
            f"Of {len(videos)} videos, {len(test)} are held out and data.validation_fraction "
            f"takes {count}, which leaves none to train on. Lower it or data.test_fraction, or "
            "add videos."
        )
    return held_out(rest, count / len(rest), seed)

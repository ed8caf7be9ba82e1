"""VSeek's two searches, which return whole clips: by their pictures, or by what is said."""

import random
from collections.abc import Callable, Iterable

import numpy as np

from reelseek.components.errors import ReelseekError
from reelseek.components.types import Frame
from reelseek.components.video.clip_index import clips_over, cut
from reelseek.components.video.library import MAX_COUNT, Video
from reelseek.components.video.selection import Vectors
from reelseek.components.video.timeline import evenly


def search_clips(video: Video, query: str, clips: int, count: int) -> tuple[Frame, ...]:
    """The frames of the best `clips` clips, in time order and thinned evenly to `count`."""

    def ranked() -> Iterable[list[int]]:
        index = video.library.clips(video.id)
        return ([number] for number in index.numbers[_order(video, index.vectors, query)].tolist())

    return _search(video, query, clips, count, ranked)


def search_subtitles(video: Video, query: str, clips: int, count: int) -> tuple[Frame, ...]:
    """Likewise for every clip under the best lines, as many lines as give `clips` clips."""
    if not (lines := _spoken_lines(video)):
        return ()

    def ranked() -> Iterable[list[int]]:
        under = list(lines.values())
        vectors = video.library.clip_texts.lines(list(lines), video.id)
        return (under[line] for line in _order(video, vectors, query))

    return _search(video, query, clips, count, ranked)


def _spoken_lines(video: Video) -> dict[str, list[int]]:
    """Each distinct line, in order of first use, with the clips that it overlaps."""
    lines: dict[str, list[int]] = {}
    for cue in video.cues:
        over = clips_over(cue.start_s, min(cue.end_s, video.duration_s))
        lines.setdefault(cue.text, []).extend(over)
    return lines


def _order(video: Video, vectors: Vectors, query: str) -> list[int]:
    """Best first. Equal rows score equally under `einsum`, unlike BLAS, so the earlier wins."""
    cosines = np.einsum("ij,j->i", vectors, video.library.clip_texts.query(query))
    order: list[int] = np.argsort(-cosines, kind="stable").tolist()
    return order


def _search(
    video: Video, query: str, clips: int, count: int, ranked: Callable[[], Iterable[list[int]]]
) -> tuple[Frame, ...]:
    if clips < 1 or not 1 <= count <= MAX_COUNT:
        raise ReelseekError(
            f"Ask for at least one clip and 1 to {MAX_COUNT} frames, not {clips} and {count}."
        )
    settings, grid = video.library.settings, video.library.grid(video.id)
    inside = np.zeros(len(grid.times_s), bool)
    inside[video.grid_window()] = True
    positions = {n: at[inside[at]] for n, at in cut(grid).items() if inside[at].any()}
    numbers, chosen = list(positions), set[int]()
    if not query.strip() or settings.search.selector == "uniform":
        chosen = {numbers[at] for at in evenly(len(numbers), clips)}
    elif settings.search.selector == "random":
        rng = random.Random(f"{settings.seed} {video.id} {query}")
        chosen = set(rng.sample(numbers, min(clips, len(numbers))))
    else:
        distinct = set[bytes]()  # The clips that one held frame fills count once.
        for group in ranked():
            chosen |= (new := positions.keys() & group)
            distinct |= {positions[number].tobytes() for number in new}
            if len(distinct) >= clips:
                break
    if not chosen:
        return ()
    found = np.unique(np.concatenate([positions[number] for number in chosen]))
    return grid.frames_on_grid(found[evenly(len(found), count)])

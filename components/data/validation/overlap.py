"""Videos that training shares with an evaluation."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from reelseek.components.data.fields import within
from reelseek.components.data.rows import Row


def _names(rows: Iterable[Row]) -> dict[str, list[str]]:
    """By path, a video's ids: its file's name, and that of the video it was cut from."""
    names: dict[str, list[str]] = {}
    for video, source_video in sorted({(row.sample.video, row.source_video) for row in rows}):
        if video:
            names.setdefault(video, [Path(video).stem]).extend(filter(None, [source_video]))
    return names


def shared_videos(
    training: Iterable[Row], others: Iterable[Row], content_ids: Mapping[str, str], root: Path
) -> list[str]:
    """In words, each training video that has the content or the id of one of the others."""
    theirs = _names(others)
    by_content = {content_ids[video]: video for video in theirs if video in content_ids}
    by_name = {name: video for video, names in theirs.items() for name in names}
    shared = []
    for video, names in _names(training).items():
        if twin := by_content.get(content_ids.get(video, "")):
            how = "" if twin == video else f" has the same content as {within(twin, root)}"
        elif name := next(filter(by_name.__contains__, names), None):
            how = f" has the same id, {name}, as {within(by_name[name], root)}"
        else:
            continue
        shared.append(within(video, root) + how)
    return shared

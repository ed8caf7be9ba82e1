"""Which files count as videos, and what a folder means where a video is expected."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from reelseek.components.errors import ReelseekError

logger = logging.getLogger(__name__)
VIDEO_SUFFIXES = (
    *(".mp4", ".mkv", ".webm", ".mov", ".m4v", ".avi", ".flv", ".mpg", ".mpeg", ".ts"),
    *(".mts", ".m2ts", ".wmv", ".asf", ".3gp", ".ogv", ".mxf"),
)
"""In order of preference, where a video is named without its suffix."""
LITTER = (".", "__MACOSX", "~$", "@eaDir")
"""How the names of hidden files begin, and of those that archivers, editors and a NAS leave."""


def has_video_suffix(path: str | Path) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def videos_under(folder: str | Path, follow_links: bool = True) -> list[Path]:
    """The videos in a folder and its subfolders, sorted. A linked subfolder may be anywhere."""

    def warn(error: OSError) -> None:
        logger.warning("Skipped %s, which cannot be read (%s).", error.filename, error.strerror)

    videos, visited = [], set()
    for parent, subfolders, names in os.walk(folder, onerror=warn, followlinks=follow_links):
        if (real := os.path.realpath(parent)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(LITTER))
        videos += [
            Path(parent, name)
            for name in names
            if has_video_suffix(name) and not name.startswith(LITTER)
        ]
    return sorted(videos)


def expand_folders(paths: Iterable[str | Path]) -> list[Path]:
    """The paths in order, each once, with every folder replaced by the videos under it.

    Any other path is kept whatever its suffix, so that opening it says what is wrong with it.
    """
    videos: dict[str, Path] = {}
    for path in map(Path, paths):
        found = videos_under(path) if path.is_dir() else [path]
        if not found:
            raise ReelseekError(
                f"There is no video under {path}. Name a video file, or a folder with files that "
                f"end in {', '.join(VIDEO_SUFFIXES)}."
            )
        for video in found:
            videos.setdefault(os.path.abspath(video), video)  # noqa: PTH100
    return list(videos.values())

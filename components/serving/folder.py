"""The folder of videos that is served. Clients name its files, and can name nothing else."""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from reelseek.components.errors import ReelseekError
from reelseek.components.serving.errors import HttpError
from reelseek.components.video.folders import LITTER, has_video_suffix, videos_under

_SUBTITLE_SUFFIXES = (".srt", ".vtt")


class VideoFolder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise ReelseekError(f"--videos {root} is not a folder. Name the folder to serve.")
        self.root = root.resolve()

    def name(self, path: str | Path) -> str:
        return Path(path).relative_to(self.root).as_posix()

    def video(self, name: str) -> Path:
        return self._file(name, "video", has_video_suffix)

    def subtitles(self, name: str) -> Path:
        def holds_subtitles(path: Path) -> bool:
            return has_video_suffix(path) or path.suffix.lower() in _SUBTITLE_SUFFIXES

        return self._file(name, "subtitle file", holds_subtitles)

    def video_or_folder(self, name: str) -> Path:
        path = self._path(name)
        return path if self._is_served(path) and os.path.isdir(path) else self.video(name)  # noqa: PTH112

    def videos(self, folder: Path) -> list[Path]:
        """The served videos under a served folder."""
        found = videos_under(folder, follow_links=False)
        # A name that is not valid Unicode cannot be put in JSON, or be sent back.
        return [p for p in found if self._is_served(p) and p.is_file() and _is_unicode(str(p))]

    def _path(self, name: str) -> Path:
        relative = PurePosixPath(name)
        if "://" in name or name.startswith("data:"):
            reason = "URLs are not fetched"
        elif relative.is_absolute() or ".." in relative.parts or "\0" in name:
            reason = "That name is not allowed"
        else:
            # A Mac writes an accent apart from its letter, and a keyboard types them as one.
            paths = [self.root / n for n in (name, normalize("NFC", name), normalize("NFD", name))]
            return next(filter(os.path.lexists, paths), paths[0])
        remedy = "Name a video by its path within the served folder, as GET /v1/videos lists it."
        raise HttpError(400, "invalid_video_name", f"{reason}. {remedy}")

    def _file(self, name: str, kind: str, has_suffix: Callable[[Path], bool]) -> Path:
        """A link that leads out gets the same reply as a missing file, so it reveals nothing."""
        path = self._path(name)
        if has_suffix(path) and self._is_served(path) and os.path.isfile(path):  # noqa: PTH113
            return path
        raise HttpError(404, "not_found", f"There is no {kind} {name!r} in the served folder.")

    def _is_served(self, path: Path) -> bool:
        hidden = any(part.startswith(LITTER) for part in path.relative_to(self.root).parts)
        return not hidden and Path(os.path.realpath(path)).is_relative_to(self.root)


def _is_unicode(text: str) -> bool:
    return text == text.encode(errors="replace").decode()

"""Finds a benchmark's videos and subtitles where its download put them."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from reelseek.components.data.fields import local_path
from reelseek.components.video.folders import LITTER

SUBTITLE_SUFFIXES = (".srt", ".vtt", ".json")
MAX_DEPTH = 3
# yt-dlp puts the language before the extension, as in ID.en.vtt and ID.zh-Hans.srt.
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(?:-[\w-]+)?$")


def children(folder: Path) -> tuple[list[str], list[Path]]:
    """The names of its files, and its subfolders. What archivers and editors leave is skipped."""
    _, folders, files = next(os.walk(folder), ("", [], []))
    return (
        sorted(name for name in files if not name.startswith(LITTER)),
        [folder / name for name in sorted(folders) if not name.startswith(LITTER)],
    )


class MediaFinder:
    """Matches by file name without its extension. Each folder is listed once."""

    def __init__(self, home: Path, trees: Sequence[Path], suffixes: tuple[str, ...]) -> None:
        """Looks in `home` itself, and in `trees` with their subfolders.

        `suffixes` are in order of preference, and the first is assumed for a missing file.
        """
        self._home, self._trees, self._suffixes = home, trees, suffixes
        self._known: dict[str, tuple[str, bool]] = {"": ("", False)}

    def path(self, written: str) -> str:
        """Where the file is, or else where it would be."""
        if written not in self._known:
            self._known[written] = self._look_for(written)
        return self._known[written][0]

    def has(self, written: str) -> bool:
        self.path(written)
        return self._known[written][1]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        seen = set()
        pending = [(tree, MAX_DEPTH) for tree in self._trees] + [(self._home, 0)]
        for folder, depth in pending:
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            names, subfolders = children(folder)
            for name in names:
                stem, _, suffix = name.rpartition(".")
                if f".{suffix.lower()}" in self._suffixes:
                    by_stem[stem].append(folder / name)
                    if self._suffixes == SUBTITLE_SUFFIXES and (tag := _LANGUAGE.search(stem)):
                        by_stem[stem[: tag.start()]].append(folder / name)
            if depth:
                pending += [(subfolder, depth - 1) for subfolder in subfolders]
        return by_stem

    def _look_for(self, written: str) -> tuple[str, bool]:
        named = PurePosixPath(written.replace("\\", "/"))
        if named.suffix.lower() not in self._suffixes:
            named = PurePosixPath(f"{named}{self._suffixes[0]}")
        if found := self._by_stem.get(named.stem):
            best = min(
                found,
                key=lambda file: (
                    file.parent.name != named.parent.name,
                    file.stem != named.stem,
                    not file.stem.removeprefix(named.stem).startswith(".en"),
                    file.name != named.name,
                    self._suffixes.index(file.suffix.lower()),
                ),
            )
            return str(best), True
        # Some copies carry their author's own paths.
        foreign = named.is_absolute() or ".." in named.parts or ":" in named.parts[0]
        return local_path(named.name if foreign else str(named), self._home), False

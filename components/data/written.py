"""Questions that a model wrote, as they are kept for each video.

A workspace keeps them beside its review decisions, which are tied to their exact words. They are
written again only if the video, its subtitles or the writer's settings change.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.data.importers.benchmarks.media import SUBTITLE_SUFFIXES, MediaFinder
from reelseek.components.data.rows import Row
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.files import from_row, to_row, write_json, write_text
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.types import Dropped, Sample

STAGE = "generate"
STORE = Path("reviews/written")


@dataclass(frozen=True)
class Footage:
    """An unlabelled video, and the subtitle file of the same name, if there is one."""

    video: Path
    subtitles: str | None = None

    def key(self, settings: Settings) -> str:
        """Names its questions. A video that cannot be read raises `VideoError`."""
        writer, speech = settings.generate, settings.speech
        recipe: list[object] = [writer.model, writer.style, writer.moments, writer.encoder]
        recipe += [writer.min_similarity]
        if writer.speech:
            recipe += [self.subtitles and content_id(self.subtitles), speech.model, speech.language]
        return f"{content_id(self.video)}-{digest(recipe)[:8]}"

    def lost(self, reason: str, detail: str) -> Dropped:
        return Dropped(self.video.name, STAGE, reason, detail)


def with_subtitles(videos: Iterable[Path]) -> list[Footage]:
    finder_in = cache(lambda folder: MediaFinder(folder, [], SUBTITLE_SUFFIXES))

    def subtitles(video: Path) -> str | None:
        finder, name = finder_in(video.parent), f"{video.stem}.srt"
        return finder.path(name) if finder.has(name) else None

    return [Footage(video, subtitles(video)) for video in map(Path.absolute, videos)]


def by_key(
    footage: Iterable[Footage], settings: Settings
) -> tuple[dict[str, Footage], list[Dropped]]:
    """The distinct videos, and why each of the others gets no questions."""
    distinct: dict[str, Footage] = {}
    dropped = []
    for each in footage:
        try:
            if (first := distinct.setdefault(each.key(settings), each)) is not each:
                dropped.append(each.lost("duplicate_video", f"It is a copy of {first.video.name}."))
        except VideoError as error:
            dropped.append(each.lost("unreadable_video", str(error)))
    return distinct, dropped


@dataclass(frozen=True)
class Written:
    """What came of one video. It holds no path or name, so the video can be moved."""

    samples: Sequence[Sample] = ()
    dropped: Sequence[Dropped] = ()
    transcript: str = ""
    """As WebVTT, if the video has speech and came without subtitles."""

    def rows(self, footage: Footage, transcript: Path) -> list[Row]:
        """The questions as rows about this footage. The caller keeps the text in `transcript`."""
        video = footage.video
        subtitles = str(transcript) if self.transcript else footage.subtitles
        named = (
            replace(sample, id=f"{video.stem}-{sample.id}", video=str(video), subtitles=subtitles)
            for sample in self.samples
        )
        return [Row(sample, f"written question {sample.id}", review=True) for sample in named]

    def losses(self, footage: Footage) -> list[Dropped]:
        return [replace(each, id=f"{footage.video.stem}-{each.id}") for each in self.dropped]


class WrittenStore:
    def __init__(self, root: Path) -> None:
        self.folder = root / STORE

    def transcript(self, key: str) -> Path:
        return self.folder / f"{key}.vtt"

    def put(self, key: str, written: Written) -> None:
        if written.transcript:
            write_text(self.transcript(key), written.transcript)
        write_json(self.folder / f"{key}.json", to_row(written))

    def get(self, key: str) -> Written | None:
        if not (path := self.folder / f"{key}.json").exists():
            return None
        try:
            return from_row(Written, json.loads(path.read_bytes()))
        except (ValueError, AttributeError, ReelseekError) as error:
            raise ReelseekError(
                f"{path} cannot be read as written questions. Restore it or, if a newer reelseek "
                "wrote it, upgrade. Without it, its video's questions are written afresh."
            ) from error

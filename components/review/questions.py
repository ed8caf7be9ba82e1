"""The questions that a workspace puts to review, as its tables and videos now stand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.settings import Settings, Source
from reelseek.components.config.workspace import load_settings
from reelseek.components.data.identity import identify
from reelseek.components.data.importers.annotations import located
from reelseek.components.data.sources import is_unlabelled, named_files, read_sources
from reelseek.components.data.validation.checks import usable_rows
from reelseek.components.data.written import STORE
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.review.corrections import CORRECTIONS, with_corrections
from reelseek.components.review.outcomes import content_hash
from reelseek.components.runtime.hashing import content_id
from reelseek.components.types import Sample

_Stamps = dict[Path, tuple[int, int] | None]


@dataclass(frozen=True)
class ReviewItem:
    sample: Sample
    origin: str
    video_id: str
    content_hash: str

    def video_changed(self) -> bool:
        try:
            return content_id(self.sample.video) != self.video_id
        except VideoError:
            return True


@dataclass(frozen=True)
class ReviewSet:
    settings: Settings
    items: dict[str, ReviewItem]
    """By content hash, with each video's questions together."""
    unusable: int
    """Rows marked for review that `curate` sets aside without one."""
    stamps: _Stamps

    def edited(self) -> bool:
        return _stamps(self.stamps) != self.stamps


def _stamps(paths: Iterable[Path]) -> _Stamps:
    def stamp(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_size, status.st_ctime_ns

    return {path: stamp(path) for path in paths}


def _refuse_unmarked(sources: Sequence[Source]) -> None:
    if any(is_unlabelled(source) and source.review is not False for source in sources):
        raise ReelseekError("No question has been written yet. `reelseek run ingest` writes them.")
    if not any(source.review for source in sources):
        raise ReelseekError(
            "No source is marked for review. In params.yaml, add `review: true` to an entry of "
            "data.sources, such as {format: table, path: questions.csv, review: true}."
        )


def load_questions(root: Path) -> ReviewSet:
    # Files are stamped before they are read, so that an edit meanwhile is noticed.
    stamps = _stamps([root / "params.yaml", root / CORRECTIONS.path, root / STORE])
    settings = load_settings(root)
    sources = with_corrections(settings.data, root)
    paths = [(source, located(source.path, root)) for source in sources]
    in_folders, _ = named_files([source for source, path in paths if path.is_dir()], root)
    stamps |= _stamps([*(path for _, path in paths), *in_folders])
    rows = read_sources(sources, root, settings)
    if not any(row.review for row in rows):
        _refuse_unmarked(sources)
    contents = identify(row.sample.video for row in rows)
    by_video: dict[str, list[ReviewItem]] = {}
    for row in usable_rows(rows, contents):
        if row.review:
            video_id = contents.ids[row.sample.video]
            item = ReviewItem(row.sample, row.origin, video_id, content_hash(row.sample, video_id))
            by_video.setdefault(video_id, []).append(item)
    items = {item.content_hash: item for group in by_video.values() for item in group}
    return ReviewSet(settings, items, sum(row.review for row in rows) - len(items), stamps)

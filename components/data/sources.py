"""The entries of data.sources and evaluation.sets, read as rows."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reelseek.components.config.settings import Annotations, Settings, Source
from reelseek.components.data.authorship import is_written
from reelseek.components.data.importers.annotations import Reader, located
from reelseek.components.data.importers.columns import Columns
from reelseek.components.data.importers.events import EVENTS
from reelseek.components.data.rows import Row, WrongFormat
from reelseek.components.data.samples import is_samples_file, read_rows, warn_of_problems
from reelseek.components.data.validation.checks import with_import_warnings
from reelseek.components.data.written import Footage, WrittenStore, by_key, with_subtitles
from reelseek.components.errors import ReelseekError
from reelseek.components.video.folders import expand_folders

logger = logging.getLogger(__name__)


def read_and_warn(reader: Reader, paths: Sequence[str] = ()) -> list[Row]:
    """Reads, and logs what concerns whole files."""
    rows = reader.read(paths)
    for note in reader.notes:
        logger.warning("%s", note)
    return rows


def read_questions(
    path: Path, videos: str | None = None, columns: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows of a samples file, or of a table with its videos' folder and its columns' names."""
    if not (videos or columns) and is_samples_file(path):
        return read_rows(path)
    entry = Annotations(path=str(path), videos=videos, columns=dict(columns or {}))
    try:
        return read_and_warn(Reader(entry, Path.cwd()))
    except WrongFormat as error:
        if not Columns({}, EVENTS).is_header(error.header or ()):
            raise
        return read_and_warn(Reader(entry.model_copy(update={"format": "events"}), Path.cwd()))


def read_annotations(entry: Annotations, root: Path) -> list[Row]:
    """Every row of one entry, with a warning for the dirty. Relative paths start at `root`."""
    rows = read_and_warn(Reader(entry, root))
    warn_of_problems(map(with_import_warnings, rows))
    return rows


def is_unlabelled(entry: Annotations) -> bool:
    return isinstance(entry, Source) and str(entry.format) == "videos"


def footage_of(entry: Annotations, root: Path) -> list[Footage]:
    """The videos of a source whose format is `videos`."""
    if not (path := located(entry.path, root)).exists():
        raise ReelseekError(f"{entry.path}, in data.sources, does not exist. Correct the path.")
    return with_subtitles(expand_folders([path]))


def _written_rows(source: Source, settings: Settings, root: Path) -> list[Row]:
    """The questions so far. `ingest` writes those of new videos."""
    store, (footage, _) = WrittenStore(root), by_key(footage_of(source, root), settings)
    return [
        row
        for key, each in footage.items()
        if (written := store.get(key))
        for row in written.rows(each, store.transcript(key))
    ]


def read_sources(
    sources: Sequence[Source], root: Path, settings: Settings | None = None
) -> list[Row]:
    """Every source's rows. `settings` name the writer of questions about unlabelled videos."""
    rows = []
    stems: Counter[str] = Counter()
    owners: dict[str, str] = {}
    for source in sources:
        if is_unlabelled(source):
            found = _written_rows(source, settings or Settings(), root)
        else:
            found = read_and_warn(Reader(source, root, stems))
        for row in found:
            sample, owner = row.sample, row.sample.benchmark or "table"
            # CG-Bench, LVBench and Video-Holmes each number their questions from the start.
            if owners.setdefault(sample.id, owner) != owner:
                sample = replace(sample, id=f"{owner}-{sample.id}")
            review = is_written(sample) if source.review is None else source.review
            rows.append(replace(row, sample=sample, review=review, source=source.path))
    return rows


def source_weights(sources: Sequence[Source]) -> dict[str, float]:
    """Each source's weight, by `Row.source`. Empty if the sources are not weighted."""
    weights: dict[str, float] = {}
    for source in sources:
        if source.weight is not None:
            weights[source.path] = weights.get(source.path, 0) + source.weight
    if weights and (lacking := [source.path for source in sources if source.weight is None]):
        raise ReelseekError(
            f"In data.sources, {next(iter(weights))} has a weight and {', '.join(lacking)} has "
            "none. Give every source a weight, or none."
        )
    return weights


def named_files(entries: Iterable[Annotations], root: Path) -> tuple[list[Path], list[Path]]:
    """The entries' annotation files, and the videos and subtitles they name, existing or not."""
    annotations: set[Path] = set()
    media: set[str] = set()
    for entry in entries:
        reader = Reader(entry, root)
        # An unreadable file names no videos, and the stage that needs it says what is wrong.
        with suppress(ReelseekError):
            if is_unlabelled(entry):
                pairs = ((str(each.video), each.subtitles) for each in footage_of(entry, root))
                media |= {file for pair in pairs for file in pair if file}
            else:
                media |= media_files(reader.read())
        annotations |= reader.files
    return sorted(annotations), [Path(file) for file in sorted(media)]


def media_files(rows: Iterable[Row]) -> set[str]:
    return {file for row in rows for file in (row.sample.video, row.sample.subtitles) if file}

"""What a benchmark's reader declares, and the reading that all of them share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from reelseek.components.data import cells
from reelseek.components.data.fields import make_row
from reelseek.components.data.importers.benchmarks.choices import Label
from reelseek.components.data.importers.benchmarks.media import (
    SUBTITLE_SUFFIXES,
    MediaFinder,
)
from reelseek.components.data.importers.table_files import read_records
from reelseek.components.data.official_splits import side_named, with_sides
from reelseek.components.data.rows import Problem, Row, WrongFormat
from reelseek.components.video.folders import VIDEO_SUFFIXES

Values = Mapping[str, Any]
"""One question's fields, with names in lower case and `_` for spaces."""


@dataclass(frozen=True)
class Download:
    """What lies around an annotation file."""

    videos: MediaFinder
    subtitles: MediaFinder
    sides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The side files' content, by kind."""
    notes: list[str] = field(default_factory=list)
    """What a reader has to say of the file as a whole."""


@dataclass(frozen=True)
class BenchmarkItem:
    values: Values
    """Under the samples file's keys. `video` and `subtitles` are from a `MediaFinder`."""
    options: tuple[str, ...]
    answer: Label
    problems: tuple[Problem, ...] = ()


class Side(NamedTuple):
    """An optional JSON file with an entry for each video."""

    pattern: str
    """Its name, when it lies beside the questions."""
    is_entry: Callable[[Any], bool]


@dataclass(frozen=True)
class Benchmark:
    name: str
    expected: str
    """Its usual files, for a message."""
    needs: tuple[str, ...]
    """The fields that tell it from other formats. Alternatives are joined by ` or `."""
    read: Callable[[Sequence[Values], Download], Iterable[BenchmarkItem | None]]
    """One item for each record, or None for a record outside the benchmark."""
    never: tuple[str, ...] = ()
    """Fields that only other formats have."""
    nested: str | None = None
    """The field that lists a video's questions, in layouts with one record to a video."""
    video_folders: tuple[str, ...] = ()
    """The download's own names, besides `video` and `videos`."""
    sides: Mapping[str, Side] = field(default_factory=dict)
    ids_restart: bool = False
    """Whether some of its files number each video's questions afresh."""

    def missing(self, header: Sequence[str]) -> list[str]:
        names = set(map(_plain, header))
        return [need for need in self.needs if names.isdisjoint(map(_plain, need.split(" or ")))]

    def is_header(self, row: Iterable[object]) -> bool:
        names = [_plain(cells.text(cell)) for cell in row]
        return self.nested in names or not (self.missing(names) or set(self.never) & set(names))

    def refusal(self, path: Path, header: Sequence[str]) -> WrongFormat:
        lacking = ", ".join(f"`{need}`".replace(" or ", "` or `") for need in self.missing(header))
        foreign = ", ".join(name for name in header if _plain(name) in self.never)
        cause = f"it lacks {lacking}" if lacking else f"it has {foreign}"
        return self.wrong(path, cause, header)

    def wrong(self, path: Path, cause: str, header: Sequence[str] = ()) -> WrongFormat:
        message = f"{path} is not in the {self.name} format: {cause}.\nExpected {self.expected}."
        return WrongFormat(message, header)

    def download(self, folder: Path, videos: Path | None) -> Download:
        """Downloads keep the media beside the questions, or beside the questions' folder."""
        near = [folder, folder.parent]
        names = (*self.video_folders, "videos", "video")
        trees = [videos] if videos else [place / name for place in near for name in names]
        near += [videos, videos.parent] if videos else []
        names = ("subtitles", "subtitle", "cg_subtitles")
        subtitle_trees = [place / name for place in near for name in names]
        return Download(
            MediaFinder(videos or folder, trees, VIDEO_SUFFIXES),
            MediaFinder(folder, [*subtitle_trees, *trees], SUBTITLE_SUFFIXES),
        )


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    # Underscores stay: Video-MME has both video_id and videoID.
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def first(record: Values, *keys: str) -> str:
    """The text of the first of these fields that has any."""
    return next(filter(None, (cells.text(record.get(key)) for key in keys)), "")


def tags(record: Values, *keys: str) -> dict[str, Any]:
    return {key: record.get(key) for key in keys}


def optional_subtitles(download: Download, video: str) -> str:
    """The video's subtitle file, or "", in a benchmark that has them for only some videos."""
    found = download.subtitles.path(video) if download.subtitles.has(video) else ""
    return "" if found.lower().endswith(".json") else found  # Those are notes on the video.


def read_benchmark(
    benchmark: Benchmark, path: Path, download: Download, name: str, stem: str
) -> list[Row]:
    """One annotation file's rows. `name` goes in their origins, and `stem` in missing ids."""
    try:
        records = list(_questions(benchmark, path))
    except WrongFormat as error:
        if error.header is not None:
            raise
        cause = str(error).replace(f"{path}, ", "", 1).replace(str(path), "it", 1)
        raise benchmark.wrong(path, cause.removesuffix(".")) from error
    if not records:
        raise benchmark.wrong(path, "it holds no questions")
    fields = list(dict.fromkeys(key for _, values, _ in records for key in values))
    if not benchmark.is_header(fields):
        raise benchmark.refusal(path, fields)
    items = benchmark.read([values for _, values, _ in records], download)
    rows, sides = [], []
    for number, ((place, record, shifted), item) in enumerate(zip(records, items, strict=True), 1):
        if item is None:
            continue
        values = {**item.values, "benchmark": benchmark.name}
        values["id"] = first(values, "id") or f"{stem}_{number}"
        label = item.answer
        answer, unmatched = ("", (label,)) if isinstance(label, Problem) else (label, ())
        row = make_row(values, item.options, answer, f"{name}, {place}", path.parent)
        if problems := (*shifted, *unmatched, *item.problems):
            row = replace(row, problems=(*problems, *row.problems))
        rows.append(row)
        sides.append(side_named(first(record, "split")))
    if not rows:
        raise benchmark.wrong(path, f"none of its {len(records)} questions belongs to that set")
    return with_sides(rows, sides)


def _questions(
    benchmark: Benchmark, path: Path
) -> Iterator[tuple[str, Values, tuple[Problem, ...]]]:
    for record in read_records(path, benchmark):
        if not any(map(cells.text, record.values)):
            continue
        values = dict(zip(map(_plain, record.header), record.values, strict=False))
        if side_named(record.part):
            values.setdefault("split", record.part)
        if benchmark.nested not in values:
            yield record.place, values, record.shifted()
            continue
        questions = cells.literal(values.pop(benchmark.nested or "")) or []
        if not (isinstance(questions, list) and all(isinstance(q, dict) for q in questions)):
            raise WrongFormat(f"{path}, {record.place}: {benchmark.nested} must list objects.")
        for number, question in enumerate(questions, start=1):
            asked = {_plain(str(key)): value for key, value in question.items()}
            yield f"{record.place}, question {number}", values | asked, ()

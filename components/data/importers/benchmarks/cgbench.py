"""CG-Bench, which gives each answer twice: as a letter and as text."""

from collections.abc import Iterator, Sequence

from reelseek.components.data import cells
from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
    optional_subtitles,
    tags,
)
from reelseek.components.data.rows import Problem
from reelseek.components.types import LETTERS


def _answer(record: Values, options: tuple[str, ...]) -> choices.Label:
    letter = choices.by_letter(record.get("right_answer"), options)
    worded = choices.by_text(record.get("answer"), options)
    if isinstance(letter, str) and isinstance(worded, str) and letter and worded:
        texts = {cells.folded(options[LETTERS.index(each)]) for each in (letter, worded)}
        if len(texts) > 1:
            detail = (
                f"right_answer is {letter}, but answer is the text of option {worded}; correct one"
            )
            return Problem("unmatched_answer", detail)
    return letter or worded


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        video, options = first(record, "video_uid"), choices.listed(record.get("choices"))
        values = {
            "id": record.get("qid"),
            "video": download.videos.path(video),
            "subtitles": optional_subtitles(download, video),
            "question": record.get("question"),
            "evidence_s": record.get("clue_intervals"),
            "tags": tags(record, "domain", "sub_category"),
        }
        yield BenchmarkItem(values, options, _answer(record, options))


CGBENCH = Benchmark(
    "cgbench",
    "CG-Bench's cgbench_mini.json or cgbench.json",
    ("video_uid", "question", "choices"),
    _read,
    video_folders=("cg_videos_720p",),
)

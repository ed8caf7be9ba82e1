"""For each row, the values that the rules test."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.fields import is_file
from reelseek.components.data.identity import Contents
from reelseek.components.data.rows import Row
from reelseek.components.data.split import contradiction, units

ROW_PROBLEMS = (
    *("extra_cells", "bad_options", "unmatched_answer", "bad_split", "bad_time", "past_the_end"),
    *("date_cell", "bad_key_frame", "key_frame_past_end", "bad_tags", "bad_specification"),
    *("shared_video", "shared_video_name", "bad_event"),
)
"""The reasons that are found before the checks, and come in `Row.problems`."""


def gather(
    rows: Sequence[Row], contents: Contents, copies: Iterable[tuple[str, str]] = ()
) -> list[dict[str, Any]]:
    # A file that is absent is known by its path.
    names = {r.sample.video: contents.ids.get(r.sample.video, r.sample.video) for r in rows}
    names.pop("", None)
    sizes = {video: Path(video).stat().st_size for video in names if video in contents.ids}
    conflicts = _split_conflicts(rows, names, copies)
    subtitles = {row.sample.subtitles or "" for row in rows}
    absent = {file for file in subtitles if file and not is_file(file)}
    facts: list[dict[str, Any]] = []
    answers = defaultdict(set)
    for row in rows:
        sample = row.sample
        options = [cells.folded(option) for option in sample.options]
        answer = cells.folded(sample.answer_text or "")
        video = names.get(sample.video, "")
        parts = [video, cells.folded(sample.question), *sorted(options)]
        parts += [str(sample.window_s)] if sample.window_s else []
        asked = "\n".join(parts) if video and sample.question else None
        problems: dict[str, str | None] = dict.fromkeys(ROW_PROBLEMS)
        for reason in {problem.reason for problem in row.problems} & problems.keys():
            problems[reason] = "; ".join(p.detail for p in row.problems if p.reason == reason)
        facts.append(
            {
                **problems,
                "id": sample.id or None,
                "video": sample.video or None,
                "video_error": contents.errors.get(sample.video),
                "video_bytes": sizes.get(sample.video),
                "split_conflict": conflicts.get(sample.video),
                "question": sample.question or None,
                "question_on_video": asked,
                "answered_question": asked and f"{asked}\n\n{answer}",
                "answer": answer,
                "label": answer or problems["unmatched_answer"] or problems["bad_event"],
                "options": len(options),
                "right_options": options.count(answer) if answer else 0,
                "repeated_options": len(options) - len(set(options)),
                "empty_options": options.count(""),
                "missing_subtitles": sample.subtitles if sample.subtitles in absent else None,
            }
        )
        if asked and answer:
            answers[asked].add(answer)
    for fact in facts:
        given = answers.get(fact["question_on_video"], ()) if fact["answer"] else ()
        fact["answers_to_question"] = len(given)
    return facts


def _split_conflicts(
    rows: Sequence[Row], names: Mapping[str, str], copies: Iterable[tuple[str, str]]
) -> dict[str, str | None]:
    """By path, how the rows that must share a side with a video contradict each other."""
    conflicts: dict[str, str | None] = {}
    if any(row.split for row in rows):
        for unit in units(rows, names, copies):
            conflicts |= dict.fromkeys((row.sample.video for row in unit.rows), contradiction(unit))
    return conflicts

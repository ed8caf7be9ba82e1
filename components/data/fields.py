"""One record's values to a sample. What cannot be read is left out and named as a problem."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from reelseek.components.data import cells
from reelseek.components.data.rows import Problem, Row, Side
from reelseek.components.rewards.specs.formula import FormulaError, parse
from reelseek.components.types import LETTERS, Sample

T = TypeVar("T")


def local_path(written: str, folder: Path) -> str:
    """An absolute local path, so that no decoder can take it for a URL.

    Links stay in it, except where `..` follows one: that leads to the parent of the link's target.
    """
    if not written:
        return ""
    if ".." not in (joined := os.path.join(folder, written)):  # noqa: PTH118
        return os.path.abspath(joined)  # noqa: PTH100
    path = Path()
    for part in Path(joined).absolute().parts:
        if part != "..":
            path /= part
        else:
            path = (Path(os.path.realpath(path)) if os.path.islink(path) else path).parent  # noqa: PTH114
    return str(path)


def within(file: str, root: Path) -> str:
    """A path as outputs record it: relative to `root` if it lies under it."""
    return file.removeprefix(local_path(".", root) + os.sep)


def portable(text: str, root: Path) -> str:
    """A message whose paths do not depend on where the workspace is, as outputs must not."""
    return text.replace(f"{root}{os.sep}", "")


def is_file(file: str) -> bool:
    # Path.is_file raises on a name that is too long, as when a transcript is in the wrong column.
    return os.path.isfile(file)  # noqa: PTH113


def make_row(
    values: Mapping[str, Any], options: tuple[str, ...], answer: str, origin: str, folder: Path
) -> Row:
    """A record as a row. `folder` is absolute, and with options `answer` must be a letter."""
    problems: list[Problem] = []

    if isinstance(several := values.get("answer"), list | dict) and len(several) > 1:
        detail = f"answer {cells.shown(several)} holds several answers; keep one"
        problems.append(Problem("unmatched_answer", detail))
        answer = ""
    elif answer and options and answer not in tuple(LETTERS[: len(options)]):
        detail = (
            f"answer {cells.shown(answer)} is neither the letter nor the text of one of the "
            f"options {cells.shown('|'.join(options))}; correct the answer or the options"
        )
        problems.append(Problem("unmatched_answer", detail))
        answer = ""
    tags = cells.literal(values.get("tags"))
    if not isinstance(tags, dict):
        if cells.text(tags):
            detail = f"tags {cells.shown(tags)} are ignored: write each as NAME=VALUE"
            problems.append(Problem("bad_tags", detail))
        tags = {}
    sample = Sample(
        id=cells.text(values.get("id")),
        video=local_path(_file_name(values.get("video")), folder),
        question=cells.text(values.get("question")),
        options=options,
        answer=answer or None,
        evidence_s=_each(values, "evidence_s", cells.span, problems),
        key_frames=_each(values, "key_frames", cells.frame_index, problems),
        key_times_s=_each(values, "key_times_s", cells.instant, problems),
        subtitles=local_path(_file_name(values.get("subtitles")), folder) or None,
        tags={str(name): word for name, value in tags.items() if (word := cells.text(value))},
        subtitle_offset_s=_offset_s(values.get("subtitle_offset_s"), problems),
        benchmark=cells.text(values.get("benchmark")) or None,
        specification=_specification(values.get("specification"), problems),
    )
    sample = _with_events(sample, values, problems)
    split = _side(values.get("split"), problems)
    source_video, group = (cells.text(values.get(key)) for key in ("source_video", "group"))
    return Row(sample, origin, tuple(problems), source_video=source_video, split=split, group=group)


def _with_events(sample: Sample, values: Mapping[str, Any], problems: list[Problem]) -> Sample:
    """Adds an event question's keys. One unreadable span spoils it, as it must list them all."""
    if not cells.text(listed := cells.typed(values.get("events_s"))):
        return sample
    key, window_s, duration_s = "events_s", None, None
    try:
        events_s = cells.event_spans(listed)
        if cells.text(cell := cells.typed(values.get(key := "duration_s"))):
            duration_s = cells.seconds(cell) or None
        if cells.text(cell := cells.typed(values.get(key := "window_s"))):
            first_s, last_s = window_s = cells.span(cells.literal(cell))
            if first_s == last_s or any(s < first_s or e > last_s for s, e in events_s):
                raise ValueError("it must have some length, and hold every span of events_s")
        if sample.options:
            key = "events_s"
            raise ValueError("an event question has no options; remove one or the other")
    except ValueError as error:
        problems.append(Problem("bad_event", f"{key} {cells.shown(values[key])}: {error}"))
        return sample
    return replace(sample, answer=None, events_s=events_s, window_s=window_s, duration_s=duration_s)


def _each(
    values: Mapping[str, Any], key: str, read: Callable[[Any], T], problems: list[Problem]
) -> tuple[T, ...]:
    if (cell := cells.typed(values.get(key))) is None:
        return ()
    parsed = []
    for member in cells.span_items(cell) if key == "evidence_s" else cells.items(cell):
        try:
            parsed.append(read(member))
        except ValueError as error:
            reason = "bad_key_frame" if key == "key_frames" else "bad_time"
            problems.append(Problem(reason, f"{key} {cells.shown(member)} is ignored: {error}"))
    return tuple(parsed)


def _offset_s(value: Any, problems: list[Problem]) -> float:
    if not (written := cells.text(value)):
        return 0.0
    try:
        if written.startswith("-"):
            return -cells.seconds(-value if isinstance(value, float) else written[1:])
        return cells.seconds(value)
    except ValueError as error:
        problems.append(Problem("bad_time", f"the subtitles' offset is ignored: {error}"))
        return 0.0


def _side(value: Any, problems: list[Problem]) -> Side | None:
    try:
        return cells.side(value) if cells.text(value) else None
    except ValueError as error:
        problems.append(Problem("bad_split", f"split {cells.shown(value)} is unknown; {error}"))
        return None


def _specification(value: Any, problems: list[Problem]) -> str | None:
    if not (written := cells.text(value)):
        return None
    try:
        parse(written)
    except FormulaError as error:
        detail = f"specification {cells.shown(written)} is ignored: {error}"
        problems.append(Problem("bad_specification", detail))
        return None
    return written


def _file_name(value: Any) -> str:
    # File systems tell Unicode forms apart, so a name is not normalised as other text is.
    return value.strip() if isinstance(value, str) else cells.text(value)

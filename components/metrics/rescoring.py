"""Scores a predictions file against a samples file. Loads no model and needs no video."""

import logging
import reprlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import current_settings
from reelseek.components.data import cells
from reelseek.components.data.fields import is_file
from reelseek.components.data.official_splits import tagged_by_split
from reelseek.components.data.samples import is_samples_file, read_samples, warn_of_problems
from reelseek.components.data.text_files import json_lines
from reelseek.components.errors import PolicyError, ReelseekError, first_few
from reelseek.components.metrics.binding import rebound
from reelseek.components.metrics.predictions import NO_JUDGE, Prediction, needs_judge
from reelseek.components.metrics.scores import score_predictions
from reelseek.components.metrics.submission import submission
from reelseek.components.runtime.files import write_json
from reelseek.components.runtime.outputs import writing_file
from reelseek.components.types import Sample, ScoredSpan, Span

logger = logging.getLogger(__name__)


def _ordered(span: Span | ScoredSpan) -> Span | ScoredSpan:
    if span[0] > span[1]:
        raise ValueError
    return span


def _with_confidence(span: Any) -> Any:
    return [*span, 1.0] if isinstance(span, list) and len(span) == 2 else span


_AS_WRITTEN = "text, as `reelseek eval` writes it"
_Time = Annotated[float, Field(ge=0)]
_Span = Annotated[tuple[_Time, _Time], AfterValidator(_ordered)]
# A regressed start may lie a little before 0, and the official scorers take it as it is.
_Event = Annotated[ScoredSpan, BeforeValidator(_with_confidence), AfterValidator(_ordered)]


class _Line(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    id: str = Field(description="the id of a sample")
    response: str | None = Field(description="the reply as text, or null if there was none")
    searched_s: tuple[_Time, ...] | None = Field(
        None, description="a list of times in seconds, such as [12.5, 40]"
    )
    fps: float | None = Field(None, gt=0, description="a frame rate above 0")
    grounded_s: tuple[_Span, ...] | None = Field(
        None, description="a list of [start, end] in seconds, such as [[10, 25.5]]"
    )
    held_s: tuple[_Span, ...] | None = Field(None, description="a list of [start, end] in seconds")
    verdict: bool | None = Field(None, description="true or false, as the judge decided")
    judge: str | None = Field(None, description="the name of the judge that gave the verdict")
    frame_budget: int | None = Field(None, gt=0, description="the most frames allowed, above 0")
    question_hash: str | None = Field(None, description=_AS_WRITTEN)
    video_hash: str | None = Field(None, description=_AS_WRITTEN)
    video_name: str | None = Field(None, description=_AS_WRITTEN)
    answer_hash: str | None = Field(None, description=_AS_WRITTEN)
    events_s: tuple[_Event, ...] | None = Field(
        None, description="a list of [start, end, confidence], such as [[10, 14.5, 0.9]], or []"
    )
    duration_s: float | None = Field(None, gt=0, description="the video's seconds, above 0")
    error: Any = None
    judge_error: Any = None


def score(
    samples_path: str | Path,
    predictions_path: str | Path,
    judge: str | None = None,
    submission_path: str | Path | None = None,
    overrides: Sequence[str] = (),
) -> dict[str, Any]:
    """The scores of the saved replies in a predictions file, as `reelseek score --json` prints."""
    samples = _samples(Path(samples_path))
    if not samples or (not submission_path and all(s.label is None for s in samples)):
        raise ReelseekError(
            f'No sample in {samples_path} has an "answer" or "events_s" to score against.'
        )
    # Ordinary questions can be scored even in a workspace whose params.yaml cannot be read.
    needed = judge or overrides or any(sample.events_s is not None for sample in samples)
    settings = current_settings(overrides) if needed else Settings()
    replies = rebound(samples, read_predictions(Path(predictions_path)))
    known = {sample.id for sample in samples}
    unknown = [cells.shown(reply.id) for reply in replies if reply.id not in known]
    if len(unknown) == len(replies):
        raise ReelseekError(
            f"No id in {predictions_path} is in {samples_path}: the first are {unknown[0]} and "
            f"{cells.shown(samples[0].id)}. Give each prediction its sample's id."
        )
    if unknown:
        logger.warning(
            "%s: ignored ids that are not in %s (%d): %s.",
            *(predictions_path, samples_path, len(unknown), first_few(unknown)),
        )
    replies = [reply for reply in replies if reply.id in known]
    if submission_path:
        _export(samples, replies, submission_path, [samples_path, predictions_path])
    replies = _judged(samples, replies, judge, settings) if judge else _unjudged(samples, replies)
    measured = _with_durations(samples, replies)
    scores = score_predictions(measured, replies, event_iou=settings.evaluation.event_iou)
    if scores["errors"] and not scores["total"]:
        causes = (f"{r.id}: {cause}" for r in replies if (cause := r.error or r.judge_error))
        raise ReelseekError(
            f"No reply in {predictions_path} could be scored. "
            + next(causes, "None is to a labelled sample.")
        )
    return scores


def _samples(path: Path) -> list[Sample]:
    """The samples in a samples file or, as `eval` takes one too, in a table."""
    if path.suffix.lower() == ".jsonl" or is_samples_file(path):
        return read_samples(path)
    from reelseek.components.data.sources import read_questions

    warn_of_problems(rows := read_questions(path))
    return [row.sample for row in tagged_by_split(rows, path)]


def _with_durations(samples: Sequence[Sample], replies: Sequence[Prediction]) -> list[Sample]:
    """Measures the video of each event question whose length nothing else gives."""
    timed = {reply.id for reply in replies if reply.duration_s}
    untimed = [
        sample
        for sample in samples
        if sample.events_s is not None
        and not (sample.window_s or sample.duration_s or sample.id in timed)
    ]
    if not untimed:
        return list(samples)
    from reelseek.components.data.validation.lengths import video_lengths_s

    lengths_s = video_lengths_s(filter(is_file, {sample.video for sample in untimed}))
    if unknown := [sample.id for sample in untimed if sample.video not in lengths_s]:
        logger.warning(
            'False alarms an hour need each video, or its "duration_s" in the sample or the '
            "prediction. These have neither: %s.",
            first_few(unknown),
        )
    return [replace(s, duration_s=lengths_s.get(s.video, s.duration_s)) for s in samples]


def _unjudged(samples: Sequence[Sample], replies: Sequence[Prediction]) -> list[Prediction]:
    """The replies with an error on each that rules cannot score and no judge has."""
    waiting = {sample.id for sample in samples if needs_judge(sample)}
    return [
        replace(reply, judge_error=NO_JUDGE)
        if reply.id in waiting and reply.scorable and not reply.judge
        else reply
        for reply in replies
    ]


def _export(
    samples: Sequence[Sample],
    replies: Sequence[Prediction],
    path: str | Path,
    inputs: Sequence[str | Path],
) -> None:
    if not (entries := submission(samples, replies)):
        raise ReelseekError(
            "A submission needs samples from `reelseek import videomme` alone, or from "
            "`reelseek import longvideobench` alone."
        )
    with writing_file(path, "submission", inputs) as scratch:
        write_json(scratch, entries)
    logger.info("Wrote %s.", path)


def _judged(
    samples: Sequence[Sample], replies: Sequence[Prediction], name: str, settings: Settings
) -> list[Prediction]:
    """The replies with this judge's verdicts in place of any earlier ones."""
    from reelseek.components.config import params
    from reelseek.components.rewards.judge import load_judge

    values = settings.model_dump(mode="json") | {"judge": {"model": name}}
    judge = load_judge(params.validate(values, "--judge"))
    assert judge is not None
    by_id = {r.id: replace(r, verdict=None, judge=judge.name, judge_error=None) for r in replies}
    asked = [s for s in samples if s.id in by_id and by_id[s.id].response]
    verdicts = judge.grade(asked, [by_id[sample.id].response or "" for sample in asked])
    for sample, verdict in zip(asked, verdicts, strict=True):
        if isinstance(verdict, PolicyError):
            by_id[sample.id] = replace(by_id[sample.id], judge_error=f"The judge {verdict}")
        else:
            by_id[sample.id] = replace(by_id[sample.id], verdict=verdict)
    return list(by_id.values())


def read_predictions(path: Path) -> list[Prediction]:
    replies = []
    first_lines: dict[str, int] = {}
    for number, values in json_lines(path):
        reply = _prediction(values, f"{path}, line {number}")
        if first_lines.setdefault(reply.id, number) != number:
            raise ReelseekError(
                f"{path}, line {number}: the id {cells.shown(reply.id)} is also on line "
                f"{first_lines[reply.id]}. Keep one reply for each sample."
            )
        replies.append(reply)
    if not replies:
        raise ReelseekError(f'{path} is empty. Each line needs an "id" and a "response".')
    return replies


def _prediction(values: dict[str, Any], place: str) -> Prediction:
    values = {key.strip().lower(): value for key, value in values.items()}
    if values.get("events_s") is not None:
        values["response"] = values.get("response") or ""
    try:
        line = _Line.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0])
        found = (
            "is missing"
            if problem["type"] == "missing"
            else f"has {reprlib.repr(problem['input'])}"
        )
        raise ReelseekError(
            f'{place}: "{key}" {found}. It must be {_Line.model_fields[key].description}.'
        ) from error
    if line.verdict is not None and not line.judge:
        raise ReelseekError(f'{place}: "verdict" needs "judge", the name of whoever gave it.')
    return replace(
        Prediction(**vars(line)),
        id=cells.text(line.id),
        error=str(line.error) if line.error else None,
        judge_error=str(line.judge_error) if line.judge_error else None,
    )

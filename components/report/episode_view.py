"""What the report shows of each episode, as the records that templates/episode.js draws."""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from reelseek.components.metrics.predictions import prediction_of
from reelseek.components.metrics.temporal import (
    needed_spans,
    reaches,
    spans_reached,
    true_spans,
    within,
)
from reelseek.components.report.thumbnails import Thumbnails, in_turn
from reelseek.components.rewards.consistency import consistent
from reelseek.components.rewards.events import MIN_IOU, match_spans
from reelseek.components.rewards.matcher import extract, is_correct
from reelseek.components.rewards.terms import REWARDS
from reelseek.components.types import LETTERS, Episode, Frame, Sample, Span, ToolCall, Turn

_PREVIEW_FRAMES = 8
_JUDGED = {
    "answer": "the answer",
    "partly": "whether it is partly right",
    "reanswer": "the re-answer",
    "consistent": "consistency",
}


@dataclass(frozen=True)
class ScoredEpisode:
    """An episode and what is known of it. A verdict of None was not reached."""

    sample: Sample
    episode: Episode
    right: bool | None
    reanswer_right: bool | None
    consistent: bool | None
    evidence: tuple[Span, ...]
    """The spans and key frames on the timeline."""
    needed: tuple[Span, ...]
    """Those of them that a search must reach, as `evidence_recall` counts."""
    glimpse: tuple[Frame, ...]
    """The few frames that stand for the preview."""
    found: tuple[tuple[float, float, str], ...] | None = None
    """For an event question, each span that was stated, and "hit" or "miss"."""

    def hit(self, frame: Frame) -> bool:
        return any(reaches(frame.span_s, span) for span in self.needed)

    @property
    def reached(self) -> list[bool]:
        """Whether each needed span was reached. Empty if the episode never searched."""
        frames_s = [frame.span_s for frame in self.episode.searched]
        return spans_reached(frames_s, self.needed) if frames_s else []


def failed(episode: Episode) -> bool:
    return episode.stop_reason == "error" or episode.judge_error is not None


def runs_of(
    samples: Sequence[Sample], episodes: Sequence[Episode], scored: bool, min_iou: float = MIN_IOU
) -> dict[str, ScoredEpisode]:
    """One model's episodes, by sample id. Consistency is left open unless they were `scored`."""
    by_id = {episode.id: episode for episode in episodes}
    pairs = [(sample, by_id[sample.id]) for sample in samples if sample.id in by_id]
    sound = [(sample, episode) for sample, episode in pairs if not failed(episode)]
    thinks = scored and any(turn.thought.strip() for _, episode in sound for turn in episode.turns)
    agrees = dict(zip((s.id for s, _ in sound), consistent(sound), strict=True)) if thinks else {}
    return {s.id: _run(s, episode, agrees.get(s.id), min_iou) for s, episode in pairs}


def _run(sample: Sample, episode: Episode, agrees: bool | None, min_iou: float) -> ScoredEpisode:
    def verdict(of: Literal["answer", "reanswer"], reply: str) -> bool | None:
        if sample.label is None or failed(episode):
            return None
        return episode.verdicts[of] if of in episode.verdicts else is_correct(sample, reply)

    fps = prediction_of(episode).fps if sample.key_frames else None
    evidence = tuple(sorted({*sample.evidence_s, *true_spans(sample, fps)}))
    right = verdict("answer", episode.answer or "")
    again = None if episode.reanswer is None else verdict("reanswer", episode.reanswer)
    glimpse, needed = _glimpse(episode.preview, evidence), needed_spans(sample, fps)
    found = None
    if sample.events_s is not None and not failed(episode):
        reply = prediction_of(episode)
        right, spans = reply.is_right(sample), reply.spans(sample) or ()
        hits = {match.found for match in match_spans(spans, sample.events_s, min_iou)}
        found = tuple((s[0], s[1], "hit" if at in hits else "miss") for at, s in enumerate(spans))
    return ScoredEpisode(sample, episode, right, again, agrees, evidence, needed, glimpse, found)


def _glimpse(preview: Sequence[Frame], evidence: Sequence[Span]) -> tuple[Frame, ...]:
    """A frame from each equal part of the preview: one of the evidence, or else the middle one."""
    count = min(_PREVIEW_FRAMES, len(preview))
    chosen = [preview[(2 * at + 1) * len(preview) // (2 * count)] for at in range(count)]
    for start_s, _ in evidence:
        at = bisect_left(preview, start_s, key=lambda frame: frame.time_s)
        if at < len(preview) and preview[at] not in chosen and within(preview[at].time_s, evidence):
            chosen[at * count // len(preview)] = preview[at]
    return tuple(chosen)


def frames_by_priority(run: ScoredEpisode) -> list[Frame]:
    """An episode's frames, in their order for thumbnails: evidence first, each search in turn."""
    seen = [run.episode.retrieved, *(seen.frames for seen in run.episode.observations)]
    searched = in_turn(sorted(frames, key=run.hit, reverse=True) for frames in reversed(seen))
    if first_hit := next(filter(run.hit, searched), None):
        searched = [first_hit, *searched]
    return list(dict.fromkeys([*searched, *sorted(run.glimpse, key=run.hit, reverse=True)]))


def flags_of(run: ScoredEpisode) -> list[str]:
    """What the filters select by. The page adds won and lost, against the model that is chosen."""
    if failed(run.episode):
        return ["error"]
    searched = run.episode.searched
    flags = {
        "right": run.right is True,
        "wrong": run.right is False,
        "searchless": not searched,
        "incomplete": bool(searched) and run.reanswer_right is False,
        "inconsistent": run.consistent is False,
        "missed": not all(run.reached),
    }
    return [flag for flag, holds in flags.items() if holds]


def page_records(
    samples: Sequence[Sample],
    runs: Mapping[str, Mapping[str, ScoredEpisode]],
    thumbnails: Thumbnails,
    rewards: Mapping[str, float],
) -> dict[str, Any]:
    weights = {name: weight for name, weight in rewards.items() if weight}
    # Questions about a video share its preview, which can have hundreds of frames.
    previews: dict[tuple[float, ...], int] = {}
    questions = []
    for sample in samples:
        views = []
        for number, model in enumerate(runs.values()):
            if run := model.get(sample.id):
                times_s = tuple(frame.time_s for frame in run.episode.preview)
                view = _run_view(run, thumbnails, weights) | {
                    "model": number,
                    "preview": previews.setdefault(times_s, len(previews)),
                    "flags": flags_of(run),
                }
                views.append(view)
        if views:
            questions.append(_question_view(sample) | {"runs": views})
    return {
        "models": list(runs),
        "rewards": list(weights.items()),
        "previews": [[round(time_s, 1) for time_s in times_s] for times_s in previews],
        "questions": questions,
    }


def _question_view(sample: Sample) -> dict[str, Any]:
    tags = (f"{tag}: {value}" for tag, value in sorted(sample.tags.items()))
    return _present(
        text=sample.question,
        facts=[sample.id, Path(sample.video).name, *tags],
        options=list(zip(LETTERS, sample.options, strict=False)),
        answer=sample.label,
    )


def _run_view(
    run: ScoredEpisode, thumbnails: Thumbnails, weights: Mapping[str, float]
) -> dict[str, Any]:
    sample, episode, searched = run.sample, run.episode, run.episode.searched

    def strip(frames: Sequence[Frame]) -> list[list[object]]:
        """Each frame's time and whether it is evidence; then any thumbnail's number and caption."""
        views: list[list[object]] = []
        for frame in frames:
            at, said = thumbnails.numbers.get(frame), [frame.caption] if frame.caption else []
            shown = [] if at is None else [at, *said]
            views.append([round(frame.time_s, 1), int(run.hit(frame)), *shown])
        return views

    def turn_view(turn: Turn, attempt: Episode) -> dict[str, Any]:
        gave_up = attempt is not episode and attempt.answer is None
        ends = turn is attempt.turns[-1] and (attempt.violation or gave_up)
        return _present(
            stopped=(attempt.violation or attempt.stop_reason.replace("_", " ")) if ends else None,
            thought=turn.thought or None,
            raw=None if turn.calls or turn.answer is not None else turn.completion.text,
            calls=[
                _present(
                    text=call and _call_text(call),
                    error=seen and seen.error,
                    told=(seen and seen.text) or None,
                    window=seen and seen.window_s and [round(at_s, 1) for at_s in seen.window_s],
                    frames=seen and strip(seen.frames),
                )
                for call, seen in zip_longest(turn.calls, turn.observations)
            ],
        )

    attempts = (*episode.earlier, episode)
    turns = [turn_view(turn, attempt) for attempt in attempts for turn in attempt.turns]
    if episode.retrieved:
        turns.insert(
            0, {"calls": [{"text": "with the question", "frames": strip(episode.retrieved)}]}
        )
    ends_s = (end_s for _, end_s in run.evidence)
    earns = bool(weights) and run.right is not None
    judged = ", ".join(_JUDGED[name] for name in episode.verdicts)
    return _present(
        verdict="error" if failed(episode) else _verdict(run.right),
        stop_reason=episode.stop_reason,
        error=episode.error or episode.judge_error,
        answer=_spelt_out(sample, episode.answer),
        reanswer=_spelt_out(sample, episode.reanswer),
        reanswer_verdict=_verdict(run.reanswer_right),
        judged=f"{episode.judge or 'A judge'} decided {judged}." if judged else None,
        rewards=[REWARDS[name](sample, episode) for name in weights] if earns else None,
        frames=len(episode.preview) + len(searched),
        reached=[sum(reached), len(reached)] if (reached := run.reached) else None,
        length_s=episode.duration_s
        or max([1.0, *ends_s, *(frame.time_s for frame in (*episode.preview, *searched))]),
        evidence=run.evidence,
        window_s=sample.window_s,
        found=run.found,
        true_events=None if run.found is None else len(sample.events_s or ()),
        glimpse=strip(run.glimpse),
        turns=turns,
    )


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _verdict(right: bool | None) -> str | None:
    return None if right is None else "right" if right else "wrong"


def _spelt_out(sample: Sample, reply: str | None) -> str | None:
    """The reply, with the option's text after a bare letter."""
    letter = extract(sample, reply) if reply and sample.options else None
    if reply and letter and reply.strip(" .()") == letter:
        return f"{letter}. {sample.options[LETTERS.index(letter)]}"
    return reply


def _call_text(call: ToolCall) -> str:
    arguments = (f"{key}={json.dumps(v, ensure_ascii=False)}" for key, v in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"

"""A prediction is the part of an episode that any system can supply, and all that scoring needs."""

from dataclasses import dataclass

from reelseek.components.rewards.events import all_matched
from reelseek.components.rewards.matcher import extract, is_correct
from reelseek.components.rewards.spans import read_spans
from reelseek.components.types import Episode, Sample, ScoredSpan, Span

_JUDGED_BENCHMARKS = ("videosiah", "mlvu")
"""Their open-ended answers are sentences, which rules would nearly always call wrong."""
NO_JUDGE = "this benchmark's open-ended answers need a judge: add --judge openai:MODEL"


def needs_judge(sample: Sample) -> bool:
    return sample.benchmark in _JUDGED_BENCHMARKS and not sample.options and bool(sample.answer)


@dataclass(frozen=True)
class Prediction:
    id: str
    response: str | None
    """None when the system failed to reply, which is an error and not a wrong answer."""
    searched_s: tuple[float, ...] | None = None
    fps: float | None = None
    error: str | None = None
    grounded_s: tuple[Span, ...] | None = None
    """Where the system places the evidence. For an episode, its last search's window."""
    held_s: tuple[Span, ...] | None = None
    """How long each searched frame that is held, as a slide is, stays on screen."""
    verdict: bool | None = None
    """Whether `judge` found the response right. Without one, rules decide."""
    judge: str | None = None
    judge_error: str | None = None
    frame_budget: int | None = None
    question_hash: str | None = None
    """With the next three, what was asked and judged. See binding.py."""
    video_hash: str | None = None
    video_name: str | None = None
    answer_hash: str | None = None
    events_s: tuple[ScoredSpan, ...] | None = None
    """For an event question, the spans found, best first. Without it, `response` states them."""
    duration_s: float | None = None
    """The video's length, for false alarms an hour."""

    @property
    def scorable(self) -> bool:
        return self.response is not None and not self.judge_error

    def spans(self, sample: Sample) -> tuple[ScoredSpan, ...] | None:
        """The events found, best first. None if the reply states neither spans nor "none"."""
        if self.events_s is not None:
            return self.events_s
        stated = read_spans(self.response or "", sample.question)
        return None if stated is None else tuple((*span, 1.0) for span in stated)

    def is_parsed(self, sample: Sample) -> bool:
        if sample.events_s is not None:
            return self.spans(sample) is not None
        return extract(sample, self.response or "") is not None

    def is_right(self, sample: Sample) -> bool:
        if sample.events_s is not None:
            return all_matched(self.spans(sample), sample.events_s)
        return is_correct(sample, self.response or "") if self.verdict is None else self.verdict


def prediction_of(episode: Episode, frame_budget: int | None = None) -> Prediction:
    if episode.stop_reason == "error":
        return Prediction(episode.id, None, error=episode.error, frame_budget=frame_budget)
    # Each frame has both a number and a time. The latest gives the most precise mean rate.
    latest = max((*episode.preview, *episode.searched), key=lambda f: f.time_s, default=None)
    windows = [(0.0, episode.duration_s)] if episode.retrieved else []
    windows += [seen.window_s for seen in episode.observations if seen.window_s]
    return Prediction(
        episode.id,
        episode.answer or "",
        searched_s=tuple(frame.time_s for frame in episode.searched),
        fps=latest.index / latest.time_s if latest and latest.index and latest.time_s else None,
        grounded_s=tuple(windows[-1:]),
        held_s=tuple(frame.span_s for frame in episode.searched if frame.until_s) or None,
        verdict=episode.verdicts.get("answer"),
        judge=episode.judge,
        judge_error=episode.judge_error,
        frame_budget=frame_budget,
        events_s=episode.events_s,
        duration_s=episode.duration_s or None,
    )
